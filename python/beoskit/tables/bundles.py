"""Makes a table of one array, or of the right two in a bundle of named arrays."""

import re
from collections.abc import Callable

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote, quote_list
from beoskit.tables.cells import to_column
from beoskit.tables.table import ReadOptions, Table, option

PICKLED = np.empty((), object)
"""Stands for an array of Python objects, which is never loaded."""

_FEATURE_WORDS = {"x", "xs", "data", "features", "input", "inputs", "image", "images"}
_TARGET_WORDS = {"y", "ys", "label", "labels", "target", "targets"}
_SPLITS = ("train", "", "test", "val")
_JOINED_SPLIT = re.compile(r"\b([xy]?)(train|test|val)(?:ing|id|idation)?([xy]?|data|labels?)\b")


def matrix_to_table(array: np.ndarray, prefix: str = "") -> Table:
    """Make a table whose rows are the first axis. Columns are numbered, or named fields."""
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"The array has shape {array.shape}. Give at least one row and column.")
    rows = np.arange(len(array))
    if array.dtype.names and array.ndim == 1:
        return Table(
            list(array.dtype.names), [to_column(array[n]) for n in array.dtype.names], rows
        )
    columns = [to_column(c) for c in np.asfortranarray(array.reshape(len(array), -1)).T]
    notes = [f"Flattened each row's {array.shape[1:]} numbers."] if array.ndim > 2 else []
    names = [f"{prefix}{index}" for index in range(len(columns))]
    return Table(names, columns, rows, notes, shape=array.shape[1:])


def one_hot_classes(matrix: np.ndarray) -> np.ndarray | None:
    """Return the position of the 1 in each row, if all the rest is 0."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        return None
    is_one_hot = np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=1) == 1).all()
    return matrix.argmax(axis=1) if is_one_hot else None


def bundle_to_table(arrays: dict[str, np.ndarray], options: ReadOptions) -> Table:
    """Choose the features and the target by their names and shapes, and say what is left out."""
    dropped = {normalise_name(str(name)) for name in options.drop}
    usable = {
        name: array
        for name, array in arrays.items()
        if (array.ndim > 0 or array is PICKLED) and normalise_name(name) not in dropped
    }
    asked = [name for name in usable if normalise_name(name) == normalise_name(str(options.target))]
    target = asked[0] if asked else None
    if not usable:
        raise InputError("It holds no array with rows. Give at least one.")

    pool = _one_split(usable, target)
    if features := _find_features(pool, target):
        table = matrix_to_table(_loaded(features, pool[features]), prefix="x")
        if options.target is None:
            target = _find_target(pool, features)
        if target:
            _add_column(table, target, pool[target])
        if normalise_name(features) != "x":
            table.notes.insert(0, f"Took the array {quote(features)} as the features.")
        used = [features, target or features]
    else:
        target = target or _only([name for name in pool if _names_labels(name)])
        rows = pool[target or next(iter(pool))].size
        used = [name for name in pool if pool[name].size == rows or not target]
        table = Table([], [], np.arange(rows))
        for name in used:
            _add_column(table, name, pool[name])

    if target and not asked and normalise_name(target) != "y":
        table.notes.append(f"Took the array {quote(target)} as the target.")
    table.target, table.unused = target, [name for name in arrays if name not in used]
    if others := [name for name in usable if name not in used]:
        table.doubts.append(
            f"Left out the arrays {quote_list(others)}. To predict one, give {option('target')}."
        )
    return table


def _one_split(arrays: dict[str, np.ndarray], target: str | None) -> dict[str, np.ndarray]:
    """Keep the arrays of one split: the target's, or x's, or the first that has a matrix."""
    split = {name: min(_words(name) & set(_SPLITS), default="") for name in arrays}
    matrices = [name for name in arrays if not _is_vector(arrays[name])]
    present = {split[name] for name in matrices or arrays}
    first = "" if "x" in map(normalise_name, arrays) else min(present, key=_SPLITS.index)
    wanted = split.get(target or "") or first
    shared = {n for n in arrays if not split[n] and (n not in matrices or wanted not in present)}
    return {n: a for n, a in arrays.items() if split[n] == wanted or n in shared or n == target}


def _find_features(arrays: dict[str, np.ndarray], target: str | None) -> str | None:
    """Return the array of features, or None if every array is a single column."""
    names = [name for name in arrays if name != target]
    if exact := _only([name for name in names if normalise_name(name) == "x"]):
        return exact
    matrices = [name for name in names if not _is_vector(arrays[name]) or arrays[name] is PICKLED]
    matrices = [name for name in matrices if not _names_labels(name)]
    matrices = _prefer(matrices, lambda name: bool(_words(name) & _FEATURE_WORDS))
    matrices = _prefer(matrices, lambda name: arrays[name] is not PICKLED)
    if target:
        matrices = _prefer(
            matrices, lambda name: arrays[name].shape[:1] == arrays[target].shape[:1]
        )
    if len(matrices) > 1:
        raise InputError(
            f"Any of the arrays {quote_list(matrices)} could be the features. "
            f"Leave out all but one with {option('drop')}."
        )
    return _only(matrices)


def _find_target(arrays: dict[str, np.ndarray], features: str) -> str | None:
    """Return the array that is named as labels are, or else the only one with the right shape."""
    names = [name for name in arrays if name != features]
    fitting = [
        n for n in names if _is_vector(arrays[n]) and arrays[n].size == len(arrays[features])
    ]
    named = [name for name in names if _names_labels(name)]
    named = _prefer(named, lambda name: normalise_name(name) == "y")
    named = _prefer(named, lambda name: name in fitting)
    # Whoever calls the features x would call the target y.
    return _only(named if named or normalise_name(features) == "x" else fitting)


def _add_column(table: Table, name: str, array: np.ndarray) -> None:
    values = np.atleast_1d(_loaded(name, array).squeeze())
    if (classes := one_hot_classes(values)) is not None:
        values = classes
        table.notes.append(f"Took the one-hot rows of {quote(name)} as classes from 0.")
    if values.shape != table.rows.shape:
        raise InputError(
            f"The array {quote(name)} has shape {values.shape}, which is not one value for each "
            f"of {len(table.rows)} rows. Correct it, or leave it out with {option('drop', name)}."
        )
    table.names.append(name)
    table.columns.append(to_column(values))


def _loaded(name: str, array: np.ndarray) -> np.ndarray:
    if array is PICKLED:
        raise InputError(
            f"The array {quote(name)} holds Python objects, not plain numbers, and those are never "
            "unpickled. Save it to a new file after .astype(float), or .astype(str) for labels."
        )
    return array


def _is_vector(array: np.ndarray) -> bool:
    return array.squeeze().ndim <= 1 and array.dtype.names is None


def _words(name: str) -> set[str]:
    """Split x_train, Xtrain, trainX and train.images alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]", " ", name).lower()
    return set(_JOINED_SPLIT.sub(r"\1 \2 \3", spaced).split())


def _names_labels(name: str) -> bool:
    return bool(_words(name) & _TARGET_WORDS) and "names" not in _words(name)


def _prefer(names: list[str], is_better: Callable[[str], bool]) -> list[str]:
    return [name for name in names if is_better(name)] or names


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
