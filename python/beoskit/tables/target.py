"""Reads the target: numbers as they are, and class labels as numbers."""

import re
import warnings

import numpy as np

from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.names import listed, normalise, shown
from beoskit.tables.cells import TEXT
from beoskit.tables.features import cost_of_dropping, describe_faults, is_text, words_in
from beoskit.tables.numbers import is_missing, to_numbers
from beoskit.tables.table import Table, option

# A column may hold this many classes, or more if they have so many rows on average.
_MOST_CLASSES, _FEWEST_ROWS_IN_CLASS = 20, 5
# Among labels, only programs write the first set. The second may be a class, and None always is.
_NEVER_A_CLASS = {"nan", "NaN", "<NA>", "#N/A"}
_PERHAPS_A_CLASS = {"NA", "na", "N/A", "n/a", "NULL", "null", "?", "-", "."}


def read_target(
    table: Table, index: int, mark: str, positive: str | float | None, drop_incomplete: bool
) -> np.ndarray:
    """Return a column as float64, whose numbers are all finite unless `drop_incomplete`."""
    column = table.columns[index]
    y = to_numbers(column, mark).astype(np.float64)
    wanted = np.nan if positive is None else _as_number(positive, column)
    if _has_labels(column, y, positive):
        labels = _labels(table, index, positive, drop_incomplete)
        y = _one_against_rest(table, index, labels, positive, y == wanted)
    elif positive is not None:
        names = {value: f"{value:g}" for value in np.unique(y[np.isfinite(y)]).tolist()}
        _require_class(table, index, list(names.values()), wanted in names)
        table.notes.append(f"Took the target as 1 for {shown(positive)} and 0 otherwise.")
        y = np.where(np.isfinite(y), y == wanted, np.nan)
    elif len(codes := _class_codes(y)) > 2:
        table.notes.append(
            f"The target has only the whole numbers {codes[0]:g} to {codes[-1]:g}, and is taken "
            "as a quantity. If they are classes, pick one to tell from the rest with "
            f"{option('positive', f'{codes[-1]:g}')}."
        )
    if not drop_incomplete and not np.isfinite(y).all():
        raise InputError(describe_faults(table, {index: y}))
    return y


def read_classes(
    table: Table, index: int, mark: str, positive: str | float | None, drop_incomplete: bool
) -> np.ndarray:
    """Like `read_target`, but number the column's classes from 0, in their own order."""
    column = table.columns[index]
    if positive is None and _has_labels(column, to_numbers(column, mark).astype(np.float64), None):
        values = np.array(list(map(normalise, _labels(table, index, None, drop_incomplete))), TEXT)
        known = values != ""
    else:
        values = read_target(table, index, mark, positive, drop_incomplete)
        known = np.isfinite(values)
    y, name = np.full(len(values), np.nan), shown(table.names[index])
    classes, y[known], sizes = np.unique(values[known], return_inverse=True, return_counts=True)
    if not drop_incomplete and not known.all():
        raise InputError(describe_faults(table, {index: y}))
    if not 2 <= len(classes) <= max(_MOST_CLASSES, len(y) / _FEWEST_ROWS_IN_CLASS):
        raise InputError(
            f"The target {name} does not hold classes: among its {len(y):,} rows, the number of "
            f"different values is {len(classes):,}."
        )
    is_odd = (sizes == 1) | [label in _PERHAPS_A_CLASS for label in classes.tolist()]
    if is_odd.any():
        message = (
            f"In the target {name}, these are taken for classes, though each has only one row or "
            f"may mean a missing label: {listed(classes[is_odd].tolist())}."
        )
        warnings.warn(message, BeoskitWarning, stacklevel=2)
    return y


def _as_number(positive: str | float, column: np.ndarray) -> float:
    """Return the positive class as the column would hold it, or NaN if it is a word."""
    number = to_numbers(np.array([str(positive)], TEXT), ".")
    return float((number.astype(column.dtype) if column.dtype.kind == "f" else number)[0])


def _has_labels(column: np.ndarray, numbers: np.ndarray, positive: str | float | None) -> bool:
    """Say whether a column holds classes, and not numbers with a few gaps or slips."""
    if column.dtype.kind not in "TO":
        return False
    if is_text(column, numbers) or (np.isnan(numbers).all() and (column != "").any()):
        return True
    words = words_in(column, numbers)
    if positive is not None:
        return bool(words) or is_missing(positive)
    return len(set(words)) < len(words) and len(_class_codes(numbers)) > 0  # such as 0, 1, 2, 3+


def _class_codes(numbers: np.ndarray) -> np.ndarray:
    """Return the different values if they could be the numbers of classes, and else none."""
    values = np.unique(numbers[np.isfinite(numbers)])
    if len(values) == 0 or (values % 1 != 0).any():
        return values[:0]
    few = values[-1] - values[0] < _MOST_CLASSES and values[0] < _MOST_CLASSES
    dense = (
        values[0] in (0, 1) and values[-1] <= len(values) <= len(numbers) / _FEWEST_ROWS_IN_CLASS
    )
    return values if few or dense else values[:0]


def _labels(
    table: Table, index: int, positive: str | float | None, drop_incomplete: bool
) -> list[str]:
    """Return each row's label, with "" where it is missing."""
    cells = [str(cell) for cell in table.columns[index].tolist()]
    found = set(cells)
    unasked = {
        cell for cell in found if positive is None or normalise(cell) != normalise(str(positive))
    }
    gaps = {""} if table.has_nulls else {""} | (unasked & _NEVER_A_CLASS)
    signs = set() if table.has_nulls else unasked & _PERHAPS_A_CLASS
    others = found - gaps - signs
    if len(others) < 2 or all(re.fullmatch("[A-Z]{2}", label) for label in others):
        signs = set()  # "-" beside "+", or NA among codes such as EU
    if signs and drop_incomplete:
        gaps |= signs
        table.notes.append(f"Took {listed(sorted(signs))} in the target for a missing label.")
    elif signs:
        cost = cost_of_dropping(np.array([cell in signs for cell in cells]))
        table.doubts.append(f"Took {listed(sorted(signs))} in the target for a class. {cost}.")
    return ["" if cell in gaps else cell for cell in cells]


def _one_against_rest(
    table: Table, index: int, labels: list[str], positive: str | float | None, equal: np.ndarray
) -> np.ndarray:
    """Return 1 for the positive class, by its name or where its number is `equal`."""
    keys = np.array([normalise(label) for label in labels], TEXT)
    classes = sorted(set(keys.tolist()) - {""})
    if positive is None and len(classes) == 2:
        positive = classes[1]
    chosen = equal if positive is None else equal | (keys == normalise(str(positive)))
    _require_class(table, index, classes, bool(chosen.any()))
    table.notes.append(f"Took the target as 1 for {shown(positive)} and 0 otherwise.")
    if len(classes) > 2:
        table.notes.append(f"Its classes are {listed(classes)}.")
    return np.where(keys == "", np.nan, chosen)


def _require_class(table: Table, index: int, classes: list[str], is_chosen: bool) -> None:
    name = shown(table.names[index])
    if not classes:
        raise InputError(
            f"The target {name} has no values. Choose another with {option('target')}."
        )
    if not is_chosen:
        raise InputError(
            f"The target {name} has the classes {listed(classes)}. "
            f"Pick one to tell from the rest with {option('positive', classes[0])}."
        )
