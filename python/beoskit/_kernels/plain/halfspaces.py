"""Both open sides of hyperplanes. A grid is measured as so many separate hyperplanes.

A side is tallied as one float64 row: the sum of its centred points, minus their count, and the sum
of their distances from the hyperplane.
"""

import torch
from torch import Tensor

from beoskit._base.devices import like, wide
from beoskit._kernels.interface import Halfspaces, Points
from beoskit._kernels.plain.arithmetic import product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.sides import Planes
from beoskit._kernels.plain.tiles import MOST_TERMS, fitting, runs


def halfspaces(points: Points, u: Tensor, t: Tensor, out: Halfspaces) -> None:
    """Measure the hyperplanes u[q]·x = t[q, j]."""
    data = Centred(points)
    whole, centre = data.total(), wide(data.centre)
    flat = Halfspaces(*(part.flatten(0, 1) for part in out.parts()))
    for run in runs(t.numel(), fitting(max(min(data.n, MOST_TERMS), 8 * data.dim), u)):
        directions = u[torch.arange(run.start, run.stop, device=u.device) // t.shape[1]]
        tallies = _both_sides(data, whole, directions, t.flatten()[run])
        counts, margins = -tallies[..., -2], tallies[..., -1] / data.n
        means = centre + tallies[..., :-2] / counts.where(counts > 0, torch.nan)[..., None]
        g = (counts / data.n * margins * (1 + means.square().sum(2)).sqrt()).where(counts > 0, 0)
        for part, found in zip(flat.parts(), [g.amin(1), counts, margins, g, means], strict=False):
            part[run] = like(found, part)


def _both_sides(data: Centred, whole: Tensor, u: Tensor, t: Tensor) -> Tensor:
    """Return the (Q, 2, d + 2) tallies of the upper and lower sides."""
    # The outer side is the one without the centre. The inner is what that leaves of the whole.
    signs = torch.where(t < wide((u * data.centre).sum(1)), -1, 1)
    u, t = u * like(signs, u)[:, None], t * signs
    planes = Planes(data, u, t, unit=True)
    outer = _upper_side(data, planes)
    inner = torch.cat([whole - outer[:, :-1], outer[:, -1:]], 1)
    inner[:, -1] -= (wide(planes.rows) * whole).sum(1)

    # Ties belong to neither side, and a few points would drown in the rounding of the rest.
    is_unsafe = torch.from_numpy(planes.has_ties).to(t.device) | (-inner[:, -2] < data.n / 4)
    if is_unsafe.any():
        opposite = Planes(data, -u[is_unsafe.to(u.device)], -t[is_unsafe], unit=True)
        inner[is_unsafe] = _upper_side(data, opposite)
    is_upper = (signs > 0)[:, None]
    return torch.stack([outer.where(is_upper, inner), inner.where(is_upper, outer)], 1)


def _upper_side(data: Centred, planes: Planes) -> Tensor:
    tallies = wide(planes.rows.new_zeros((len(planes.rows), data.dim + 2)))
    for tile in runs(data.n, MOST_TERMS):
        distances = planes.values(tile).relu_()
        tallies[:, -1] += wide(distances.sum(1))
        tallies[:, :-1] += wide(product(distances.sign_(), data.rows[tile]))
    return tallies
