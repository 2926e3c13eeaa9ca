"""Both open sides of hyperplanes. A grid is measured as so many separate hyperplanes.

A side is known by two float64 sums over its points: of their rows [x − centre, −1], and of their
distances from the hyperplane.
"""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import Halfspaces, Points
from beoskit._kernels.plain.arithmetic import Total, product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.sides import ExactSides
from beoskit._kernels.plain.tiles import items_in_tile, most_points, slices


def halfspaces(points: Points, u: Tensor, t: Tensor, out: Halfspaces) -> None:
    """Measure the hyperplanes u[q]·x = t[q, j]."""
    data = Centred(points)
    whole, flat = data.total(), Halfspaces(*(part.flatten(0, 1) for part in out.parts()))
    for run in slices(t.numel(), items_in_tile(max(min(data.n, most_points(u)), 16 * data.dim), u)):
        rows = torch.arange(run.start, run.stop, device=u.device) // t.shape[1]
        directions, thresholds = u.index_select(0, rows), t.flatten()[run]
        # Turned away from the centre, a hyperplane's upper side is as a rule the smaller.
        is_turned = thresholds < to_float64((directions * data.centre).sum(1))
        signs = torch.where(is_turned, -1, 1)
        directions *= cast_like(signs, u)[:, None]
        sums, distances = _both_sides(data, whole, directions, thresholds * signs)

        counts, margins = -sums[..., -1], distances / data.n
        # As the sums are count [mean, −1], this is mass × margin × sqrt(1 + |mean|²).
        g = margins * torch.linalg.vector_norm(data.uncentre(sums), dim=2) / data.n
        flat.g[run] = cast_like(g.amin(1), u)
        found = [counts, margins, g]
        if flat.means is not None:
            found.append(sums[..., :-1] / counts[..., None])
        for part, sides in zip(flat.parts()[1:], found, strict=False):
            turned = is_turned.view(-1, *[1] * (sides.ndim - 1))
            part[run] = cast_like(torch.where(turned, sides.flip(1), sides), part)


def _both_sides(data: Centred, whole: Tensor, u: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sums, with a second axis for the upper side and then the lower."""
    planes = ExactSides(data, u, t, unit=True)
    upper, upper_distances = _upper_side(data, planes)
    lower = whole - upper
    lower_distances = (upper_distances - to_float64(planes.rows) @ whole).clamp_(min=0)
    # With ties the lower side is not the rest, and a few points would drown in its rounding.
    again = torch.from_numpy(planes.has_ties).to(t.device) | (-lower[:, -1] < data.n / 4)
    if again.any():
        opposite = ExactSides(data, -u[again.to(u.device)], -t[again], unit=True)
        lower[again], lower_distances[again] = _upper_side(data, opposite)
    return torch.stack([upper, lower], 1), torch.stack([upper_distances, lower_distances], 1)


def _upper_side(data: Centred, planes: ExactSides) -> tuple[Tensor, Tensor]:
    sums, distances = Total(), Total()
    for tile in slices(data.n, most_points(data.raw)):
        beyond = planes.values(tile).relu_()
        distances.add(beyond.sum(1))
        sums.add(product(beyond.gt_(0), data.rows[tile]))
    return sums.value, distances.value
