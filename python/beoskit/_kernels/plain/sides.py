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
from beoskit._kernels.plain.tiles import RECHECKED_NUMBERS, cached_parts, runs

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
        norms, self._t, offset, self._divisors = _on_host(torch.stack([norms, t, offset, divisors]))
        self.has_ties = (norms == 0) & (self._t == 0)
        """Whether a point has been found on the hyperplane."""
        # An all-zero neuron ties with every point, as the product shows without any help.
        self._bands = np.where(self.has_ties, -1, _bands(data, norms, offset, self._divisors))

    def values(self, tile: slice) -> Tensor:
        """Return u·x − t for each hyperplane and each point of a tile, with the exact sign.

        The next call on the same data overwrites the result.
        """
        z = product(self.rows, self._data.rows[tile].T, self._data.room(len(self._t), tile))
        least = torch.cat([rows.abs().amin(1) for rows in cached_parts(z)])
        # Comparisons are negated so that NaN is in doubt too.
        near = np.flatnonzero(~(_on_host(least) > self._bands))
        if len(near) > 0:
            sizes = np.abs(_on_host(z.index_select(0, _indices(near, z))))
            pairs = np.flatnonzero(~(sizes > self._bands[near, None]))
            for run in runs(len(pairs), max(RECHECKED_NUMBERS // self._data.dim, 1)):
                rows, points = np.divmod(pairs[run], z.shape[1])
                self._recheck(z, near[rows], points, self._data.raw[tile])
        return z

    def _recheck(self, z: Tensor, planes: np.ndarray, points: np.ndarray, x: Tensor) -> None:
        rows, columns = _indices(planes, z), _indices(points, z)
        factors = _on_host(self._u.index_select(0, rows)), _on_host(x.index_select(0, columns))
        with np.errstate(all="ignore"):
            values = fused_dots(*factors) - self._t[planes]
            # No value may lose its sign by being too small for the working precision.
            sizes = np.maximum(np.abs(values) / self._divisors[planes], torch.finfo(z.dtype).tiny)
            z[rows, columns] = like(torch.from_numpy(np.sign(values) * sizes), z)
        self.has_ties[planes[values == 0]] = True


@np.errstate(all="ignore")
def _bands(
    data: Centred, norms: np.ndarray, offset: np.ndarray, divisors: np.ndarray
) -> np.ndarray:
    """Bound how far the product can be from the definition, in whatever order it is summed."""
    limits, terms = torch.finfo(data.raw.dtype), data.dim + 8
    radius, centre_norm = data.extent
    # Bounds on the sum of the terms' sizes: the product's, and the definition's on the same scale.
    slopes = norms / divisors
    size = slopes * radius + np.abs(offset)
    raw_size = size + 2 * slopes * centre_norm
    rounding = 1.01 * math.expm1(terms * limits.eps / 2) * size + 2 * terms * _DOUBLE.eps * raw_size
    # The ones keep these products clear of subnormal numbers, which are slow.
    underflow = limits.tiny * (1 + slopes + radius) + _DOUBLE.tiny * (1 + 1 / divisors)
    # Near overflow the product decides nothing.
    in_range = (size < limits.max / 4) & (raw_size * divisors < _DOUBLE.max / 4)
    return np.where(in_range, rounding + 2 * terms * underflow, math.inf)


def _on_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def _indices(array: np.ndarray, into: Tensor) -> Tensor:
    return torch.from_numpy(array).to(into.device)
