"""The halfspace weight g, and the statistics behind it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, convert
from beoskit._base.checks import require_memory
from beoskit._base.devices import cast_like, to_float64
from beoskit._base.names import column_names, with_columns
from beoskit._base.waiting import is_capturing
from beoskit._kernels import ops
from beoskit._kernels.differentiable import never_compiled, wants_gradient
from beoskit._kernels.interface import Halfspaces, Points
from beoskit.geometry.hyperplanes import Hyperplanes
from beoskit.geometry.weight_slopes import change_along, weight_slopes

_MEANS_IN_TILE = 1 << 20


@dataclass(frozen=True)
class HalfspaceSide:
    """One open side of each hyperplane. Shapes are (Q,), or (Q, T) for a grid."""

    count: Tensor
    """The points strictly on this side, as int64."""
    margin: Tensor
    """E[(u·X − t)₊] for the unit u on the upper side, and E[(t − u·X)₊] on the lower."""
    g: Tensor
    """The one-sided weight g̃ = (count / n) · margin · sqrt(1 + ‖mean‖²); 0 for an empty side."""
    mean: Tensor | None
    """The mean of the points, with a last axis of d; NaN for an empty side. None unless asked."""


@dataclass(frozen=True)
class HalfspaceStats:
    """The result of `halfspace_stats`."""

    g: Tensor
    """The lesser of `upper.g` and `lower.g`."""
    upper: HalfspaceSide
    """The side where u·x > t."""
    lower: HalfspaceSide
    """The side where u·x < t."""


def halfspace_stats(
    x: ArrayLike, u: ArrayLike, t: ArrayLike, *, means: bool = False
) -> HalfspaceStats:
    """Measure both open sides of the hyperplanes u·x = t.

    A point on a hyperplane counts for neither side. No gradient flows.

    Parameters:
        x, u, t: The data and the hyperplanes, as for `halfspace_weight`.
        means: Whether to return each side's mean too, which takes 2d numbers for each hyperplane.

    >>> stats = halfspace_stats([[-1.0], [0.0], [1.0], [3.0]], [[1.0]], 0.0, means=True)
    >>> stats.upper.count.item(), stats.lower.count.item(), stats.upper.mean.item()
    (2, 1, 2.0)
    """
    return to_stats(_measure(x, u, t, sides=True, means=means))


@never_compiled
def halfspace_weight(
    x: ArrayLike, u: ArrayLike, t: ArrayLike, *, differentiable: bool = False
) -> Tensor:
    """Return the weight g(u, t) = min(g̃(u, t), g̃(−u, −t)) of each hyperplane u·x = t.

    For a unit u, g̃ = P(u·X > t) · E[(u·X − t)₊] · sqrt(1 + ‖E[X | u·X > t]‖²).

    Parameters:
        x: The (n, d) data.
        u: The (Q, d) directions, of any non-zero length. Values refer to (u/‖u‖, t/‖u‖).
        t: The thresholds: a number, (Q,), or a grid (Q, T) or (1, T), which costs far less than T
            calls.
        differentiable: Whether a gradient flows to `u` and `t`. It holds each point on its side, as
            autograd of the definition does, and so leaves out the mass that crosses.

    >>> halfspace_weight([[1.0, 0.0], [-1.0, 0.0]], [[0.6, 0.8]], 0.3)
    tensor([0.1061], dtype=torch.float64)
    >>> t = torch.tensor(0.3, requires_grad=True)
    >>> halfspace_weight([[1.0, 0.0], [-1.0, 0.0]], [[0.6, 0.8]], t, differentiable=True).backward()
    >>> t.grad
    tensor(-0.3536)
    """
    if differentiable and wants_gradient(x=x):
        return _differentiable_weight(x, u, t)
    return _measure(x, u, t, sides=False, means=False).g


def to_stats(found: Halfspaces) -> HalfspaceStats:
    """Split the kernels' results by side."""
    counts, margins, side_g, means = found.counts, found.margins, found.side_g, found.means
    assert counts is not None
    assert margins is not None
    assert side_g is not None
    upper, lower = (
        HalfspaceSide(
            counts[..., s],
            margins[..., s],
            side_g[..., s],
            None if means is None else means[..., s, :],
        )
        for s in range(2)
    )
    return HalfspaceStats(found.g, upper, lower)


