"""Hyperplanes for neurons: a first few for each row, and a search for those worth adding."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from beoskit._kernels import ops
from beoskit.geometry.hull import hull_distance
from beoskit.geometry.whitening import principal_axes
from beoskit.worst_case.fit import ConvexFit

# A kink lies this share of the way from one row to the next.
_JUST_ABOVE = 0.02
# Rows whose projections differ by fewer roundings than this are never parted.
_ROUNDINGS = 16
# A candidate is its parent, moved at two of the rows nearest to its kink and at one random row.
_NEAR_ROWS, _NEAR_MOVES = 16, 2
_LOG_MOVE_SIZES = (-3, 1)
_NUMBERS_AT_ONCE = 1 << 22


class PlaneSearch:
    """Proposes hyperplanes [u, t] with unit u, whose sides survive rounding to `dtype`."""

    def __init__(self, x: Tensor, dtype: torch.dtype) -> None:
        self._x, self._mean = x, x.mean(0)
        self._rounding = _ROUNDINGS * torch.finfo(dtype).eps * x.abs().amax(0)
        variances, axes = principal_axes(x - self._mean)
        # The search works in whitened coordinates, where x = mean + white @ colour.
        self._whiten, self._colour = axes * variances.rsqrt(), (axes * variances.sqrt()).T
        white = (x - self._mean) @ self._whiten
        self._points = ops.pack(white.float())

        distinct = x.unique(dim=0)
        hull = hull_distance(distinct, tol=0.1)
        self.all_rows_are_corners = len(distinct) == len(x) and bool(hull.value.all())
        normals = torch.cat([hull.direction, x - self._mean, white @ self._whiten.T])
        self.first = self._below(normals, torch.cat([distinct, x, x]))
        """The first hyperplanes: one for each corner, and two across each row's direction."""

    def search(self, fit: ConvexFit, count: int, kept: int, rng: np.random.Generator) -> Tensor:
        """Try `count` hyperplanes near the fit's own, and return the `kept` most promising."""
        u, t = fit.planes[:, :-1], fit.planes[:, -1]
        parents = torch.cat([u @ self._colour.T, (t - u @ self._mean)[:, None]], 1)
        parents = (parents / parents[:, :-1].norm(dim=1, keepdim=True)).float()
        rows = pad(self._points.x, (0, 1), value=-1)
        near = (parents @ rows.T).abs_().topk(min(_NEAR_ROWS, len(rows)), largest=False).indices
        moves = rows / rows.square().sum(1, keepdim=True)  # each shifts its row's height by 1

        best, best_worth = parents.clone(), parents.new_zeros(len(parents))
        size = max(_NUMBERS_AT_ONCE // (len(rows) // 32 + rows.shape[1]), 1)
        for first in range(0, count, size):
            parent = torch.from_numpy(rng.integers(len(parents), size=min(size, count - first)))
            tried = parents[parent] + _random_moves(moves, near[parent], rng)
            worth = self._worth(fit, tried)
            best_worth.scatter_reduce_(0, parent, worth, "amax")
            wins = worth == best_worth[parent]
            best.numpy()[parent[wins].numpy()] = tried[wins].numpy()
        found = best[best_worth.topk(min(kept, len(best))).indices].double()
        u = found[:, :-1] @ self._whiten.T
        return self._clear_of_rows(torch.cat([u, (found[:, -1] + u @ self._mean)[:, None]], 1))

    def _worth(self, fit: ConvexFit, tried: Tensor) -> Tensor:
        """Estimate |φ·r| over the price, with the dual taken for one vector and a diagonal."""
        theta = torch.cat([tried[:, :-1].flatten(), tried[:, -1], tried.new_zeros(len(tried) + 1)])
        mask = ops.project(self._points, theta)[1]
        vector = fit.dual.sum(1) / fit.dual.sum().sqrt()
        diagonal = (fit.dual.diagonal() - vector.square()).clamp(min=0) + 1e-9
        gain, along, spread = (
            ops.mask_product(self._points, mask, weights).float()
            for weights in (fit.residuals.float(), vector, diagonal)
        )
        raw = along[:, :-1] @ self._colour.float() - along[:, -1:] * self._mean.float()
        mass, typical = -spread[:, -1], 1 + self._x.square().sum(1).mean().item()
        inner = raw.square().sum(1) + along[:, -1].square() + mass * typical
        outer = (along * tried).sum(1).square() + (spread * tried).sum(1).square() / mass
        return ((gain * tried).sum(1).abs() / (inner * outer).sqrt()).nan_to_num_(0, 0, 0)

    def _below(self, normals: Tensor, rows: Tensor) -> Tensor:
        """Return hyperplanes with these normals, just above the next row below each of `rows`."""
        u = normalize(normals, eps=torch.finfo(normals.dtype).tiny)
        heights, own, rounding = u @ self._x.T, (u * rows).sum(1), u.abs() @ self._rounding
        lower = heights.where(heights < (own - 4 * rounding)[:, None], -torch.inf).amax(1)
        t = lower + torch.maximum(_JUST_ABOVE * (own - lower), rounding)
        return self._clear_of_rows(torch.cat([u, t[:, None]], 1)[lower.isfinite()])

    def _clear_of_rows(self, planes: Tensor) -> Tensor:
        """Keep the hyperplanes that have a row above them, and no row within rounding."""
        planes = planes / planes[:, :-1].norm(dim=1, keepdim=True)
        z = planes[:, :-1] @ self._x.T - planes[:, -1:]
        is_clear = z.abs().amin(1) > planes[:, :-1].abs() @ self._rounding / 2
        return planes[is_clear & (z > 0).any(1)]


def _random_moves(moves: Tensor, near: Tensor, rng: np.random.Generator) -> Tensor:
    count = len(near)
    picks = torch.from_numpy(rng.integers(near.shape[1], size=(count, _NEAR_MOVES)))
    anywhere = torch.from_numpy(rng.integers(len(moves), size=(count, 1)))
    rows = torch.cat([near.gather(1, picks), anywhere], 1)
    sizes = np.exp(rng.uniform(*_LOG_MOVE_SIZES, (count, 1))) * rng.standard_normal(rows.shape)
    return (moves[rows] * torch.from_numpy(sizes).float()[..., None]).sum(1)
