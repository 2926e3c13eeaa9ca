"""Tukey depth on a line and in the plane. Each function returns counts and their directions."""

import torch
from torch import Tensor

# Points whose angles about z differ by less than their own rounding are on one line with z: a
# change of units would otherwise break such ties. No angle is doubted by more than this.
_MOST_DOUBT = 1e-9
_PAIRS_AT_ONCE = 1 << 20


def depth_on_line(points: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the counts and directions of (m, 1) points in (n, 1) data."""
    ascending = x[:, 0].sort().values
    above = len(x) - torch.searchsorted(ascending, points[:, 0])
    below = torch.searchsorted(ascending, points[:, 0], right=True)
    return torch.minimum(above, below), torch.where(above <= below, 1, -1).to(x.dtype)[:, None]


def depth_in_plane(points: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the counts and directions of (m, 2) points in (n, 2) data."""
    ranges = x.amax(0) - x.amin(0)
    scale = torch.ldexp(torch.ones_like(ranges), ranges.frexp().exponent)  # divides exactly
    parts = [_sweep(z / scale, x / scale) for z in points.split(max(_PAIRS_AT_ONCE // len(x), 1))]
    counts, directions = map(torch.cat, zip(*parts, strict=True))
    return counts, directions / scale


def _sweep(points: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Turn a line about each point through half a turn, stopping between the data's angles."""
    across, up = (x[:, j] - points[:, j, None] for j in range(2))
    is_copy = (across == 0) & (up == 0)
    signs = torch.where(up == 0, across, up).sign()
    angles = torch.atan2(up.abs(), across * signs)
    sizes = x.abs().sum(1) + points.abs().sum(1, keepdim=True)
    doubts = (4 * torch.finfo(x.dtype).eps * sizes / across.hypot(up)).clamp(max=_MOST_DOUBT)

    angles, order = angles.sort(dim=1)
    doubts, signs = doubts.where(~is_copy, 0).gather(1, order), signs.gather(1, order)
    # Gap i follows angle i. The last one wraps round to the first angle.
    starts = (angles + doubts).cummax(1).values
    ends = (angles - doubts).flip(1).cummin(1).values.flip(1)
    ends = torch.cat([ends[:, 1:], ends[:, :1] + torch.pi], 1)

    copies = is_copy.sum(1, keepdim=True)
    left = (signs > 0).sum(1, keepdim=True) - signs.long().cumsum(1)
    right = len(x) - copies - left
    # Among the gaps with the least count, the widest gives the most robust witness.
    scores = torch.minimum(left, right) - (ends - starts) / 4
    best = scores.where(ends > starts, torch.inf).argmin(1, keepdim=True)
    left, right, middle = (values.gather(1, best) for values in (left, right, (starts + ends) / 2))
    normals = torch.cat([-middle.sin(), middle.cos()], 1) * torch.where(left <= right, 1, -1)
    return (torch.minimum(left, right) + copies)[:, 0], normals
