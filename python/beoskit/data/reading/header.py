"""Tells a header from a title above it, from units below it, and from data."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from beoskit._base.errors import InputError
from beoskit.data.reading.grid import Grid
from beoskit.data.reading.numbers import is_missing, is_number, to_numbers
from beoskit.data.reading.table import is_position, normalise, option

_ROWS, _COLUMNS_AT_EACH_END = 200, 100
_UNIT = re.compile(
    r"[(\[].*[)\]] | .*[%°²³^$€£¥].* | \w{1,4}(/\w{1,4})+ | :?-+:?"  # the last is Markdown's rule
    r"| [nµμumcdhkMG]?(m[23]?|g|s|l|L|K|V|W|Wh|J|N|Pa|Hz|mol|bar|eV|cal) | [mkMG][AB] | h"
    r"| (?i:(sec|second|min|minute|hr|hour|day|week|month|yr|year|deg|degree|rad|meter|metre|gram"
    r"|lb|mile|dollar|euro|unit|point)s?|in|inch|ft|sqft|oz|mph|rpm|bpm|ppm|psi|mmHg|dB|degC|px"
    r"|percent|pct|usd|eur|gbp|jpy|cny|chf)",
    re.VERBOSE,
)
_LIKE_A_NUMBER = re.compile(r"\W*\d")


class Top:
    """The first rows of a grid from `start` on, with each cell's kind. Rows count from there."""

    def __init__(self, grid: Grid, start: int = 0) -> None:
        self.lines = grid.lines[start : start + _ROWS]
        self.text = grid.text[start : start + _ROWS]
        filled = self.text != ""
        self.widths = filled.sum(axis=1)
        used, lower_half = np.flatnonzero(filled.any(axis=0)), len(self.text) // 2
        ends = self.text[:, np.union1d(used[:_COLUMNS_AT_EACH_END], used[-_COLUMNS_AT_EACH_END:])]
        self.first_column = used[0]
        self.usual_width = np.median(self.widths[lower_half:])

        # Only the columns that hold numbers further down can show that a row is not data.
        numbers = _each(is_number, ends)
        numeric = numbers[lower_half:].mean(axis=0) >= 0.5
        self.cells, self.numbers = ends[:, numeric], numbers[:, numeric]
        self.missing = _each(is_missing, self.cells)

    def first_data(self) -> int | None:
        """Return the first row that has numbers, and no words, where numbers belong."""
        is_data = (self.numbers | self.missing).all(axis=1) & self.numbers.any(axis=1)
        return int(is_data.argmax()) if is_data.any() else None

    def is_wide(self, row: int) -> bool:
        """Say whether a row has too many cells for a title."""
        return bool(2 * self.widths[row] > self.usual_width)

    def count_names(self, row: int) -> int:
        """Count the cells that are no number, gap or slip, and are not repeated in their column."""
        others = np.flatnonzero(~(self.numbers[row] | self.missing[row]))
        return sum(
            not _LIKE_A_NUMBER.match(cell) and Counter(self.cells[:, i].tolist())[cell] == 1
            for i, cell in zip(others, self.cells[row, others].tolist(), strict=True)
        )

    def is_units(self, row: int) -> bool:
        """Say whether a row has units, which with its gaps are half of it, and no measurement."""
        cells = self.cells[row]
        units = _each(_UNIT.fullmatch, cells) & ~self.missing[row]
        units &= ~_each(_LIKE_A_NUMBER.match, cells) | np.strings.startswith(cells, "1/")
        measured = self.numbers[row] & (cells != "1")
        return bool(
            units.any() and (units | self.missing[row]).mean() >= 0.5 and not measured.any()
        )

    def follows(self, upper: int, lower: int) -> bool:
        """Say whether a row is at least as full as the next, and no blank line sets them apart."""
        gaps = np.diff(self.lines[upper : lower + 2])
        close = lower == upper + 1 and gaps[0] <= gaps[-1]
        # The index may have no name.
        fullness = (self.text[[upper, lower], self.first_column + 1 :] != "").sum(axis=1)
        return bool(close and fullness[0] >= fullness[1])


def find_header(top: Top, target: str | int | None) -> tuple[int | None, int]:
    """Return the row of the header, if there is one, and the row at which the table starts."""
    first = top.first_data()
    if first is None:
        return 0, 0
    # A header with no name for the index is narrow if the table is.
    above = [r for r in range(first) if top.is_wide(r) or (r == first - 1 and not top.text[r, 0])]
    named = [row for row in above if _has_name(top, row, target)]
    worded = [row for row in above if top.numbers[row].mean() < 0.5]
    if not named and _is_header_of_years(top, first, worded, target):
        return first, first
    if candidates := named or worded:
        header = candidates.pop()
        while candidates and _belongs_under(top, candidates[-1], header):
            header = candidates.pop()
        return header, header
    row = above[-1] if above else first
    return (row, row) if _is_numbered_header(top, row, bool(above)) else (None, first)


