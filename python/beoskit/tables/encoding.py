"""How a table's columns become numbers. A saved network keeps this, to read new tables alike."""

from dataclasses import dataclass

import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.names import normalise_name
from beoskit.tables.dates import to_days
from beoskit.tables.files import FEWER_ROWS
from beoskit.tables.numbers import is_missing, to_numbers, without_unit
from beoskit.tables.table import Table


@dataclass(frozen=True)
class Column:
    """One column of numbers, dates or categories."""

    name: str
    decimal: str = "."
    date_format: str | None = None
    fill: float = 0.0
    """What stands for a missing number or date."""
    categories: list[str] | None = None
    """Each gets a feature, and "" is the missing one. Any other is 0 in all of them."""

    @property
    def feature_names(self) -> list[str]:
        """The names of the features that it becomes."""
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category or '(missing)'}" for category in self.categories]

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Return numbers or days in float64, with NaN for any other cell."""
        if self.date_format:
            texts = list(map(str, cells.tolist()))  # where a typed date is year, month and day
            days = to_days(texts, self.date_format)
            return np.where(np.isnan(days), to_days(texts, "ISO8601"), days)
        return to_numbers(without_unit(cells), self.decimal).astype(np.float64)


def encode(table: Table, columns: dict[int, Column], *, strict: bool = True) -> np.ndarray:
    """Return the features of the columns at these positions.

    A missing number is filled in and a bad cell is an error. Without `strict`, both are NaN.
    """
    shape = len(table.rows), sum(len(column.feature_names) for column in columns.values())
    require_memory(16 * shape[0] * shape[1], f"A table of {shape[0]:,} by {shape[1]:,}", FEWER_ROWS)
    x, first = np.zeros(shape, order="F"), 0
    for index, column in columns.items():
        cells = table.columns[index]
        if column.categories is None:
            numbers = column.numbers(cells)
            if strict:
                wanted = "a date like the others" if column.date_format else "a finite number"
                table.refuse(index, bad_cells(cells, numbers), wanted)
            x[:, first] = np.nan_to_num(numbers, nan=column.fill) if strict else numbers
        else:
            places = {normalise_name(category): i for i, category in enumerate(column.categories)}
            found = np.array(
                [places.get(normalise_name(each), -1) for each in categories_of(cells)]
            )
            x[found >= 0, first + found[found >= 0]] = 1
        first += len(column.feature_names)
    return x


def bad_cells(cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Say which cells are neither finite numbers nor missing."""
    bad: np.ndarray = ~np.isfinite(numbers)
    bad[bad] = [not is_missing(cell) for cell in cells[bad].tolist()]
    return bad


def categories_of(cells: np.ndarray) -> list[str]:
    """Return each cell as text, which is empty for a missing one."""
    texts = (f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells.tolist())
    return ["" if is_missing(text) else text for text in texts]
