"""The order in which training meets the rows."""

import math
from functools import partial

import torch
from torch import Tensor

from beoskit._base.devices import HOST
from beoskit.labelled.batches import Batch, count_rows, map_arrays, pick_rows


class Minibatches:
    """Each epoch is `torch.randperm(n, generator=g).split(size)`, for one g made from the seed."""

    def __init__(self, whole: Batch, size: int | None, seed: int) -> None:
        self._whole, self._size, self._rows = whole, size, count_rows(whole[1])
        self._in_epoch = math.ceil(self._rows / size) if size else 1
        self._generator = torch.Generator().manual_seed(seed % 2**64)
        self.restore(0, self._generator.get_state())

    def at(self, step: int) -> Batch:
        """Return the batch of the update after `step`. Steps must not go back."""
        if self._size is None:
            return self._whole
        first = self._reach(step) * self._size
        rows = self._order[first : first + self._size]
        batch: Batch = map_arrays(partial(pick_rows, rows), self._whole)
        return batch

    def state(self, step: int) -> Tensor:
        """Return the generator's state as this step's epoch began."""
        self._reach(step)
        return self._state

    def restore(self, step: int, state: Tensor) -> None:
        """Resume at this step, from the generator's `state` at the start of its epoch."""
        self._epoch, self._state = step // self._in_epoch, state
        self._order = torch.randperm(
            self._rows, generator=self._generator.set_state(state), device=HOST
        )

    def _reach(self, step: int) -> int:
        epoch, place = divmod(step, self._in_epoch)
        if self._size and epoch > self._epoch:
            self.restore(step, self._generator.get_state())
        return place
