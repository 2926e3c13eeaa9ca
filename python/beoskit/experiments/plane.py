"""The whole of g and of the depth, for data in two dimensions."""

import math

import pandas as pd
import torch
from torch import Tensor

from beoskit.geometry.depth import halfspace_depth
from beoskit.geometry.halfspaces import halfspace_weight

_ANGLES, _LEVELS, _SIDE = 90, 81, 56


def plane_tables(x: Tensor, raw: Tensor) -> dict[str, pd.DataFrame]:
    """Return g of `x` on a grid of hyperplanes, and the depth in `raw` on a grid of points."""

    def steps(first: float, last: float, count: int) -> Tensor:
        return torch.linspace(first, last, count, dtype=raw.dtype, device=raw.device)

    angles = steps(0, math.pi, _ANGLES + 1)
    radius = torch.linalg.vector_norm(x, dim=1).max().item()
    t = steps(-radius, radius, _LEVELS)
    g = halfspace_weight(x, torch.stack([angles.cos(), angles.sin()], 1), t[None])
    planes = torch.cartesian_prod(angles.rad2deg(), t)

    grid = torch.cartesian_prod(*(steps(float(c.min()), float(c.max()), _SIDE) for c in raw.T))
    depth = halfspace_depth(grid, raw).value
    tables = {
        "plane_weight": (["angle", "threshold", "g"], [planes, g.flatten()]),
        "plane_depth": (["first", "second", "depth"], [grid, depth]),
        "plane_points": (["first", "second"], [raw]),
    }
    return {
        name: pd.DataFrame(torch.column_stack(parts).cpu().numpy(), columns=columns)
        for name, (columns, parts) in tables.items()
    }
