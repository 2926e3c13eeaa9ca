"""The labelled data of any model, read once into batches."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_tensor, convert
from beoskit._base.checks import whole_number
from beoskit._base.errors import InputError

Batch = tuple[Tensor, Tensor]


def read_batches(x: ArrayLike, y: ArrayLike, batch_size: int | None) -> list[Batch]:
    """Return checked copies, on the devices where they are. Without `y`, `x` yields the pairs."""
    if y is None:
        if isinstance(x, Tensor | np.ndarray) or not isinstance(x, Iterable):
            raise InputError("y is missing. Give the labels, or give a DataLoader of pairs as x.")
        with _undisturbed(getattr(x, "generator", None)):
            batches = list(_checked(x))
    else:
        batches = list(_checked([(x, y)]))
    if not batches:
        raise InputError("x has no rows. Give at least one.")
    if batch_size is None:
        return batches
    size = whole_number("batch_size", batch_size)
    return [part for a, b in batches for part in zip(a.split(size), b.split(size), strict=True)]


def model_inputs(model: nn.Module, x: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return a batch's inputs as the model takes them. Integers stay so for an embedding."""
    embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in model.modules())
    return x.to(device, x.dtype if embeds and not x.is_floating_point() else dtype)


@contextmanager
def _undisturbed(generator: torch.Generator | None) -> Iterator[None]:
    """Put back the generators that a DataLoader draws from, so that later shuffles are kept."""
    generators = [torch.default_generator, *([] if generator is None else [generator])]
    states = [each.get_state() for each in generators]
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            each.set_state(state)


def _checked(pairs: Iterable[ArrayLike]) -> Iterator[Batch]:
    first_row = 0
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("Without y, each batch of x must be a pair (inputs, labels).")
        x, y = _copy("x", pair[0], first_row), _copy("y", pair[1], first_row)
        if x.ndim == 0 or x.shape[:1] != y.shape[:1]:
            raise InputError(
                f"x has shape {tuple(x.shape)} and y has shape {tuple(y.shape)}. "
                "Give one label for each row of x."
            )
        first_row += len(x)
        if len(x) > 0:
            yield x, y


def _copy(name: str, value: ArrayLike, first_row: int) -> Tensor:
    tensor = as_tensor(name, value)
    if not isinstance(value, Tensor) and np.asarray(value).dtype.kind in "iu":
        return tensor.long()
    return convert(name, tensor, tensor.dtype, tensor.device, first_row=first_row).clone()
