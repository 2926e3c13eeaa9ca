"""Reads columns as numbers, or says which cells are in the way."""

import re

import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit._base.names import listed, shown
from beoskit.tables.files import FEWER_ROWS
from beoskit.tables.numbers import is_missing, to_numbers
from beoskit.tables.table import Table, option

# Columns in one message: all of text must go, while those with gaps only may.
_MOST_NAMED, _MOST_OFFERED = 50, 12
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?(id|idx|index)|row|no\.?)|.*[a-z]I[dD]")


def read_features(
    table: Table, features: list[int], mark: str, drop_incomplete: bool
) -> np.ndarray:
    """Return a matrix of these columns, whose numbers are all finite unless `drop_incomplete`."""
    shape = len(table.rows), len(features)
    require_memory(
        2 * 8 * shape[0] * shape[1], f"A table of {shape[0]:,} by {shape[1]:,}", FEWER_ROWS
    )
    x = np.empty(shape, order="F")
    text: dict[int, np.ndarray] = {}
    incomplete: dict[int, np.ndarray] = {}
    for position, index in enumerate(features):
        numbers = x[:, position]
        numbers[:] = to_numbers(table.columns[index], mark)
        if not np.isfinite(numbers).all():
            (text if is_text(table.columns[index], numbers) else incomplete)[index] = numbers
    if text:
        raise InputError(_describe_text(table, text))
    if incomplete and not drop_incomplete:
        fault = describe_faults(table, incomplete)
        if len(incomplete) > _MOST_OFFERED or len(incomplete) == len(features):
            raise InputError(fault)
        raise InputError(f"{fault} Or keep every row with {_drop(table, incomplete)}.")
    table.notes += [
        f"The feature {shown(table.names[index])} seems only to number the rows. "
        f"If so, leave it out with {option('drop', table.handle(index))}."
        for position, index in enumerate(features)
        if _numbers_rows(table.names[index], x[:, position], is_first=index == 0)
    ]
    return x


def words_in(column: np.ndarray, numbers: np.ndarray) -> list[str]:
    """Return the cells that are neither numbers nor signs for a missing one."""
    if column.dtype.kind not in "TO":
        return []
    return [cell for cell in column[np.isnan(numbers)].tolist() if not is_missing(cell)]


def is_text(column: np.ndarray, numbers: np.ndarray) -> bool:
    """Say whether a column has more words than numbers."""
    return bool(len(words_in(column, numbers)) > np.count_nonzero(~np.isnan(numbers)))


def describe_cell(table: Table, index: int, faulty: np.ndarray) -> str:
    """Say where the first faulty cell of a column is, and what it holds."""
    row = int(faulty.argmax())
    cell = table.columns[index][row]
    fault = "is empty" if cell == "" else f"holds {shown(cell)}, which is not a finite number"
    return f"The cell in {table.cell(index, row)} {fault}."


def describe_faults(table: Table, columns: dict[int, np.ndarray]) -> str:
    """Point to a cell that is not a finite number, and give advice that loses no measurement."""
    faults = {index: ~np.isfinite(numbers) for index, numbers in columns.items()}
    for index, faulty in faults.items():
        miswritten = faulty.copy()  # such as (0.5), 12% or <0.1
        miswritten[faulty] = [_has_digit(cell) for cell in table.columns[index][faulty].tolist()]
        if miswritten.any():
            return f"{describe_cell(table, index, miswritten)} Write such cells as plain numbers."
    first = describe_cell(table, *next(iter(faults.items())))
    rows = np.logical_or.reduce(list(faults.values()))
    return f"{first} {'Every row has such a cell' if rows.all() else cost_of_dropping(rows)}."


def _has_digit(cell: object) -> bool:
    text = str(cell)
    return any(map(str.isdecimal, text)) and not text.startswith("#")  # as #DIV/0! does


def cost_of_dropping(faulty: np.ndarray) -> str:
    """Say what `drop_incomplete` is for, and how much of the table it would leave out."""
    return (
        f"If such cells are missing values, {option('drop_incomplete')} leaves out "
        f"{np.count_nonzero(faulty):,} of the {len(faulty):,} rows"
    )


def _describe_text(table: Table, columns: dict[int, np.ndarray]) -> str:
    index, numbers = next(iter(columns.items()))
    fault = describe_cell(table, index, np.isnan(numbers))
    if len(columns) == 1:
        return (
            f"{fault} Encode the column as numbers, or leave it out with {_drop(table, columns)}."
        )
    names = listed([table.names[index] for index in columns])
    return (
        f"{len(columns)} columns do not hold numbers: {names}. {fault} "
        f"Encode them as numbers, or leave them out with {_drop(table, columns)}."
    )


def _drop(table: Table, columns: dict[int, np.ndarray]) -> str:
    handles = [table.handle(index) for index in list(columns)[:_MOST_NAMED]]
    return option("drop", *handles) + (" and so on" if len(columns) > _MOST_NAMED else "")


def _numbers_rows(name: str, values: np.ndarray, is_first: bool) -> bool:
    """Say whether a column counts the rows, or is named as an identifier and never repeats."""
    is_named = bool(_IDENTIFIER.fullmatch(name))
    if len(values) < (3 if is_named or name == "0" else 5):
        return False
    if not (is_named or is_first or values[1] == values[0] + 1):
        return False  # which spares most columns the sorting
    steps = np.diff(np.sort(values))
    return bool((values % 1 == 0).all() and ((steps > 0) if is_named else (steps == 1)).all())
