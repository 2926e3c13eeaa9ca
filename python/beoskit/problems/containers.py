"""Inputs and labels that are tensors, or dicts, tuples and lists of them."""

import copy
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np
from torch import Tensor


def map_arrays(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Return the same containers, with change(array, *its counterparts) for each array."""
    if isinstance(tree, Tensor | np.ndarray):
        return change(tree, *others)
    if isinstance(tree, MutableMapping):
        changed = copy.copy(tree)
        for key, value in tree.items():
            changed[key] = map_arrays(change, value, *(other[key] for other in others))
        return changed
    if isinstance(tree, tuple | list):
        items = [map_arrays(change, *parts) for parts in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return tree


def arrays_in(tree: Any) -> list[Any]:
    """Return the tensors and NumPy arrays, in order."""
    found: list[Any] = []
    map_arrays(found.append, tree)
    return found


def count_rows(tree: Any) -> int:
    """Return the length of the first array that has one."""
    return next((len(array) for array in arrays_in(tree) if array.ndim > 0), 0)
