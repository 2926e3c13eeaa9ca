"""Checks the hyperplanes that a user gives, and hands them over a tile at a time."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from beoskit._base.arrays import (
    ArrayLike,
    as_matrix,
    as_tensor,
    convert,
    host_array,
    working_device,
    working_dtype,
)
from beoskit._base.devices import device_for, float64_device, move_to
from beoskit._base.errors import InputError
from beoskit._base.waiting import is_capturing

# Directions are converted in tiles of this many numbers, so that memory does not grow with Q.
_TILE_NUMBERS = 1 << 25


class Hyperplanes:
    """The hyperplanes u·x = t in `dim` dimensions."""

    def __init__(self, u: ArrayLike, t: ArrayLike, dim: int) -> None:
        directions, thresholds = as_tensor("u", u), as_tensor("t", t)
        self.arrays = [directions] if isinstance(t, int | float) else [directions, thresholds]
        """What has a say in the dtype and device. A Python number has none."""
        self._given = (
            u if isinstance(u, Tensor) else directions,
            t if isinstance(t, Tensor) else thresholds,
        )
        if directions.ndim == 1:
            directions = directions[None]
        self._u = directions if directions.shape == (0, dim) else as_matrix("u", directions, dim)

        count = len(self._u)
        if thresholds.ndim > 2 or thresholds.shape[:1] not in ((), (1,), (count,)):
            raise InputError(
                f"t has shape {tuple(thresholds.shape)} and u has {count} rows. Give a number, "
                f"shape ({count},), or a grid of shape ({count}, T) or (1, T)."
            )
        self.shape = (count, *thresholds.shape[1:])
        """The shape of a result: (Q,), or (Q, T) for a grid."""
        self.grid_shape = (count, math.prod(self.shape[1:]))
        self._t = thresholds.expand(self.shape)
        is_number = thresholds.ndim == 0 and thresholds.is_cpu
        self._number = host_array("t", thresholds).item() if is_number else None

    def placement(self, *others: Tensor) -> tuple[torch.dtype, torch.device]:
        """Return the dtype and device of work on these hyperplanes and the other arrays."""
        dtype = working_dtype(*others, *self.arrays)
        return dtype, device_for(dtype, working_device(*others, *self.arrays))

    def tiles(
        self, dtype: torch.dtype, device: torch.device, size: int | None = None
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield runs of rows, with their directions in `dtype` and their float64 grid."""
        numbers_in_row = self._u.shape[1] + 8 * self.grid_shape[1]
        size = size or max(_TILE_NUMBERS // numbers_in_row, 1)
        for first in range(0, len(self._u), size):
            rows = slice(first, first + size)
            grid = self._grid(rows, device)
            yield rows, _directions(self._u[rows], dtype, device, first), grid

    def with_gradients(self, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return u as (Q, 1, d) and t as (Q, T), still in their graphs. They are not checked."""
        u, t = self._given
        u = move_to(u, dtype, device).reshape(len(self._u), 1, self._u.shape[1])
        return u, t.expand(self.shape).reshape(self.grid_shape)

    def _grid(self, rows: slice, device: torch.device) -> Tensor:
        t = self._t[rows]
        shape = (len(t), self.grid_shape[1])
        if self._number is None:
            return convert("t", t, torch.float64, device, first_row=rows.start).view(shape)
        # A copy from the host would wait for the card, and could not go into a graph.
        return torch.full(shape, self._number, dtype=torch.float64, device=float64_device(device))


def _directions(given: Tensor, dtype: torch.dtype, device: torch.device, first: int) -> Tensor:
    u = move_to(given, dtype, device).contiguous()
    if is_capturing(u.device):
        return u
    norms = torch.linalg.vector_norm(u, dim=1)
    if ((norms > 0) & norms.isfinite()).all():
        return u
    # A norm can also overflow or underflow, so look at the entries themselves.
    zero_rows = (~convert("u", given, dtype, device, first_row=first).any(dim=1)).nonzero()
    if len(zero_rows) > 0:
        raise InputError(
            f"u is zero in row {first + int(zero_rows[0])}, which defines no hyperplane. "
            "Remove that row."
        )
    return u
