"""Walks nested dicts, lists and tuples. Anything else in them is a leaf."""

import copy
from collections.abc import Callable, MutableMapping
from typing import Any

from torch.nn.utils.rnn import PackedSequence


def map_leaves(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Return new containers of the same types, with change(leaf, *its counterparts in `others`)."""
    if isinstance(tree, MutableMapping):
        changed = copy.copy(tree)
        for key, value in tree.items():
            changed[key] = map_leaves(change, value, *(other[key] for other in others))
        return changed
    if isinstance(tree, tuple | list) and not isinstance(tree, PackedSequence):
        items = [map_leaves(change, *parts) for parts in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return change(tree, *others)


def leaves_of(tree: Any) -> list[Any]:
    """Return the leaves in order."""
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(note, tree)
    return found
