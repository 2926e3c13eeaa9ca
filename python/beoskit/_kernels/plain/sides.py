"""Which side of a hyperplane a point is on, as in csrc/common/sides.h.

A matrix product on centred data decides all but the pairs inside its error band. Those few go to
the host for the definition.
"""

import math

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import like, wide
from beoskit._kernels.plain.arithmetic import lengths, offsets, product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.fused import fused_dots

_RECHECKED_NUMBERS = 1 << 19
_DOUBLE = torch.finfo(torch.float64)


class Planes:
    """The hyperplanes u·x = t. With `unit`, values refer to u/|u|, or to u where it is zero."""

    def __init__(self, data: Centred, u: Tensor, t: Tensor, *, unit: bool = False) -> None:
        self._data, self._u = data, u
        norms, t = lengths(u), wide(t)
        divisors = norms.where(norms > 0, 1) if unit else torch.ones_like(norms)
        scaled = like(wide(u) / divisors[:, None], u) if unit else u
        offset = offsets(u, t, data.centre) / divisors
        self.rows = torch.cat([scaled, like(offset, u)[:, None]], 1)
        """Each [u, t − u·centre], whose product with a centred point is u·x − t."""
        self.has_ties = np.zeros(len(u), dtype=bool)
        """Whether `values` has met a point on the hyperplane."""
        self._bands = like(_bands(data, norms, t, offset, divisors), u)
        self._t, self._divisors = torch.stack([t, divisors]).cpu().numpy()

    def values(self, tile: slice) -> Tensor:
        """Return u·x − t for each hyperplane and each point of a tile, with the exact sign."""
        z = product(self.rows, self._data.rows[tile].T)
        # Comparisons are negated so that NaN is in doubt too.
        sizes = z.abs()
        (near,) = (~(sizes.amin(1) > self._bands)).nonzero(as_tuple=True)
        if len(near) > 0:
            pairs = (~(sizes[near] > self._bands[near, None])).nonzero()
            for part in pairs.split(max(_RECHECKED_NUMBERS // self._data.dim, 1)):
                planes, points = near[part[:, 0]], part[:, 1]
                z[planes, points] = like(self._exact(planes, self._data.raw[tile][points]), z)
        return z

    def _exact(self, planes: Tensor, x: Tensor) -> Tensor:
        chosen = planes.cpu().numpy()
        dots = fused_dots(self._u[planes].cpu().numpy(), x.cpu().numpy())
        with np.errstate(all="ignore"):
            values = dots - self._t[chosen]
            self.has_ties[chosen[values == 0]] = True
            # No value may lose its sign by being too small for the working precision.
            sizes = np.maximum(np.abs(values) / self._divisors[chosen], torch.finfo(x.dtype).tiny)
            return torch.from_numpy(np.sign(values) * sizes)


def _bands(data: Centred, norms: Tensor, t: Tensor, offset: Tensor, divisors: Tensor) -> Tensor:
    """Bound how far the product can be from the definition, in whatever order it is summed."""
    limits, terms = torch.finfo(data.raw.dtype), data.dim + 8
    radius, slopes = wide(data.radius), norms / divisors
    size = slopes * radius + offset.abs()
    raw_size = norms * (lengths(data.centre) + radius) + t.abs()
    rounding = 1.01 * math.expm1(terms * limits.eps / 2) * size
    # The ones keep these products clear of subnormal numbers, which are slow.
    underflow = limits.tiny * (1 + slopes + radius) + _DOUBLE.tiny * (1 + 1 / divisors)
    bands = rounding + 2 * terms * (_DOUBLE.eps * raw_size / divisors + underflow)
    # Near overflow the product decides nothing.
    return bands.where((size < limits.max / 4) & (raw_size < _DOUBLE.max / 4), math.inf)
