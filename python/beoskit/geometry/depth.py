"""Tukey's halfspace depth."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, convert, working_device, working_dtype
from beoskit._base.checks import repeat_count
from beoskit._base.devices import move_to, without_autocast
from beoskit._base.names import column_names, with_columns
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed, seed_number
from beoskit._base.threads import cached_property
from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.geometry.depth_search import DepthSearch
from beoskit.geometry.exact_depth import depth_in_plane, depth_on_line
from beoskit.geometry.halfspaces import measure_planes
from beoskit.geometry.hull import hull_distance
from beoskit.geometry.span import RowSpan
from beoskit.geometry.whitening import Whitening

_NUMBERS_AT_ONCE = 1 << 18
_LEAST_POINTS_AT_ONCE = 64
_FURTHEST_WHITENED = 1e15
# A point has left the data's span only if it is this much further off than rounding puts any row.
_ROUNDING_MARGIN = 4
# Any direction that parts a corner from the hull will do.
_HULL_TOLERANCE = 0.9


@dataclass(frozen=True)
class Depth:
    """The result of `halfspace_depth`."""

    value: Tensor
    """(m,), the share of the data with direction·x ≥ direction·z."""
    direction: Tensor
    """(m, d), unit witnesses. They are float64 always, since rounding one could spoil it."""
    exact: bool
    """If not, each value is an upper bound."""


def halfspace_depth(
    points: ArrayLike,
    x: ArrayLike,
    *,
    directions: int = 1000,
    progress: bool | str = False,
    seed: Seed = 0,
) -> Depth:
    """Find for each point the least share of the data in a closed halfspace that holds it.

    It is exact in one and two dimensions. Above that it is an upper bound, from a local search. A
    row of `x` that is a corner of its hull gets the least depth there is, with the direction that
    parts it from the hull. The units of the columns do not matter.

    Parameters:
        points: The (m, d) points to measure.
        x: The (n, d) data.
        directions: How many random directions to try before the local search.
        progress: Whether to show a bar, or its title.
        seed: Decides the directions.

    >>> x = [[0, 0], [0, 0], [0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]
    >>> (7 * halfspace_depth([[0, 0], [1, 0], [2, 2]], x).value).tolist()
    [5.0, 1.0, 0.0]
    """
    points, x = with_columns("points", points, column_names(x)), as_matrix("x", x)
    points = as_matrix("points", points, x.shape[1])
    directions, seed = repeat_count("directions", directions), seed_number(seed)
    dtype, device = working_dtype(x, points), working_device(x, points)
    x = convert("x", x, torch.float64, device)
    points = convert("points", points, torch.float64, device)

    exact = {1: depth_on_line, 2: depth_in_plane}.get(x.shape[1])
    measure = _Bound(x, directions, seed) if exact is None else lambda part: exact(part, x)
    found = []
    with progress_bar(progress, len(points), "point") as bar, without_autocast(x.device):
        for part in points.split(max(_NUMBERS_AT_ONCE // (x.shape[1] + 32), _LEAST_POINTS_AT_ONCE)):
            found.append(measure(part))
            bar.update(len(part))
    counts, witnesses = map(torch.cat, zip(*found, strict=True))
    return Depth(
        move_to(counts.double() / len(x), dtype, device), _unit(witnesses), exact is not None
    )


class _Bound:
    """Bounds depths from above: it searches in whitened coordinates, and counts in raw ones."""

    def __init__(self, x: Tensor, directions: int, seed: int) -> None:
        self._points = ops.pack(x)
        self._whitening = Whitening(x)
        self._rounding = self._whitening.off_the_span(x).abs().amax()
        whitened = self._whitening.points(x)
        self._span = RowSpan(whitened)
        self._whitened = self._span.points(whitened)
        self._search = DepthSearch(self._whitened, directions, seed)

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        whitened = self._whitening.points(points).clamp(-_FURTHEST_WHITENED, _FURTHEST_WHITENED)
        copies, places = _copies(points, self._points.x)
        found = self._search.run(
            self._span.points(whitened), copies, partial(self._corners, places)
        )
        within = _unit(self._whitening.raw_directions(self._span.restore(found)))
        away = self._whitening.off_the_span(points)
        leaves = away.abs().amax(1, keepdim=True) > _ROUNDING_MARGIN * self._rounding
        outside = _unit(away / self._whitening.scale).where(leaves, within)
        counts = [_closed_count(self._points, u, points) for u in (within, outside)]
        return torch.minimum(*counts), torch.where(
            (counts[1] < counts[0])[:, None], outside, within
        )

    def _corners(self, places: Tensor, chosen: Tensor) -> Tensor:
        """Return the hull's direction for each chosen point that is a corner of it, and else 0."""
        rows = places[chosen]
        directions = self._whitened.new_zeros((len(rows), self._whitened.shape[1]))
        if (rows >= 0).any():
            distinct, numbers = self._distinct
            found = hull_distance(distinct, rows=numbers[rows[rows >= 0]], tol=_HULL_TOLERANCE)
            directions[rows >= 0] = found.direction
        return directions

    @cached_property
    def _distinct(self) -> tuple[Tensor, Tensor]:
        """The whitened rows without their copies, and the place of each row among those."""
        numbers = self._points.x.unique(dim=0, return_inverse=True)[1]
        return self._whitened[_first_places(numbers, int(numbers.max()) + 1)], numbers


def _copies(points: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Count the rows of x that equal each point, and return the first of them too, or −1.

    No halfspace can leave those out.
    """
    groups = torch.cat([points, x]).unique(dim=0, return_inverse=True)[1]
    own, of_rows = groups[: len(points)], groups[len(points) :]
    return of_rows.bincount(minlength=len(groups))[own], _first_places(of_rows, len(groups))[own]


def _first_places(numbers: Tensor, count: int) -> Tensor:
    places = torch.arange(len(numbers), device=numbers.device)
    return places.new_full([count], -1).scatter_reduce_(
        0, numbers, places, "amin", include_self=False
    )


def _closed_count(data: Points, u: Tensor, z: Tensor) -> Tensor:
    """Count u·x ≥ u·z, and whatever rounding leaves in doubt, so as never to fall short."""
    sizes = (u.abs() * torch.maximum(z.abs(), data.x.abs().amax(0))).sum(1)
    doubt = (u.shape[1] + 2) * torch.finfo(u.dtype).eps * sizes
    return len(data.x) - measure_planes(data, u, (u * z).sum(1) - doubt).lower.count


def _unit(u: Tensor) -> Tensor:
    """Normalise rows of any size. A zero row becomes the diagonal."""
    largest = u.abs().amax(1, keepdim=True)
    return torch.nn.functional.normalize((u / largest).where(largest > 0, 1))
