"""Which side of a hyperplane a point is on, as in csrc/common/sides.h.

A matrix product on centred data decides all but the pairs inside its error band. Those few go to
the host for the definition. Where ties would make them many, the raw product is often exact.
"""

import math

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.plain.arithmetic import lengths, offsets, product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.fused import fused_dots
from beoskit._kernels.plain.tiles import RECHECKED_NUMBERS, cached_parts

# Float32 holds whole numbers up to this.
_EXACT = 1 << 24
_DOUBLE = torch.finfo(torch.float64)


class ExactSides:
    """The hyperplanes u·x = t. With `unit`, values refer to u/|u|, or to u where it is zero."""

    def __init__(self, data: Centred, u: Tensor, t: Tensor, *, unit: bool = False) -> None:
        self._data, self._u = data, u
        norms, t = lengths(u), to_float64(t)
        divisors = norms.where(norms > 0, 1) if unit else torch.ones_like(norms)
        scaled = cast_like(to_float64(u) / divisors[:, None], u) if unit else u
        offset = offsets(u, t, data.centre) / divisors
        self.rows = torch.cat([scaled, cast_like(offset, u)[:, None]], 1)
        """Each [u, t − u·centre], whose product with a centred point is u·x − t."""
        sizes = u.abs()
        found = [
            norms,
            t,
            offset,
            divisors,
            to_float64(sizes.sum(1)),
            to_float64(sizes.frac().amax(1)),
            to_float64(sizes.amin(1)),
        ]
        norms, self._t, offset, self._divisors, lengths_1, fractions, least = _on_host(
            torch.stack(found)
        )
        is_exact = (fractions == 0) & (norms > 0)
        if is_exact.any():
            is_exact &= _sums_exactly(data, lengths_1, self._t)
        self._exact, self._is_sparse = np.flatnonzero(is_exact), (least == 0) & (self._t == 0)
        # An all-zero neuron ties with every point, as the product shows without any help.
        self.has_ties = is_exact | ((norms == 0) & (self._t == 0))
        """Whether a point may be on the hyperplane."""
        bands = np.where(self.has_ties, -1, _bands(data, norms, offset, self._divisors))
        self._bands = cast_like(torch.from_numpy(1.001 * bands), u)

    def values(self, tile: slice) -> Tensor:
        """Return u·x − t for each hyperplane and each point of a tile, with the exact sign.

        The next call on the same data overwrites the result.
        """
        x, z = self._data.raw[tile], self._data.room(len(self._t), tile)
        if len(self._exact) < len(z):
            product(self.rows, self._data.rows[tile].T, z)
        if len(exact := self._exact) > 0:
            t, divisors = (
                cast_like(torch.from_numpy(each[exact, None]), z)
                for each in (self._t, self._divisors)
            )
            if len(exact) == len(z):
                return product(self._u, x.T, z).sub_(t).div_(divisors)
            rows = _indices(exact, z)
            z[rows] = product(self._u[rows], x.T).sub_(t).div_(divisors)
        least = torch.cat([rows.abs().amin(1) for rows in cached_parts(z)])
        # Comparisons are negated so that NaN is in doubt too.
        if len(near := np.flatnonzero(_on_host(~(least > self._bands)))) > 0:
            self._settle(z, near, x)
        return z

    def _settle(self, z: Tensor, near: np.ndarray, x: Tensor) -> None:
        """Recompute exactly the values that are too near zero for these hyperplanes."""
        rows = _indices(near, z)
        in_doubt = ~(z[rows].abs_() > self._bands[rows, None])
        if (is_sparse := self._is_sparse[near]).any():
            # At a threshold of 0, a point ties with a normal if they have no feature in common.
            overlaps = product(cast_like(self._u[rows] != 0, z), cast_like(x != 0, z).T)
            ties = (overlaps == 0) & torch.from_numpy(is_sparse[:, None]).to(z.device)
            z[rows], in_doubt = z[rows].masked_fill_(ties, 0), in_doubt & ~ties
            self.has_ties[near[is_sparse]] = True
        for pairs in in_doubt.nonzero().split(max(RECHECKED_NUMBERS // self._data.dim, 1)):
            self._recheck(z, rows[pairs[:, 0]], pairs[:, 1], x)

    def _recheck(self, z: Tensor, rows: Tensor, columns: Tensor, x: Tensor) -> None:
        """Find the definition's values for these pairs, with one trip to the host and back."""
        numbers = cast_like(torch.stack([rows // _EXACT, rows % _EXACT], 1), z)
        sent = _on_host(torch.cat([self._u[rows], x[columns], numbers], 1))
        planes = sent[:, -2:].astype(int) @ [_EXACT, 1]
        with np.errstate(all="ignore"):
            values = fused_dots(*np.split(sent[:, :-2], 2, 1)) - self._t[planes]
            # No value may lose its sign by being too small for the working precision.
            sizes = np.maximum(np.abs(values) / self._divisors[planes], torch.finfo(z.dtype).tiny)
            z[rows, columns] = cast_like(torch.from_numpy(np.sign(values) * sizes), z)
        self.has_ties[planes[values == 0]] = True


@np.errstate(all="ignore")
def _sums_exactly(data: Centred, lengths: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Say for which whole-number normals, of these 1-norms, u·x − t in the dtype has the true sign.

    That holds along an axis, and on data of small whole numbers, unless a number nears underflow.
    """
    limits, (least, greatest) = torch.finfo(data.raw.dtype), data.grain
    finest = limits.tiny / limits.eps**2
    fits = t.astype(np.float32 if limits.bits == 32 else np.float64) == t
    fits &= (t == 0) | ((np.abs(t) > finest) & (np.abs(t) < limits.max / 4))
    is_tame = least > finest and sum(data.extent) < limits.max / 4
    exact: np.ndarray = fits & is_tame & ((lengths == 1) | (lengths * greatest < 1 / limits.eps))
    return exact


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
