"""Reads one column as a feature or as the target, or says which cell is in the way."""

import numpy as np

from beoskit._base.errors import InputError
from beoskit.data.reading.numbers import is_missing, to_numbers
from beoskit.data.reading.table import Table, listed, normalise, option, shown


def read_feature(table: Table, index: int, mark: str, drop_incomplete: bool) -> np.ndarray:
    """Return a column of numbers, which are all finite unless `drop_incomplete`."""
    numbers = to_numbers(table.columns[index], mark)
    drop = option("drop", table.names[index])
    if _is_text(table.columns[index], numbers):
        raise InputError(
            f"{_first_fault(table, index, numbers)}. Encode the column as numbers, "
            f"or leave it out with {drop}."
        )
    if not drop_incomplete and not np.isfinite(numbers).all():
        raise InputError(
            f"{_first_fault(table, index, numbers)}. Leave out such rows with "
            f"{option('drop_incomplete')}, or the column with {drop}."
        )
    return numbers


def read_target(
    table: Table, index: int, mark: str, positive: str | float | None, drop_incomplete: bool
) -> np.ndarray:
    """Return a column of numbers as `read_feature` does, or of class labels as 0 and 1."""
    column = table.columns[index]
    numbers = to_numbers(column, mark)
    if _is_text(column, numbers):
        labels = ["" if is_missing(cell) else normalise(cell) for cell in column.tolist()]
        classes = sorted(set(labels) - {""})
        if positive is None and len(classes) == 2:
            positive = classes[1]
        chosen = np.array(labels) == normalise(str(positive))
        numbers = np.where(np.array(labels) == "", np.nan, 0)
    elif positive is not None:
        classes = [f"{value:g}" for value in np.unique(numbers)]
        chosen = numbers == to_numbers(np.array([str(positive)], "T"), ".")
    else:
        classes = []

    if classes:
        if positive is None or not chosen.any():
            raise InputError(
                f"The target {shown(table.names[index])} has the classes {listed(classes)}. "
                f"Pick one to tell from the rest with {option('positive', classes[0])}."
            )
        table.notes.append(f"Took the target as 1 for {shown(positive)} and 0 otherwise.")
        numbers = np.where(np.isfinite(numbers), chosen, np.nan)
    if not drop_incomplete and not np.isfinite(numbers).all():
        fault = _first_fault(table, index, numbers)
        raise InputError(f"{fault}. Leave out such rows with {option('drop_incomplete')}.")
    return numbers


def _is_text(column: np.ndarray, numbers: np.ndarray) -> bool:
    """Say whether a column has more words than numbers."""
    words = sum(not is_missing(cell) for cell in column[np.isnan(numbers)].tolist())
    return bool(words > np.count_nonzero(~np.isnan(numbers)))


def _first_fault(table: Table, index: int, numbers: np.ndarray) -> str:
    row = int(np.isfinite(numbers).argmin())
    cell = table.columns[index][row]
    fault = "is empty" if cell == "" else f"holds {shown(cell)}, which is not a finite number"
    return f"The cell in {table.cell(index, row)} {fault}"
