"""Closes in on the distance from rows to the hull of the others, from both sides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from beoskit.geometry.hull_faces import careful_face, quick_weights

_EPS = torch.finfo(torch.float64).eps
# The squares of shorter lengths underflow, so no length is taken to be known better than this.
_SHORTEST = 1e-145
# Bounds that differ by this many times their allowance for rounding cannot be brought closer.
_NOISE = 32
_NEWCOMERS = 16
_NUMBERS_AT_ONCE = 1 << 18
# Rounds in a row in which an upper bound may fail to fall. Where columns differ greatly in size, a
# round that is needed may move it by less than its rounding.
_QUICK_PATIENCE, _CAREFUL_PATIENCE = 0, 20
_ROWS_FOR_CENTRE = 100
# The Gram matrix is kept only for so many rows, and if it is at most so many times the data's size.
_MOST_GRAM_ROWS, _MOST_GRAM_SIZE = 6000, 8

_Solver: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor | None]]
"""From rows and their working sets to weights, and any directions that beat the residuals."""


@dataclass
class Bounds:
    """The best bounds and separating directions found so far for some rows."""

    lower: Tensor
    upper: Tensor
    direction: Tensor
    nearest: Tensor
    is_settled: Tensor


class HullSearch:
    """Solves each row's problem on a working set, then adds the rows that most belie the answer.

    Weights on the set give a point of the hull, and so an upper bound. The direction from that
    point to the row, tried on all the data, gives a lower one. `count` rows will be asked for.
    """

    def __init__(self, x: Tensor, tol: float, count: int) -> None:
        # Powers of two round nothing. Unlike the mean, the median ignores an outlier.
        first = _power_of_two(x)
        self._x = x / first
        self._x -= self._x[:: len(x) // _ROWS_FOR_CENTRE + 1].median(0).values
        second = _power_of_two(self._x)
        self._x /= second
        self._units, self._tol = (second, first), tol
        self._squares = torch.linalg.vector_norm(self._x, dim=1).square()
        # The most that centring a row, and its product with a rounded unit vector, can be off.
        self._doubts = (x.shape[1] + 4) * _EPS * self._squares.sqrt() + _SHORTEST
        pays = len(x) <= min(_MOST_GRAM_ROWS, _MOST_GRAM_SIZE * min(x.shape[1], 2 * count))
        self._gram = self._x @ self._x.T if pays else None

    def run(self, rows: Tensor) -> Bounds:
        """Bound the distance of each of these rows, in the units of the data."""
        points = self._x[rows]
        products = points @ self._x.T if self._gram is None else self._gram[rows]
        apart = products.mul_(-2).add_(self._squares).scatter_(1, rows[:, None], torch.inf)
        sets = _least(apart, _NEWCOMERS)
        closest = sets.gather(1, apart.gather(1, sets).argmin(1, keepdim=True))[:, 0]
        nearest = torch.linalg.vector_norm(points - self._x[closest], dim=1)
        zeros = torch.zeros_like(nearest)
        best = Bounds(zeros, zeros + torch.inf, torch.zeros_like(points), nearest, zeros.bool())
        self._improve(best, rows, sets, self._solve_quickly, _QUICK_PATIENCE)
        self._improve(best, rows, sets, self._solve_carefully, _CAREFUL_PATIENCE)
        for lengths in (best.lower, best.upper, best.nearest):
            lengths.mul_(self._units[0]).mul_(self._units[1])
        return best

    def _improve(
        self, best: Bounds, rows: Tensor, sets: Tensor, solve: _Solver, patience: int
    ) -> None:
        """Go round until each row is settled, or its upper bound has stopped falling."""
        pending = (~best.is_settled).nonzero()[:, 0]
        sets, idle = sets[pending], torch.zeros_like(pending)
        least = self._x.new_full(pending.shape, torch.inf)
        while len(pending) > 0:
            weights, direction = solve(rows[pending], sets)
            sizes = (weights > 0).sum(1)
            weights, order = weights.topk(max(int(sizes.max()), 1))
            faces = sets.gather(1, order)
            residual, doubt = self._residual(rows[pending], faces, weights)
            upper = torch.linalg.vector_norm(residual, dim=1) + doubt
            direction = normalize(residual if direction is None else direction, eps=_SHORTEST)
            margins = self._margins(rows[pending], direction)
            settled = self._record(best, pending, margins.amin(1), upper, direction, doubt)

            idle = (idle + 1).masked_fill(upper < least, 0)
            # No face has more than d + 1 corners: the quick solver has lost its way in such a row.
            going = ~settled & (idle <= patience) & (sizes <= self._x.shape[1] + 1)
            margins.scatter_(1, faces, margins.gather(1, faces).where(weights == 0, -torch.inf))
            wanted = faces.shape[1] + max(_NEWCOMERS, faces.shape[1] // 2)
            pending, idle, sets = pending[going], idle[going], _least(margins[going], wanted)
            least = least.fmin(upper)[going]

    def _residual(self, rows: Tensor, faces: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row less the weighted mean of its face, and a bound on that's rounding."""
        weights = weights / weights.sum(1, keepdim=True)
        means = embedding_bag(faces, self._x, per_sample_weights=weights, mode="sum")
        doubt = self._doubts[rows] + (weights * self._doubts[faces]).sum(1)
        return self._x[rows].sub_(means), doubt * (1 + faces.shape[1] / self._x.shape[1])

    def _margins(self, rows: Tensor, direction: Tensor) -> Tensor:
        """Return u·(x_i − x_j) for every j but i, less all that rounding could have added."""
        own = torch.linalg.vecdot(direction, self._x[rows]) - self._doubts[rows]
        margins: Tensor = (own[:, None] - self._doubts).addmm_(direction, self._x.T, alpha=-1)
        return margins.scatter_(1, rows[:, None], torch.inf)

    def _record(
        self, best: Bounds, at: Tensor, lower: Tensor, upper: Tensor, u: Tensor, doubt: Tensor
    ) -> Tensor:
        """Keep the bounds that are better, which a NaN never is. Say which rows are now settled."""
        better = lower > best.lower[at]
        best.lower[at[better]], best.direction[at[better]] = lower[better], u[better]
        best.upper[at] = best.upper[at].fmin(upper)
        best.is_settled[at] = best.lower[at] >= (1 - self._tol) * upper - _NOISE * doubt
        return best.is_settled[at]

    def _solve_quickly(self, rows: Tensor, sets: Tensor) -> tuple[Tensor, None]:
        groups = torch.cat([rows[:, None], sets], 1)
        numbers = groups.shape[1] * (groups.shape[1] + self._x.shape[1] * (self._gram is None))
        parts = groups.split(max(_NUMBERS_AT_ONCE // numbers, 8))
        return torch.cat([quick_weights(self._products(part)) for part in parts]), None

    def _products(self, groups: Tensor) -> Tensor:
        if self._gram is not None:
            return self._gram.take(len(self._x) * groups[:, :, None] + groups[:, None])
        points = self._x[groups]
        return points @ points.mT

    def _solve_carefully(self, rows: Tensor, sets: Tensor) -> tuple[Tensor, Tensor]:
        x, doubts = self._x.numpy(), self._doubts.numpy()
        found = [
            careful_face(x[others] - x[row], 2 * doubts[others])
            for row, others in zip(rows.tolist(), sets.numpy(), strict=True)
        ]
        weights, directions = map(np.stack, zip(*found, strict=True))
        return torch.from_numpy(weights), torch.from_numpy(directions)


def _least(values: Tensor, count: int) -> Tensor:
    """Return where each row's least values are, but never its greatest. Torch is slower at this."""
    count = min(count, values.shape[1] - 1)
    return torch.from_numpy(np.argpartition(values.numpy(), count - 1)[:, :count].copy())


def _power_of_two(x: Tensor) -> float:
    """Return a power of two that is within a factor of two of the largest entry."""
    least, greatest = x.aminmax()
    return float(np.ldexp(0.5, np.frexp(max(-float(least), float(greatest)))[1]))