def _measure(x: ArrayLike, u: ArrayLike, t: ArrayLike, *, sides: bool, means: bool) -> Halfspaces:
    u, x = with_columns("u", u, column_names(x)), as_matrix("x", x)
    planes = Hyperplanes(u, t, x.shape[1])
    points = _packed(x, planes, 1 + 8 * sides + 2 * x.shape[1] * means)
    found = ops.empty_halfspaces(points.x, planes.grid_shape, sides=sides, means=means)
    for rows, directions, thresholds in planes.tiles(points.x.dtype, points.x.device):
        measure_into(found[rows], points, directions, thresholds, ascending=ascends(thresholds))
    return found if len(planes.shape) == 2 else found[:, 0]


def _differentiable_weight(x: ArrayLike, u: ArrayLike, t: ArrayLike) -> Tensor:
    u, x = with_columns("u", u, column_names(x)), as_matrix("x", x)
    n, dim = x.shape
    planes = Hyperplanes(u, t, dim)
    points = _packed(x, planes, 3 * (dim + 2))
    g = points.x.new_empty(planes.grid_shape)
    slopes = g.new_empty((*g.shape, dim + 1))
    size = max(_MEANS_IN_TILE // max(2 * dim * g.shape[1], 1), 1)
    for rows, directions, thresholds in planes.tiles(g.dtype, g.device, size):
        shape = (len(directions), g.shape[1])
        found = ops.empty_halfspaces(points.x, shape, sides=True, means=True)
        measure_into(found, points, directions, thresholds, ascending=ascends(thresholds))
        g[rows], slopes[rows] = found.g, weight_slopes(found, n)

    u, t = planes.with_gradients(g.dtype, g.device)
    scales = u.detach().abs().amax(2)  # so that no square overflows
    lengths: Tensor = torch.linalg.vector_norm(u / scales[..., None], dim=2)
    changes = change_along(slopes, u, t) / scales / lengths
    return torch.addcmul(changes, g, lengths.detach() / lengths).view(planes.shape)


def _packed(x: Tensor, planes: Hyperplanes, numbers_in_result: int) -> Points:
    """Pack the data where the work will be done, if there is room for the results."""
    dtype, device = planes.placement(x)
    count = math.prod(planes.shape)
    require_memory(
        count * numbers_in_result * dtype.itemsize,
        f"Keeping {count:,} results",
        "Give u in several parts.",
        device,
    )
    return ops.pack(convert("x", x, dtype, device))


def ascends(grid: Tensor) -> bool:
    """Say whether each row of thresholds is known to ascend strictly."""
    if grid.shape[1] < 2:
        return True
    return not is_capturing(grid.device) and bool((grid[:, 1:] > grid[:, :-1]).all())


def measure_into(
    out: Halfspaces, points: Points, u: Tensor, grid: Tensor, *, ascending: bool
) -> None:
    """Measure (Q, T) float64 thresholds. Unless `ascending`, they may be in any order, or tie."""
    if ascending:
        ops.halfspaces(points, u, grid, out)
        return
    in_order = grid.sort(dim=1).values
    ops.halfspaces(points, u, in_order, out)
    rows = torch.arange(len(u), device=u.device)[:, None]
    first_copies = torch.searchsorted(in_order, grid).to(u.device)
    for part in out.parts():
        part.copy_(part[rows, first_copies])


def measure_planes(points: Points, u: Tensor, t: Tensor, *, means: bool = False) -> HalfspaceStats:
    """Measure (Q,) hyperplanes that need no checks. Where u = 0 the margin is not normalised."""
    return to_stats(_measure_unchecked(points, u, t, means=means))


def scaled_weights(points: Points, u: Tensor, t: Tensor) -> Tensor:
    """Return ‖u‖ g in float64, with its gradient, for (Q,) hyperplanes that need no checks."""
    directions = cast_like(u.detach(), points.x).contiguous()
    found = _measure_unchecked(points, directions, t.detach(), means=True)
    lengths: Tensor = torch.linalg.vector_norm(to_float64(directions), dim=1)
    return lengths * to_float64(found.g) + to_float64(
        change_along(weight_slopes(found, len(points.x)), u, t)
    )


def _measure_unchecked(points: Points, u: Tensor, t: Tensor, *, means: bool) -> Halfspaces:
    found = ops.empty_halfspaces(points.x, (len(u), 1), sides=True, means=means)
    ops.halfspaces(points, u, to_float64(t).contiguous()[:, None], found)
    return found[:, 0]
