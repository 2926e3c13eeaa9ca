"""Summarises a stream of non-negative values in bounded memory."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

# Quantiles come from a histogram of float32 bit patterns, rounded to 9 significant bits.
_DROPPED_BITS = 15
_BUCKETS = 1 << (31 - _DROPPED_BITS)
BYTES_FOR_COLUMN = 16 * _BUCKETS


@dataclass(frozen=True)
class Spread:
    """How one quantity varies over the directions of a scan, at each of T thresholds."""

    mean: Tensor
    """(T,)."""
    quantiles: Tensor
    """(levels, T), each within 0.2% of a value at that rank."""
    min: Tensor
    max: Tensor
    min_direction: Tensor
    """(T, d), the first direction that gave the least value."""
    max_direction: Tensor


class SpreadTally:
    """Takes (Q, T) values a tile at a time. Where the tiles are cut changes no bit."""

    def __init__(self, columns: int, dim: int) -> None:
        self._count = 0
        self._total = np.zeros(columns)
        self._histogram = np.zeros((columns, _BUCKETS), dtype=np.int64)
        # The least value, and the negative of the greatest.
        self._extremes = np.full((2, columns), np.inf)
        self._directions = np.zeros((2, columns, dim))

    def add(self, values: np.ndarray, directions: np.ndarray) -> None:
        """Take one row of values for each direction."""
        columns = np.arange(values.shape[1])
        self._count += len(values)
        self._total = np.vstack([self._total, values]).cumsum(axis=0)[-1]
        bits = values.astype(np.float32).view(np.uint32)
        buckets = (bits + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS
        np.add.at(self._histogram.reshape(-1), (buckets + columns * _BUCKETS).ravel(), 1)
        for end, (sign, rows) in enumerate([(1, values.argmin(0)), (-1, values.argmax(0))]):
            found = sign * values[rows, columns]
            is_new = found < self._extremes[end]
            self._extremes[end, is_new] = found[is_new]
            self._directions[end, is_new] = directions[rows[is_new]]

    def result(self, levels: np.ndarray, like: Tensor, unit: float = 1) -> Spread:
        """Return the summary as multiples of `unit`, with the dtype and device of `like`."""
        ranks = np.maximum(np.ceil(levels * self._count), 1)
        buckets = np.stack([np.searchsorted(row.cumsum(), ranks) for row in self._histogram], 1)
        rounded = (buckets.astype(np.uint32) << _DROPPED_BITS).view(np.float32)
        least, greatest = self._extremes[0], -self._extremes[1]
        values = [self._total / self._count, rounded.clip(least, greatest), least, greatest]
        return Spread(*map(like.new_tensor, [*(v / unit for v in values), *self._directions]))
