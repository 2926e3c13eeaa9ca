"""The labelled data of any model, read once into batches."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from beoskit._base.arrays import ArrayLike, as_tensor, convert
from beoskit._base.checks import whole_number
from beoskit._base.devices import HOST
from beoskit._base.errors import InputError
from beoskit._base.threads import cached_property
from beoskit._base.trees import leaves_of, map_leaves
from beoskit.borrowing.loading import copy_batch, read_batches

_ARRAY = Tensor | np.ndarray | PackedSequence

Batch: TypeAlias = tuple[Any, Any]
"""Inputs and labels: each a tensor, or containers of them."""


class LabelledData:
    """Inputs and labels as a user gave them. Without `y`, `x` yields the pairs."""

    def __init__(self, x: ArrayLike, y: ArrayLike, batch_size: int | None) -> None:
        if x is None:
            raise InputError("x is missing. Give the data, or give a bk.Objective as the model.")
        if y is None and (
            isinstance(x, Tensor | np.ndarray | Mapping) or not isinstance(x, Iterable)
        ):
            raise InputError("y is missing. Give the labels, or give a DataLoader of pairs as x.")
        self._x, self._y = x, y
        self.loader_size: int | None = None
        """The rows in a batch, once several have been read from a loader."""
        self._size = None if batch_size is None else whole_number("batch_size", batch_size)

    @cached_property
    def batches(self) -> list[Batch]:
        """Checked copies of the batches, on the devices where they were given."""
        pairs = read_batches(self._x, every_row=True) if self._y is None else [(self._x, self._y)]
        batches = list(_checked(pairs))
        if not batches:
            raise InputError("x has no rows. Give at least one.")
        self._y = None  # from now on, only the copies
        self.loader_size = max(count_rows(y) for _, y in batches) if batches[1:] else None
        if self._size is None:
            return batches
        return [part for batch in batches for part in _split(batch, self._size)]

    def in_batches(self, size: int | None) -> "LabelledData":
        """Return the same rows in batches of this size, or in one batch."""
        whole, data = join(self.batches), copy.copy(self)
        data.batches = [whole] if size is None else list(_split(whole, size))
        return data

    @property
    def input_axes(self) -> int:
        """How many axes the inputs have, if they are one array."""
        return int(getattr(self.batches[0][0] if self._y is None else self._x, "ndim", 0))

    def whole(self) -> Batch:
        """Return all the rows at once. Unless they came from a loader, they are not copied."""
        return (self._x, self._y) if self._y is not None else join(self.batches)


def map_arrays(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Return the same containers, with change(array, *its counterparts) for each array."""
    return map_leaves(
        lambda leaf, *rest: change(leaf, *rest) if isinstance(leaf, _ARRAY) else leaf, tree, *others
    )


def arrays_in(tree: Any) -> list[Any]:
    """Return the tensors and NumPy arrays, in order."""
    found = (leaf for leaf in leaves_of(tree) if isinstance(leaf, _ARRAY))
    return [each.data if isinstance(each, PackedSequence) else each for each in found]


def count_rows(tree: Any) -> int:
    """Return the length of the first array that has at least one axis."""
    return next((len(array) for array in arrays_in(tree) if array.ndim > 0), 0)


def can_join(first: Batch, second: Batch) -> bool:
    """Say whether the rows of two batches have the same shapes."""
    shapes = [[part.shape[1:] for part in arrays_in(batch)] for batch in (first, second)]
    return _can_split(first) and _can_split(second) and shapes[0] == shapes[1]


def join(batches: list[Batch]) -> Batch:
    """Return the rows of several batches as one."""
    joined: Batch = map_arrays(lambda *parts: torch.cat(parts) if parts[1:] else parts[0], *batches)
    return joined


