"""Looks for directions in which few points lie beyond a given point, in whitened coordinates."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from beoskit._base.randomness import generator, unit_vectors
from beoskit._kernels import ops
from beoskit.geometry.halfspaces import HalfspaceSide, measure_planes

# The search runs in float32. A point this near the hyperplane is counted as beyond it.
_SLACK = 1e-5
_PAIRS_AT_ONCE = 1 << 21
_STARTS = 4
_WIDTHS = np.geomspace(0.4, 0.01, 30).tolist()
_JUMPS = np.geomspace(0.3, 0.003, 16).tolist()
# Tries at each jump. Few points have a rougher count, and make each try cheap.
_LEAST_TRIES, _MOST_TRIES, _TRIED_POINTS = 4, 24, 4000


class DepthSearch:
    """Searches whitened (n, d) data for the halfspace through a point that holds least."""

    def __init__(self, x: Tensor, directions: int, seed: int) -> None:
        self._x = x.float()
        self._packed = ops.pack(self._x)
        self._directions = directions
        self._seed = seed

    def run(self, points: Tensor, floors: Tensor, corners: Callable[[Tensor], Tensor]) -> Tensor:
        """Return a direction for each point. It is left alone once its count is at its floor.

        Given a mask of the points, `corners` returns exact directions for some, and 0 for the rest.
        """
        z = points.float()
        best = normalize(z)
        open_rows = self._count(best, z) > floors
        exact = torch.zeros_like(points)
        exact[open_rows] = corners(open_rows)
        open_rows &= ~exact.any(1)
        if not open_rows.any():
            return exact.where(exact.any(1, keepdim=True), best)
        z = z[open_rows]
        starts = torch.cat([best[open_rows, None], self._shared_starts(z)], 1)
        z = z[:, None].expand_as(starts).flatten(0, 1)
        u, counts = self._jump(*self._slide(starts.flatten(0, 1), z), z)
        chosen = counts.view(len(starts), -1).argmin(1)
        best[open_rows] = u.view_as(starts)[torch.arange(len(starts), device=u.device), chosen]
        return exact.where(exact.any(1, keepdim=True), best)

    def _beyond(self, u: Tensor, z: Tensor, shift: float, *, means: bool = False) -> HalfspaceSide:
        return measure_planes(self._packed, u, (u * z).sum(1) + shift, means=means).upper

    def _count(self, u: Tensor, z: Tensor) -> Tensor:
        return self._beyond(u, z, -_SLACK).count

    def _random(self, rng: np.random.Generator, count: int) -> Tensor:
        return self._x.new_tensor(unit_vectors(rng, count, self._x.shape[1]))

    def _shared_starts(self, z: Tensor) -> Tensor:
        """Return for each point the best of some directions that all points share."""
        rng, n = generator(self._seed, "depth"), len(self._x)
        size = max(_PAIRS_AT_ONCE // max(n, len(z)), 1)
        best = z.new_zeros((len(z), 0, z.shape[1]))
        least = z.new_zeros((len(z), 0), dtype=torch.int64)
        for first in range(0, self._directions, size):
            u = self._random(rng, min(size, self._directions - first))
            below = torch.searchsorted(_sorted_rows(u @ self._x.T), u @ z.T).T
            # The index breaks ties, so that a point's result does not depend on the tiles.
            index = torch.arange(first, first + len(u), device=u.device)
            keys = torch.minimum(below, n - below - 1) * self._directions + index
            keys, chosen = keys.topk(min(_STARTS - 1, len(u)), largest=False)
            signs = torch.where(2 * below.gather(1, chosen) < n, -1, 1)
            least = torch.cat([least, keys], 1)
            best = torch.cat([best, u[chosen] * signs[..., None]], 1)
            least, chosen = least.topk(min(_STARTS - 1, least.shape[1]), largest=False)
            best = best.take_along_dim(chosen[..., None], 1)
        return best

    def _slide(self, u: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """Descend the count, smoothed over a slab that narrows. Return the best that was seen.

        Its gradient is the sum of x − z over the slab, which is the difference of two sides.
        """
        best, least = u, self._count(u, z)
        velocity = torch.zeros_like(u)
        for width in _WIDTHS:
            inner, outer = (self._beyond(u, z, shift, means=True) for shift in (-width, width))
            slope = _offsets(inner, z) - _offsets(outer, z)
            velocity = 0.6 * velocity + normalize(slope - u * (slope * u).sum(1, keepdim=True))
            u = normalize(u - 0.5 * width * velocity)
            best, least = _better(best, least, u, self._count(u, z))
        return best, least

    def _jump(self, best: Tensor, least: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """Try ever smaller random moves, for the narrow minima that smoothing hides."""
        rng = generator(self._seed, "jumps")
        tries = min(max(_TRIED_POINTS // len(self._x), _LEAST_TRIES), _MOST_TRIES)
        for length in _JUMPS:
            for move in self._random(rng, tries):
                u = normalize(best + length * move)
                best, least = _better(best, least, u, self._count(u, z))
        return best, least


def _sorted_rows(rows: Tensor) -> Tensor:
    # NumPy's vectorised sort is many times faster than torch's on a CPU.
    return rows.sort().values if rows.is_cuda else torch.from_numpy(np.sort(rows.numpy()))


def _offsets(side: HalfspaceSide, z: Tensor) -> Tensor:
    assert side.mean is not None
    return (side.mean - z).nan_to_num_() * side.count[:, None]


def _better(best: Tensor, least: Tensor, u: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Prefer the newcomer on a tie, so that the search drifts across plateaus."""
    return torch.where((counts <= least)[:, None], u, best), torch.minimum(counts, least)
