"""How far a table's rows are from each other, beside a Gaussian and a sphere of the same size."""

from typing import Any

import pandas as pd
import torch
from torch import Tensor

from beoskit._base.randomness import generator, unit_vectors
from beoskit.geometry.hull import hull_distance
from beoskit.geometry.whitening import mean_and_spread, principal_axes
from beoskit.tables.dataset import Dataset
from beoskit.tables.images import as_images

CORNER = 1e-6
"""A row that is nearer to the hull than this, in RMS radii, may be outside it by rounding alone."""
EXTREME_ROWS = 8
"""Reports show this many of the most isolated rows, and of the least."""
# Of a reference sample only the distribution matters. Each is still measured against all n.
_REFERENCE_ROWS = 500


def measure_isolation(
    x: Tensor, data: Dataset, seed: int, progress: bool | str
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return a summary and tables for float64 `x`, the scaled rows of `data`, not all alike.

    Distances are in units of the RMS radius.
    """
    x, dim = in_rms_radii(x), int((x != x[0]).any(0).sum())
    frames = {"data": _distances(x, None, progress).assign(row=data.rows.numpy())}
    for name, points in _references(x, dim, seed).items():
        frames[name] = _distances(
            points, slice(_REFERENCE_ROWS), progress and f"{progress}: {name}"
        )
    summary: dict[str, Any] = {
        "rows": len(x),
        "mean_hull": {name: float(frame.hull.mean()) for name, frame in frames.items()},
        "mean_nearest": {name: float(frame.nearest.mean()) for name, frame in frames.items()},
        "corner_share": {
            name: float((frame.hull > CORNER).mean()) for name, frame in frames.items()
        },
        "repeated_share": float((frames["data"].nearest == 0).mean()),
        "image_shape": None,
    }
    distances = pd.concat(frames, names=["sample"]).reset_index(0)
    tables = {"distances": distances.astype({"row": "Int64"})}
    if (images := as_images(data.x.numpy(), data._shape)) is not None:
        shown = pd.concat(extremes(frames["data"]))
        summary["image_shape"] = images.shape[1:]
        tables["extremes"] = pd.DataFrame(
            {
                str(row): images[index].flatten()
                for index, row in zip(shown.index, shown.row, strict=True)
            }
        )
    return summary, tables


def in_rms_radii(x: Tensor) -> Tensor:
    """Centre float64 rows, and scale them to an RMS norm of 1."""
    mean, spread = mean_and_spread(x)
    scaled: Tensor = (x - mean) / spread.max() / (spread / spread.max()).norm()
    return scaled


def extremes(distances: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the most isolated rows and the least, each from the end inwards."""
    # Rounded, so that the order is the same once the table has been stored as text.
    ranked = distances.round(9).sort_values(["hull", "nearest", "row"], ascending=False)
    count = min(EXTREME_ROWS, len(ranked) // 2)
    return ranked[:count], ranked[::-1][:count]


def _distances(x: Tensor, rows: slice | None, progress: bool | str) -> pd.DataFrame:
    found = hull_distance(x, rows=rows, progress=progress)
    return pd.DataFrame({"hull": found.value, "hull_upper": found.upper, "nearest": found.nearest})


def _references(x: Tensor, dim: int, seed: int) -> dict[str, Tensor]:
    """Draw a Gaussian with the covariance of x, along its axes, and a round sphere in R^dim."""
    rng, variances = generator(seed, "isolation"), principal_axes(x)[0]
    normal = torch.from_numpy(rng.standard_normal((len(x), len(variances))))
    return {
        "gaussian": normal * variances.sqrt(),
        "sphere": torch.from_numpy(unit_vectors(rng, len(x), dim)),
    }
