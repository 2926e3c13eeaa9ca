"""Theorem 22: how far a sample's weight is from its population's."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_data
from beoskit._base.devices import to_float64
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
    """Estimate from below how far a sample's g is from its population's: sup |g_D − g_P|.

    For a sample from the distribution, it falls as n^(−1/2).

    Parameters:
        x: The (n, d) sample.
        distribution: The population, such as `Sphere(d)`.
        t: The thresholds. The default is 41 from −1 to 1, which is the theorem's range.
        directions, kind, progress, seed: As for `scan_halfspaces`.
    """
    x = as_data("x", x, distribution.dim)
    t = as_thresholds(np.linspace(-1, 1, 41) if t is None else t)
    worst = Deviation(-1, x[0], 0)
    for u, stats in scan_tiles(x, t, DirectionStream(x, kind, seed), directions, progress=progress):
        gaps = (to_float64(stats.g) - distribution.halfspace_weight(u, t[None])).abs()
        row, column = divmod(int(gaps.argmax()), len(t))
        if gaps[row, column] > worst.value:
            worst = Deviation(gaps[row, column].item(), u[row].clone(), t[column].item())
    return worst
