"""The first rows of a grid, and the kind of each of their cells."""

import re
from collections.abc import Callable

import numpy as np

from beoskit.tables.numbers import is_missing, is_number
from beoskit.tables.raw_cells import RawCells

_ROWS, COLUMNS_AT_EACH_END = 200, 100
_UNIT = re.compile(
    r"[(\[].*[)\]] | .*[%°²³^$€£¥].* | \w{1,4}(/\w{1,4})+ | :?-+:?"  # the last is Markdown's rule
    r"| [nµμumcdhkMG]?(m[23]?|g|s|l|L|K|V|W|Wh|J|N|Pa|Hz|mol|bar|eV|cal) | [mkMG][AB] | h"
    r"| (?i:(sec|min|hr|yr|deg|rad|meter|metre|gram|lb|mile|dollar|euro|unit)s?"
    r"|(second|minute|hour|day|week|month|year|degree|point)s"
    r"|in|inch|ft|sqft|oz|mph|rpm|bpm|ppm|psi|mmHg|dB|degC|px"
    r"|percent|pct|usd|eur|gbp|jpy|cny|chf)",
    re.VERBOSE,
)
_LIKE_A_NUMBER = re.compile(r"\W*\d")


class FirstRows:
    """The first rows of a file from `start` on, which show where the header is.

    `text` has all their cells. `cells` has only the columns that hold numbers further down, since
    no other can show that a row is not data. `weights` and `missing` are masks of `cells`.
    """

    def __init__(self, grid: RawCells, start: int = 0) -> None:
        self.lines = grid.lines[start : start + _ROWS]
        self.text = grid.text[start : start + _ROWS]
        filled = self.text != ""
        self.widths = filled.sum(axis=1)
        used, lower_half = np.flatnonzero(filled.any(axis=0)), len(self.text) // 2
        ends = self.text[:, np.union1d(used[:COLUMNS_AT_EACH_END], used[-COLUMNS_AT_EACH_END:])]
        self.first_column = used[0]
        self.usual_width = np.median(self.widths[lower_half:])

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
            not _LIKE_A_NUMBER.match(cell) and self.cells[:, i].tolist().count(cell) == 1
            for i, cell in zip(others, self.cells[row, others].tolist(), strict=True)
        )

    def is_units(self, row: int) -> bool:
        """Say whether a row has units, which with its gaps are most of it, and no measurement."""
        cells = self.cells[row]
        if self.widths[row] > 1 and set(self.text[row].tolist()) <= {"-", ""}:
            return True  # nothing has a unit
        units = _each(_UNIT.fullmatch, cells) & ~self.missing[row]
        units &= ~_each(_LIKE_A_NUMBER.match, cells) | np.strings.startswith(cells, "1/")
        measured = self.numbers[row] & (cells != "1")
        return bool(units.any() and (units | self.missing[row]).mean() > 0.5 and not measured.any())

    def follows(self, upper: int, lower: int) -> bool:
        """Say whether a row is at least as full as the next, and no blank line sets them apart."""
        gaps = np.diff(self.lines[upper : lower + 2])
        close = lower == upper + 1 and gaps[0] <= gaps[-1]
        # The index may have no name.
        fullness = (self.text[[upper, lower], self.first_column + 1 :] != "").sum(axis=1)
        return bool(close and fullness[0] >= fullness[1])


def _each(test: Callable[[str], object], cells: np.ndarray) -> np.ndarray:
    passed = [bool(test(cell)) for cell in cells.ravel().tolist()]
    return np.array(passed, bool).reshape(cells.shape)
