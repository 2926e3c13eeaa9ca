"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterator
from itertools import filterfalse

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import quote
from beoskit.tables.cells import is_typed, text_part
from beoskit.tables.table import Table, option

_MISSING = {"", "-", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"}
_TRUTH = {"false": 0.0, "true": 1.0}
_SPACES = " '’\xa0\u202f"


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{separator}{_SPACES}]\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(rf"[-+−]?{digits}(?:[eE][-+−]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", _SPACES + ","),
    ",": str.maketrans("−,", "-.", _SPACES + "."),
}


def is_missing(cell: object) -> bool:
    """Say whether a cell is empty or holds a usual sign for that."""
    return str(cell).lower() in _MISSING


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return cell.lower() in _TRUTH or bool(_marks_that_fit(cell))


def without_unit(column: np.ndarray) -> np.ndarray:
    """Return a column without the currency or percent sign that all its cells have, if any."""
    if column.dtype.kind == "T":
        for sign in filter(str(next(filterfalse(is_missing, column), "")).count, "$€£¥%"):
            if all(map(is_missing, column[~_has(column, sign)].tolist())):
                return np.strings.strip(np.strings.replace(column, sign, ""))
    return column


def to_numbers(column: np.ndarray, mark: str) -> np.ndarray:
    """Return a column as numbers, with NaN wherever a cell is not one."""
    if column.dtype.kind == "O":
        parsed = to_numbers(text_part(column), mark)
        return np.where(is_typed(column), column, parsed).astype(np.float64)
    if column.dtype.kind != "T":
        return column
    if mark == "." and not _has(column, "_").any():  # Python would read 2020_01 as a number
        try:
            return column.astype(np.float64)
        except ValueError:
            pass
    pattern, to_python = _PATTERNS[mark], _TO_PYTHON[mark]
    return np.array(
        [
            float(cell.translate(to_python))
            if pattern.fullmatch(cell)
            else _TRUTH.get(cell.lower(), np.nan)
            for cell in column.tolist()
        ]
    )


def find_decimal_mark(table: Table, used: list[int]) -> str:
    """Return the decimal mark that the table's text shows. Typed numbers have none."""
    telling: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    for sign in ".,":
        for cell, place in _cells_with(table, used, sign):
            marks = _marks_that_fit(cell)
            if len(marks) == 2:
                doubtful.setdefault(sign, f"{quote(cell)} in {place}")
            elif marks:
                telling.setdefault(marks[0], f"{quote(cell)} in {place}")
                break
    if len(telling) == 2:
        raise InputError(
            f"The numbers mix decimal points, as {telling['.']}, and decimal commas, as "
            f"{telling[',']}. Correct one, or say which is right with {option('decimal')}."
        )
    doubt = doubtful.get(",") or (None if table.point_is_usual else doubtful.get("."))
    if doubt and not telling:
        raise InputError(
            f"The number {doubt} may have a decimal mark or a thousands separator. "
            f"Give the decimal mark, '.' or ',', with {option('decimal')}."
        )
    return next(iter(telling), ".")


def _marks_that_fit(cell: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]


def _has(column: np.ndarray, sign: str) -> np.ndarray:
    return np.strings.find(column, sign) >= 0


def _cells_with(table: Table, used: list[int], sign: str) -> Iterator[tuple[str, str]]:
    for index in used:
        column = without_unit(text_part(table.columns[index]))
        if column.dtype.kind == "T":
            for row in np.flatnonzero(_has(column, sign)).tolist():
                yield column[row], table.cell(index, row)
