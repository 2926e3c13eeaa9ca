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
from beoskit._kernels.plain.tiles import RECHECKED_NUMBERS, cached_parts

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
        # An all-zero neuron ties with every point, as the product shows without any help.
        is_zero = (norms == 0) & (t == 0)
        self._bands = like(_bands(data, norms, offset, divisors).masked_fill_(is_zero, -1), u)
        self.has_ties = is_zero.cpu().numpy()
        """Whether a point has been found on the hyperplane."""
        self._t, self._divisors = torch.stack([t, divisors]).cpu().numpy()

    def values(self, tile: slice) -> Tensor:
        """Return u·x − t for each hyperplane and each point of a tile, with the exact sign.

        The next call on the same data overwrites the result.
        """
        z = product(self.rows, self._data.rows[tile].T, self._data.room(len(self.rows), tile))
        least = torch.cat([rows.abs().amin(1) for rows in cached_parts(z)])
        # Comparisons are negated so that NaN is in doubt too.
        (near,) = (~(least > self._bands)).nonzero(as_tuple=True)
        if len(near) > 0:
            pairs = (~(z.index_select(0, near).abs_() > self._bands[near, None])).nonzero()
            for part in pairs.split(max(RECHECKED_NUMBERS // self._data.dim, 1)):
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


def _bands(data: Centred, norms: Tensor, offset: Tensor, divisors: Tensor) -> Tensor:
    """Bound how far the product can be from the definition, in whatever order it is summed."""
    limits, terms = torch.finfo(data.raw.dtype), data.dim + 8
    radius, centre_norm = data.extent
    # Bounds on the sum of the terms' sizes: the product's, and the definition's on the same scale.
    slopes = norms / divisors
    size = offset.abs().add_(slopes, alpha=radius)
    raw_size = size.add(slopes, alpha=2 * centre_norm)
    rounding = 1.01 * math.expm1(terms * limits.eps / 2) * size + 2 * terms * _DOUBLE.eps * raw_size
    # The ones keep these products clear of subnormal numbers, which are slow.
    underflow = limits.tiny * (slopes + (1 + radius)) + _DOUBLE.tiny * (1 + 1 / divisors)
    # Near overflow the product decides nothing.
    in_range = (size < limits.max / 4) & (raw_size * divisors < _DOUBLE.max / 4)
    return rounding.add_(underflow, alpha=2 * terms).where(in_range, math.inf)
