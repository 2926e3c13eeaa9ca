"""g over any number of random directions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_data, as_tensor, host_array
from beoskit._base.checks import repeat_count, require_memory, whole_number
from beoskit._base.devices import float64_device
from beoskit._base.errors import InputError
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed
from beoskit._kernels import ops
from beoskit.geometry.directions import DirectionStream
from beoskit.geometry.halfspaces import HalfspaceStats, ascends, measure_into, to_stats
from beoskit.geometry.spread import BYTES_FOR_COLUMN, Spread, SpreadTally

if TYPE_CHECKING:
    import pandas as pd

# A tile holds about this many numbers, and takes at most about this many multiply-adds.
_TILE_NUMBERS = 1 << 22
_TILE_WORK = 1 << 35
# A card's tiles are larger, since each takes a few dozen launches.
_MORE_ON_CARD = 8


@dataclass(frozen=True)
class HalfspaceScan:
    """The result of `scan_halfspaces`."""

    thresholds: Tensor
    """(T,), in float64."""
    levels: tuple[float, ...]
    """The levels of the quantiles."""
    g: Spread
    mass: Spread
    """P(u·X > t)."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each threshold, with columns such as g_mean, g_q0.5 and mass_max."""
        import pandas as pd  # noqa: PLC0415 - slow to import

        columns = {"threshold": self.thresholds}
        for name, spread in [("g", self.g), ("mass", self.mass)]:
            quantiles = zip([f"q{level:g}" for level in self.levels], spread.quantiles, strict=True)
            parts = [("mean", spread.mean), ("min", spread.min), *quantiles, ("max", spread.max)]
            columns |= {f"{name}_{part}": values for part, values in parts}
        return pd.DataFrame({name: values.cpu().numpy() for name, values in columns.items()})


def scan_halfspaces(
    x: ArrayLike,
    t: ArrayLike,
    *,
    directions: int = 10_000,
    kind: str = "uniform",
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
    tile_size: int | None = None,
    progress: bool | str = False,
    seed: Seed = 0,
) -> HalfspaceScan:
    """Summarise g(u, t), and the mass above t, over random unit directions u.

    Parameters:
        x: The (n, d) data.
        t: A threshold, or a list of them.
        directions: How many to draw. Memory does not grow with this.
        kind: "uniform" on the sphere, "whitened" for uniform once the data is whitened, or "data"
            for directions from the data's mean towards a random row.
        quantiles: The levels to report, from 0 to 1.
        tile_size: How many directions to measure at once. It changes no bit of a compiled backend's
            result.
        progress: Whether to show a bar, or its title.
        seed: Decides the directions. A CUDA card draws its own, which differ from the CPU's.

    >>> import beoskit as bk
    >>> scan = bk.scan_halfspaces(bk.Sphere(3).sample(2000, seed=0), [0.0, 0.5])
    >>> scan.mass.mean.round(decimals=2)
    tensor([0.5000, 0.2500])
    """
    x, t = as_data("x", x), as_thresholds(t)
    levels = host_array("quantiles", as_tensor("quantiles", quantiles)).reshape(-1)
    if ((levels < 0) | (levels > 1)).any():
        raise InputError(f"quantiles must lie between 0 and 1, not {levels.tolist()}.")
    require_memory(
        len(t) * BYTES_FOR_COLUMN, f"A scan of {len(t):,} thresholds", "Give fewer.", x.device
    )
    stream = DirectionStream(x, kind, seed)
    tiles = scan_tiles(x, t, stream, directions, tile_size=tile_size, progress=progress)
    return summarise_tiles(tiles, x, t, levels)


def summarise_tiles(
    tiles: Iterator[tuple[Tensor, HalfspaceStats]], x: Tensor, t: Tensor, levels: np.ndarray
) -> HalfspaceScan:
    """Tally what `scan_tiles` yields for `x` and `t`, with quantiles at these levels."""
    g, mass = (SpreadTally(len(t), x) for _ in range(2))
    for u, stats in tiles:
        g.add(stats.g, u)
        mass.add(stats.upper.count, u)
    return HalfspaceScan(
        t.to(float64_device(x.device)),
        tuple(levels.tolist()),
        g.result(levels),
        mass.result(levels, len(x)),
    )


def as_thresholds(t: ArrayLike) -> Tensor:
    """Return a number or a list of them as (T,) in float64, on the CPU."""
    given = as_tensor("t", t)
    if given.ndim > 1 or given.numel() == 0:
        raise InputError(
            f"t must be a number or a list of them, not of shape {tuple(given.shape)}."
        )
    return torch.from_numpy(np.atleast_1d(host_array("t", given)))


def scan_tiles(
    x: Tensor,
    t: Tensor,
    stream: DirectionStream,
    directions: int,
    *,
    tile_size: int | None = None,
    progress: bool | str = False,
) -> Iterator[tuple[Tensor, HalfspaceStats]]:
    """Yield tiles of directions, with their statistics at every threshold."""
    directions = repeat_count("directions", directions)
    numbers = x.shape[1] + 8 * len(t)
    more = _MORE_ON_CARD if x.is_cuda else 1
    fitting = max(more * min(_TILE_NUMBERS // numbers, _TILE_WORK // x.numel()), 256)
    size = fitting if tile_size is None else whole_number("tile_size", tile_size)
    # A card's directions and sums depend on how many are drawn at once, so that is fixed there.
    drawn = min(fitting if x.is_cuda else size, directions)
    what = f"A tile of {drawn:,} directions"
    require_memory(16 * drawn * numbers, what, "Lower tile_size.", x.device)
    points, grid = ops.pack(x), t.to(float64_device(x.device)).repeat(drawn, 1)
    ascending = ascends(t[None])
    with progress_bar(progress, directions, "direction") as bar:
        for first in range(0, directions, drawn):
            u = stream.draw(min(drawn, directions - first))
            found = ops.empty_halfspaces(x, (len(u), len(t)), sides=True, means=False)
            for start in range(0, len(u), size):
                rows = slice(start, min(start + size, len(u)))
                measure_into(found[rows], points, u[rows], grid[rows], ascending=ascending)
            yield u, to_stats(found)
            bar.update(len(u))
