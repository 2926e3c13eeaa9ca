"""Summarises a stream of non-negative values in bounded memory."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import cast_like, float64_device, to_float64

# Quantiles come from a histogram of float32 bit patterns, rounded to 9 significant bits.
_DROPPED_BITS = 15
_BUCKETS = 1 << (31 - _DROPPED_BITS)
BYTES_FOR_COLUMN = 16 * _BUCKETS


@dataclass(frozen=True)
class Spread:
    """How one quantity varies over the directions of a scan, at each of T thresholds."""

    mean: Tensor
    """The (T,) means over the directions."""
    quantiles: Tensor
    """(levels, T), each within 0.2% of a value at that rank."""
    min: Tensor
    max: Tensor
    min_direction: Tensor
    """(T, d), the first direction that gave the least value."""
    max_direction: Tensor


class SpreadTally:
    """Takes (Q, T) values a tile at a time, without waiting for a card.

    On the host, where the tiles are cut changes no bit.
    """

    def __init__(self, columns: int, x: Tensor) -> None:
        device = float64_device(x.device)
        self._x, self._count = x, 0
        self._total = torch.zeros(columns, dtype=torch.float64, device=device)
        self._histogram = torch.zeros(columns, _BUCKETS, dtype=torch.int64, device=device)
        self._starts = torch.arange(0, columns * _BUCKETS, _BUCKETS, device=device)
        # The least value, and the negative of the greatest.
        self._extremes = self._total.new_full((2, columns), torch.inf)
        self._directions = torch.zeros(2, columns, x.shape[1], dtype=x.dtype, device=device)

    def add(self, values: Tensor, directions: Tensor) -> None:
        """Add one row of values for each direction."""
        values = to_float64(values)
        self._count += len(values)
        rows = torch.cat([self._total[None], values])
        self._total = rows.cumsum(0)[-1] if rows.is_cpu else rows.sum(0)
        bits = values.float().abs_().view(torch.int32)
        buckets = (((bits + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS) + self._starts).flatten()
        self._histogram.view(-1).scatter_add_(0, buckets, buckets.new_ones(1).expand_as(buckets))

        (least, lows), (greatest, highs) = values.min(0), values.max(0)
        found = torch.stack([least, -greatest])
        chosen = directions.to(values.device)[torch.stack([lows, highs])]
        self._directions = chosen.where((found < self._extremes)[..., None], self._directions)
        self._extremes = torch.minimum(found, self._extremes)

    def result(self, levels: np.ndarray, unit: float = 1) -> Spread:
        """Return the summary as multiples of `unit`, with the dtype and device of the data."""
        ranks = self._starts.new_tensor(np.maximum(np.ceil(levels * self._count), 1).astype(int))
        buckets = torch.searchsorted(self._histogram.cumsum(1), ranks.repeat(len(self._total), 1)).T
        rounded = (buckets.int() << _DROPPED_BITS).view(torch.float32).double()
        least, greatest = self._extremes[0], -self._extremes[1]
        values = [self._total / self._count, rounded.clip(least, greatest), least, greatest]
        parts = [*(value / unit for value in values), *self._directions]
        return Spread(*(cast_like(part, self._x).contiguous() for part in parts))