def pick_rows(rows: Tensor | slice, part: Tensor) -> Tensor:
    """Return some rows of one tensor."""
    # index_select is five times as quick, but would lose a layout such as channels_last, and
    # cannot take a vector of uint16.
    if isinstance(rows, Tensor) and part.ndim > 1 and part.is_contiguous():
        return part.index_select(0, rows.to(part.device))
    return part[rows]


def take_rows(batches: list[Batch], rows: Tensor) -> Batch:
    """Return the rows with these numbers as one batch, grouped by the batch they come from."""
    starts = torch.tensor([0, *(count_rows(y) for _, y in batches)], device=HOST).cumsum(0)
    owners = torch.bucketize(rows, starts, right=True) - 1
    parts = [
        _take(batches[owner], rows[owners == owner] - starts[owner])
        for owner in owners.unique().tolist()
    ]
    try:
        return join(parts)
    except RuntimeError as error:
        raise InputError(f"Minibatches need rows of one shape, so pad them: {error}") from None


def first_rows(batch: Batch, count: int) -> Batch:
    """Return a few rows of a batch, or all if it cannot be cut."""
    return next(_split(batch, count)) if _can_split(batch) else batch


def _can_split(batch: Batch) -> bool:
    arrays = (leaf for leaf in leaves_of(batch) if isinstance(leaf, _ARRAY))
    return len({None if isinstance(a, PackedSequence) else a.shape[:1] for a in arrays}) == 1


def _take(batch: Batch, rows: Tensor | slice) -> Batch:
    if not _can_split(batch):
        raise InputError("batch_size needs every tensor in x and y to have a row for each label.")
    taken: Batch = map_arrays(partial(pick_rows, rows), batch)
    return taken


def _split(batch: Batch, size: int) -> Iterator[Batch]:
    for first in range(0, count_rows(batch[1]), size):
        yield _take(batch, slice(first, first + size))


def _checked(pairs: Iterable[ArrayLike]) -> Iterator[Batch]:
    first_row = 0
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                "Without y, each batch of x must be a pair (inputs, labels). For other batches, "
                "measure bk.Objective(model, batches), and give it any loss of your own."
            )
        x, y = pair
        y = _copy("y", y, first_row, is_container=_is_container(y, count_rows(x)))
        rows = count_rows(y)
        x = _copy("x", x, first_row, is_container=_is_container(x, rows))
        if (
            isinstance(x, Tensor)
            and isinstance(y, Tensor)
            and (x.ndim == 0 or x.shape[:1] != y.shape[:1])
        ):
            raise InputError(
                f"x has shape {tuple(x.shape)} and y has shape {tuple(y.shape)}. "
                "Give one label for each row of x."
            )
        first_row += rows
        if rows > 0:
            yield x, y


def _is_container(value: ArrayLike, rows: int) -> bool:
    """Say whether a value holds several inputs, and is not a list of one input's rows."""
    if isinstance(value, PackedSequence) or not isinstance(value, tuple | list):
        return isinstance(value, Mapping | PackedSequence)
    shapes = {part.shape for part in arrays_in(value)}
    is_rows = len(shapes) == 1 and (len(value) == rows and isinstance(value, list))
    return bool(shapes) and rows in {shape[0] for shape in shapes if shape} and not is_rows


def _copy(name: str, value: ArrayLike, first_row: int, *, is_container: bool) -> Any:
    """Copy inputs or labels. A container is not checked, since a mask may hold infinities."""
    with torch.inference_mode(False):
        if is_container:
            return map_arrays(_copy_array, value)
        tensor = as_tensor(name, value)
        if not isinstance(value, Tensor) and np.asarray(value).dtype.kind in "iu":
            return tensor.long()
        return convert(name, tensor, tensor.dtype, tensor.device, first_row=first_row).clone()


def _copy_array(part: Any) -> Any:
    if isinstance(part, Tensor):
        return part.detach().clone()
    return torch.from_numpy(part.copy()) if isinstance(part, np.ndarray) else copy_batch(part)