def count_subheads(top: Top, has_levels: bool) -> int:
    """Count the rows under a header, which is row 0, that say more of the columns.

    They hold units or descriptions. Under a header that `has_levels`, pandas also writes a row
    with only the index's name.
    """
    for row in range(1, min(len(top.text), 4)):
        described = top.count_names(row) > 1 and not top.numbers[row].any()
        names_index = has_levels and not (top.text[row, top.text[0] != ""] != "").any()
        if not (described or names_index or top.is_units(row)):
            return row - 1
    return 0


def _has_name(top: Top, row: int, target: str | int | None) -> bool:
    if target is None or is_position(target, top.text.shape[1]):
        return False
    return normalise(str(target)) in map(normalise, top.text[row].tolist())


def _belongs_under(top: Top, upper: int, lower: int) -> bool:
    """Say whether the lower of two rows of words is units, or data with gaps or slips."""
    return (top.is_units(lower) and top.follows(upper, lower)) or top.count_names(lower) == 0


def _is_header_of_years(top: Top, row: int, worded: list[int], target: str | int | None) -> bool:
    """Say whether a row of numbers is a header: it has the target's name, or years over others."""
    if worded and not top.missing[worded[-1]].any():  # there is a full header above it
        return _has_name(top, row, target) and _has_years(top, row)
    return _has_years(top, row) and (top.numbers[row].sum() > 1 or _has_name(top, row, target))


def _is_numbered_header(top: Top, row: int, has_words: bool) -> bool:
    """Say whether a row that is mostly numbers is a header. Raise if it could be either."""
    names = [cell for cell in top.text[row].tolist() if is_number(cell)]
    # Pandas calls columns 0, 1, 2, ..., and writes ",0" over a Series.
    is_series = top.text[row].tolist() == ["", "0"]
    counts_up = is_series or (len(names) > 1 and names == [str(i) for i in range(len(names))])
    whole_below = np.strings.isdecimal(top.cells[row + 1 :]).all()
    if counts_up and (has_words or not whole_below or not top.text[row, 0]):
        return True
    if len(names) > 1 and _has_years(top, row):
        return True
    if has_words or (counts_up and len(names) > 2) or _has_years(top, row) or _is_a_scale(top, row):
        raise InputError(
            f"Row {top.lines[row]} could be the header or data. Say which with "
            f"{option('header_row', str(top.lines[row]))}, or 0 for no header."
        )
    return False


def _values(top: Top, row: int) -> np.ndarray:
    """Return the numbers of a row, and under them those of later rows in the same columns."""
    cells = top.cells[row:, top.numbers[row]]
    point, comma = (to_numbers(cells.ravel(), mark).reshape(cells.shape) for mark in ".,")
    return np.where(np.isfinite(point), point, comma)


def _has_years(top: Top, row: int) -> bool:
    """Say whether a row's numbers are different years, over numbers that mostly are not years."""
    values = _values(top, row)
    years = np.isin(values, np.arange(1800, 2101))
    different = len(set(values[0])) == len(values[0])
    return bool(len(years) > 1 and years[0].all() and different and years[1:].mean() < 0.5)


def _is_a_scale(top: Top, row: int) -> bool:
    """Say whether a row alone goes in even steps, as wavelengths do, and is unlike those below."""
    values = _values(top, row)[:, :_COLUMNS_AT_EACH_END]
    if len(values) < 3 or values.shape[1] < 3:
        return False
    steps = np.diff(values)
    even = np.isclose(steps, steps[:, :1]).all(axis=1) & (steps[:, 0] != 0)
    first, below = values[0], values[1:]
    outside = ((first < below).all(axis=0) | (first > below).all(axis=0)).all()
    whole_over_fractions = (first % 1 == 0).all() and (below % 1 != 0).mean() > 0.75
    unlike = outside or whole_over_fractions or len(first) > 4 or first.min() >= 1800
    return bool(even[0] and not even[1:].any() and unlike)


def _each(test: Callable[[str], object], cells: np.ndarray) -> np.ndarray:
    return np.array([bool(test(cell)) for cell in cells.ravel().tolist()], bool).reshape(
        cells.shape
    )
