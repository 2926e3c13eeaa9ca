"""Theorem 22: how far a sample's weight is from its population's."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_data
from beoskit._base.devices import wide
from beoskit._base.randomness import Seed
from beoskit.geometry.directions import DirectionStream
from beoskit.geometry.scan import as_thresholds, scan_tiles
from beoskit.synthetic.distribution import Distribution


@dataclass(frozen=True)
class Deviation:
    """The result of `weight_deviation`: the largest |g_D − g_P| that was seen, and where."""

    value: float
    direction: Tensor
    threshold: float


def weight_deviation(
    x: ArrayLike,
    distribution: Distribution,
    t: ArrayLike = None,
    *,
    directions: int = 1000,
    kind: str = "uniform",
    progress: bool | str = False,
    seed: Seed = 0,
) -> Deviation:
    """Estimate sup |g_D − g_P| from below, over the directions that `scan_halfspaces` draws.

    For a sample from `distribution` it falls as n^(−1/2). `t` is by default 41 thresholds from −1
    to 1, the theorem's range.
    """
    x = as_data("x", x, distribution.dim)
    t = as_thresholds(np.linspace(-1, 1, 41) if t is None else t)
    worst = Deviation(-1, x[0], 0)
    for u, stats in scan_tiles(x, t, DirectionStream(x, kind, seed), directions, progress=progress):
        gaps = (wide(stats.g) - distribution.halfspace_weight(u, t[None])).abs()
        row, column = divmod(int(gaps.argmax()), len(t))
        if gaps[row, column] > worst.value:
            worst = Deviation(gaps[row, column].item(), u[row].clone(), t[column].item())
    return worst
