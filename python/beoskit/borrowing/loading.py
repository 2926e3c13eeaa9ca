"""Reads a user's loader once, and leaves it as it was."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import BatchSampler, RandomSampler, SubsetRandomSampler

from beoskit._base import private_api
from beoskit._base.checks import require_memory
from beoskit._base.devices import HOST
from beoskit._base.errors import InputError, explain_errors
from beoskit._base.randomness import restoring_generators
from beoskit.borrowing.state import ModelState, borrowed, copy_with, widen

_MOST_OF_UNKNOWN_LENGTH = 100_000
_FEWER = "Give fewer, such as itertools.islice(loader, 8)."
# From a wrapped loader, through its batch samplers, to a sampler's generator.
_DEPTH_OF_LOADER = 5


def read_batches(batches: Iterable[Any], *, every_row: bool = False) -> list[Any]:
    """Return copies of the batches. With `every_row`, a loader that shuffles drops none."""
    if isinstance(batches, Mapping | str) or not isinstance(batches, Iterable):
        kind = type(batches).__name__
        raise InputError(f"The batches must be an iterable, not a {kind}. For one, give [batch].")
    with (
        torch.inference_mode(False),
        restoring_generators(HOST),
        borrowed(
            None if isinstance(batches, list | tuple) else batches, depth=_DEPTH_OF_LOADER
        ) as state,
    ):
        for owner in state.owners:
            private_api.detach_workers(owner)
            # Shuffled, each row is dropped in some epochs only, and so all of them are trained on.
            is_shuffled = isinstance(
                getattr(owner, "sampler", None), RandomSampler | SubsetRandomSampler
            )
            if every_row and isinstance(owner, BatchSampler) and is_shuffled:
                owner.drop_last = False
        most = _most(batches)
        copies = list(islice(_copies(batches), most))
    if len(copies) == most:
        raise InputError(f"There are over {most - 1:,} batches, and perhaps no end. {_FEWER}")
    return copies


def copy_batch(batch: Any, dtype: torch.dtype = torch.float16) -> Any:
    """Return a copy that the user's code may change, with floats of at least this precision."""

    def own(tensor: Tensor) -> Tensor:
        if isinstance(tensor, nn.Parameter):
            return tensor
        copied = widen(tensor.detach(), dtype).clone()
        return copied.requires_grad_() if tensor.requires_grad and tensor.is_leaf else copied

    with explain_errors("A batch cannot be copied"):
        return copy_with(batch, own)


def bytes_in(batch: Any) -> int:
    """Return the size of a batch's tensors."""
    return sum(each.numel() * each.element_size() for each in ModelState.of(batch).tensors)


def _most(batches: Any) -> int | None:
    try:
        len(batches)
    except TypeError:
        return _MOST_OF_UNKNOWN_LENGTH + 1
    return None


def _copies(batches: Iterable[Any]) -> Iterator[Any]:
    total, checked = 0, 0
    for count, batch in enumerate(batches, 1):
        total += bytes_in(batch)
        if total > 1.25 * checked:
            require_memory(2 * total, f"Keeping {count:,} batches", _FEWER)
            checked = total
        yield copy_batch(batch)
