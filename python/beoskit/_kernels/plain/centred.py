"""The data about its mean, where float32 loses nothing to a distant origin."""

import math

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._base.threads import cached_property
from beoskit._kernels.interface import Points
from beoskit._kernels.plain.arithmetic import Total, lengths
from beoskit._kernels.plain.tiles import items_in_tile, point_tiles


class Centred:
    """Views of packed points."""

    def __init__(self, points: Points) -> None:
        self.raw = points.x
        self.n, self.dim = points.x.shape
        table = points.packed.view(points.x.dtype).view(self.n + 1, self.dim + 1)
        self.rows = table[:-1]
        """Each [x_i − centre, −1]."""
        self.centre = table[-1, :-1]
        self.radius = table[-1, -1:]
        """How far the furthest point is from the centre."""
        self._room = self.raw.new_empty(0)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The radius, and the centre's distance from the origin."""
        return self.radius.item(), lengths(self.centre).item()

    @cached_property
    def grain(self) -> tuple[float, float]:
        """The smallest non-zero entry in size, and the largest if all are whole, or else inf."""
        least, greatest = math.inf, 0.0
        for part in self.raw.split(items_in_tile(self.dim, self.raw)):
            sizes = part.abs()
            found = [sizes.masked_fill(sizes == 0, math.inf).min(), sizes.max(), sizes.frac().max()]
            small, large, fraction = torch.stack(found).tolist()
            least, greatest = min(least, small), math.inf if fraction else max(greatest, large)
        return least, greatest

    def room(self, rows: int, tile: slice) -> Tensor:
        """Return a scratch matrix with a column for each point. Every tile reuses its memory."""
        size = rows * (tile.stop - tile.start)
        if self._room.numel() < size:
            self._room = self.raw.new_empty(size)
        return self._room[:size].view(rows, -1)

    def tiles(self, planes: int) -> list[slice]:
        """Cut the points into tiles for work with this many hyperplanes."""
        return point_tiles(self.n, max(planes, self.dim), self.raw)

    def uncentre(self, sums: Tensor) -> Tensor:
        """Turn weighted sums of `rows`, in place, into the same sums of [x_i, −1]."""
        sums[..., :-1].addcmul_(sums[..., -1:], cast_like(self.centre, sums), value=-1)
        return sums

    def total(self) -> Tensor:
        """Return the sum of `rows` in float64."""
        total = Total()
        for part in self.rows.split(items_in_tile(self.dim, self.raw)):
            total.add(to_float64(part).sum(0))
        return total.value


def packed_size(x: Tensor) -> int:
    """Return the bytes that `pack` fills."""
    return (x.shape[0] + 1) * (x.shape[1] + 1) * x.dtype.itemsize


def pack(points: Points) -> None:
    """Centre the data."""
    data = Centred(points)
    data.centre.copy_(data.raw.mean(0).nan_to_num_(0, 0, 0))  # any centre serves, if finite
    data.rows[:, :-1].copy_(data.raw).sub_(data.centre)
    data.rows[:, -1] = -1
    parts = data.rows[:, :-1].split(items_in_tile(data.dim, data.raw))
    data.radius.copy_(max(lengths(part).max() for part in parts).to(data.raw.dtype))
