"""Reads the target: numbers as they are, and class labels as numbers."""

import re
from typing import NamedTuple

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote, quote_list
from beoskit.tables.cells import TEXT
from beoskit.tables.encoding import bad_cells
from beoskit.tables.features import FEW_VALUES, read_numbers
from beoskit.tables.numbers import is_missing, to_numbers
from beoskit.tables.table import ReadOptions, Table, option

ROWS_IN_CLASS = 5
"""A target may have over `FEW_VALUES` classes only if they have so many rows on average."""
# Among labels, only programs write the first set. The second may be a class, and None always is.
_NEVER_A_CLASS = {"", "nan", "NaN", "<NA>", "#N/A"}
_PERHAPS_A_CLASS = {"NA", "na", "N/A", "n/a", "NULL", "null", "?", "-", "."}


class Target(NamedTuple):
    """A column to predict."""

    name: str
    values: np.ndarray
    """NaN for a row that has none."""
    classes: list[str] | None
    """What the values 0, 1, 2 and so on stand for."""


def read_target(table: Table, index: int, decimal: str, options: ReadOptions) -> Target:
    """Return a column as float64."""
    cells, name, positive = table.columns[index], table.names[index], options.positive
    column, y = read_numbers(table, index, decimal)
    bad, labels = bad_cells(cells, y), _labels(table, index, positive)
    has_words = cells.dtype.kind in "TO" and (
        np.isnan(y).all() or (positive is not None and bad.any())
    )
    keys = np.array(list(map(normalise_name, labels)), TEXT)
    is_text = column is None or has_words or (positive is not None and is_missing(positive))
    if not (is_text or options.drop_incomplete):
        table.refuse(index, bad)
    is_known = keys != "" if is_text else np.isfinite(y)
    if not is_known.any():
        raise InputError(f"The target {quote(name)} has no values. See {option('target')}.")
    if not is_text and positive is None:
        return Target(name, y, None)

    values = np.full(len(y), np.nan)
    _, firsts, values[is_known] = np.unique(keys[is_known], return_index=True, return_inverse=True)
    classes = np.array(labels, TEXT)[is_known][firsts].tolist()
    if positive is not None:
        chosen = (keys == normalise_name(str(positive))) | (y == _as_number(positive, cells))
        if not chosen.any():
            raise InputError(
                f"The target {quote(name)} has the classes {quote_list(classes)}. "
                f"Pick one to tell from the rest with {option('positive', classes[0])}."
            )
        table.notes.append(f"Took the target as 1 for {quote(positive)} and 0 otherwise.")
        return Target(name, np.where(is_known, chosen, np.nan), [f"not {positive}", str(positive)])
    if len(classes) > max(FEW_VALUES, is_known.sum() / ROWS_IN_CLASS):
        raise InputError(
            f"The target {quote(name)} has {len(classes):,} different texts, such as "
            f"{quote(classes[0])}. They are not plain numbers, and are too many for classes."
        )
    table.notes.append(f"Numbered the target's classes from 0: {quote_list(classes)}.")
    if alone := [
        classes[i] for i in np.flatnonzero(np.bincount(values[is_known].astype(int)) == 1)
    ]:
        table.notes.append(f"Only one row has each of {quote_list(alone)}, which may be slips.")
    return Target(name, values, classes)


def _as_number(positive: str | float, column: np.ndarray) -> float:
    """Return the positive class as the column would hold it, or NaN if it is a word."""
    number = to_numbers(np.array([str(positive)], TEXT), ".")
    return float((number.astype(column.dtype) if column.dtype.kind == "f" else number)[0])


def _labels(table: Table, index: int, positive: str | float | None) -> list[str]:
    """Return each row's label, with "" where it is missing."""
    cells = [str(cell) for cell in table.columns[index].tolist()]
    others = set(cells) - _NEVER_A_CLASS - _PERHAPS_A_CLASS
    # Such a sign is a class where it is "-" beside "+", or NA among codes such as EU.
    is_class = len(others) < 2 or all(re.fullmatch("[A-Z]{2}", label) for label in others)
    gaps = _NEVER_A_CLASS | (set() if is_class else _PERHAPS_A_CLASS)
    gaps = {""} if table.has_nulls else gaps - {str(positive)}
    return ["" if cell in gaps else cell for cell in cells]
