"""How easily one neuron can cut off a table's rows, and how much noise they let a network fit."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from beoskit._base.arrays import convert
from beoskit._base.checks import repeat_count, whole_number
from beoskit._base.devices import HOST, cast_like, float64_device
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator
from beoskit._kernels.backends import resolve_device
from beoskit.experiments.isolation import CORNER, measure_isolation
from beoskit.experiments.noise import measure_noise
from beoskit.experiments.plane import plane_tables
from beoskit.experiments.results import Results
from beoskit.geometry.depth import halfspace_depth
from beoskit.geometry.directions import DirectionStream
from beoskit.geometry.scan import as_thresholds, scan_tiles, summarise_tiles
from beoskit.geometry.span import RowSpan
from beoskit.geometry.whitening import Whitening
from beoskit.synthetic.distributions import Gaussian, Sphere
from beoskit.tables.dataset import Dataset
from beoskit.tables.transform import Standardizer
from beoskit.worst_case.search import sharpness_limit

PROFILE_KINDS = ("uniform", "data")
GEOMETRY_TABLES = (
    *("profile", "depths", "distances", "extremes", "noise"),
    *("plane_depth", "plane_points", "plane_weight"),
)
"""All that a study of one table may give."""
_LEVELS = 48
# Only the mean g of a reference sample is drawn, and so many directions settle that.
_FOR_REFERENCES = 2000
_QUANTILES = np.array([0.05, 0.5, 0.95])


@dataclass(frozen=True)
class GeometrySettings:
    """The options of `beoskit geometry` that shape its result."""

    directions: int
    max_rows: int
    standardize: bool
    seed: int
    device: str
    patch: int | None = None
    noise_rows: int = 2

    def check(self) -> None:
        """Raise InputError now for a setting that would otherwise fail after long work."""
        repeat_count("--directions", self.directions)
        sharpness_limit(whole_number("--noise-rows", self.noise_rows, least=2), 1, "half_mse")


def study_geometry(data: Dataset, settings: GeometrySettings, *, progress: bool) -> Results:
    """Scale a table as `beoskit run` would, and measure it."""
    transform = Standardizer.fit(data.x) if settings.standardize else None
    sample = sample_rows(data, torch.arange(len(data.x), device=HOST), settings)
    found = measure_geometry(sample, transform, settings, progress=progress)
    if found is None:
        raise InputError("Every row is the same, so there is no geometry to measure.")
    geometry, tables = found
    x, title = transform.inputs(sample.x) if transform else sample.x, progress and "noise"
    geometry["noise"], tables["noise"] = measure_noise(
        x, sample.rows, settings.noise_rows, settings.seed, title
    )
    summary = {
        "rows": len(data.x),
        "features": len(data.feature_names),
        "feature_names": data.feature_names,
        "settings": asdict(settings),
        "notes": data.notes,
        "geometry": geometry,
    }
    return Results("geometry", summary, tables)


def sample_rows(data: Dataset, among: Tensor, settings: GeometrySettings) -> Dataset:
    """Draw at most `max_rows` of the rows with these indices, and keep them in order."""
    most = whole_number("--max-rows", settings.max_rows, least=2)
    chosen = among[np.sort(generator(settings.seed, "geometry").permutation(len(among))[:most])]
    return replace(data, x=data.x[chosen], y=None, rows=data.rows[chosen])


def measure_geometry(
    data: Dataset, transform: Standardizer | None, settings: GeometrySettings, *, progress: bool
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]] | None:
    """Return a summary and tables, or None if all the rows are alike.

    g and the distances are those of the transformed rows. Depth is that of the raw numbers, whose
    ties no scaling has rounded away.
    """
    scaled = transform.inputs(data.x) if transform else data.x
    x = convert("x", scaled, torch.float32, resolve_device(settings.device))
    raw = data.x.to(float64_device(x.device))
    if (x == x[0]).all():
        return None
    isolation, tables = measure_isolation(scaled, data, settings.seed, progress and "hull")
    references, rank = _references(x, settings.seed)
    depths = pd.DataFrame({"row": data.rows.numpy()})
    is_corner = {
        "data": tables["distances"].hull[: len(x)].to_numpy() > CORNER,
        "sphere": np.full(len(x), rank > 1),
        "gaussian": np.full(len(x), False),
    }
    for name, points in {"data": raw, **references}.items():
        # The direction that parts a corner from the hull shows that its depth is 1/n.
        values, rest = np.full(len(x), 1 / len(x)), np.flatnonzero(~is_corner[name])
        if len(rest) > 0:
            title = progress and f"depth: {name}"
            found = halfspace_depth(points[rest], points, progress=title, seed=settings.seed)
            values[rest] = found.value.cpu().numpy()
        depths[name] = values
    whitened = Whitening(raw).points(raw)
    depths["distance"] = torch.linalg.vector_norm(whitened, dim=1).cpu().numpy()

    span = RowSpan(x)
    samples = {name: cast_like(span.points(z), x) for name, z in {"data": x, **references}.items()}
    profile = pd.concat(
        [_profile(samples, span.outside, kind, settings, progress) for kind in PROFILE_KINDS]
    )
    summary: dict[str, Any] = {
        "rows": len(x),
        "rank": rank,
        "exact": x.shape[1] <= 2,
        "mean_depth": {name: float(depths[name].mean()) for name in samples},
        "isolated_share": {name: float((depths[name] < 1.5 / len(x)).mean()) for name in samples},
        "isolation": isolation,
        "noise": None,
    }
    plane = plane_tables(x, raw) if x.shape[1] == rank == 2 else {}
    return summary, {"profile": profile, "depths": depths, **plane, **tables}


def _references(x: Tensor, seed: int) -> tuple[dict[str, Tensor], int]:
    """Return a sphere and a Gaussian with the size, mean and covariance of x, and its rank."""
    wide = x.to(float64_device(x.device)).double()
    whitening = Whitening(wide)
    rank = whitening.axes.shape[1]
    # Regressing x on its whitened coordinates gives the map back from them.
    colouring = (whitening.points(wide) @ whitening.axes).T @ (wide - whitening.mean) / len(x)
    rng = generator(seed, "references")  # the data may itself be a sample with this seed
    samples = {
        "sphere": rank**0.5 * Sphere(rank).sample(len(x), seed=rng, dtype=wide.dtype),
        "gaussian": Gaussian(rank).sample(len(x), seed=rng, dtype=wide.dtype),
    }
    return {
        name: z.to(wide.device) @ colouring + whitening.mean for name, z in samples.items()
    }, rank


def _profile(
    samples: dict[str, Tensor], outside: int, kind: str, settings: GeometrySettings, progress: bool
) -> pd.DataFrame:
    def stream(x: Tensor) -> DirectionStream:
        return DirectionStream(x, kind, settings.seed, outside)

    trial = stream(samples["data"]).draw(256)
    reach = (trial @ samples["data"].T).abs().amax(1).quantile(0.9).item()
    t, frames = as_thresholds(np.linspace(0, reach, _LEVELS)), {}
    for name, x in samples.items():
        if (x == x[0]).all():  # a few points on a sphere of one dimension may all fall together
            continue
        title = progress and name == "data" and f"g: {kind} directions"
        count = min(settings.directions, settings.directions if name == "data" else _FOR_REFERENCES)
        tiles = scan_tiles(x, t, stream(x), count, progress=title)
        frames[kind, name] = summarise_tiles(tiles, x, t, _QUANTILES).to_frame()
    return pd.concat(frames, names=["directions", "sample"]).reset_index([0, 1])
