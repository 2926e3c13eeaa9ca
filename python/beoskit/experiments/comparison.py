"""The geometry of several tables, at one number of rows."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd
import torch

from beoskit._base.devices import HOST, float64_device
from beoskit._base.errors import InputError
from beoskit._kernels.backends import resolve_device
from beoskit.experiments.geometry_study import GeometrySettings, sample_rows
from beoskit.experiments.isolation import measure_isolation
from beoskit.experiments.noise import measure_noise
from beoskit.experiments.results import Results
from beoskit.geometry.depth import halfspace_depth
from beoskit.tables.dataset import Dataset
from beoskit.tables.transform import Standardizer

_DEPTH_ROWS = 200


def compare_geometries(
    names: list[str], datasets: list[Dataset], settings: GeometrySettings, *, progress: bool
) -> Results:
    """Sample every table down to the shortest, since distances shrink as rows are added."""
    device = float64_device(resolve_device(settings.device))
    shortest = max(min(len(data.x) for data in datasets), 2)
    at_one_size = replace(settings, max_rows=min(settings.max_rows, shortest))
    samples = [
        sample_rows(data, torch.arange(len(data.x), device=HOST), at_one_size) for data in datasets
    ]
    for name, sample in zip(names, samples, strict=True):
        if (sample.x == sample.x[0]).all():
            raise InputError(f"{name}: Every row is the same, so there is no geometry to compare.")

    files = []
    tables: dict[str, pd.DataFrame] = {}
    for name, data, sample in zip(names, datasets, samples, strict=True):
        x = Standardizer.fit(data.x).inputs(sample.x) if settings.standardize else sample.x
        isolation, own = measure_isolation(x, sample, settings.seed, progress and name)
        title = progress and f"{name}: noise"
        noise, own["noise"] = measure_noise(
            x, sample.rows, settings.noise_rows, settings.seed, title
        )
        raw, title = sample.x.to(device), progress and f"{name}: depth"
        points = raw[:: -(-len(raw) // _DEPTH_ROWS)]
        depth = halfspace_depth(points, raw, progress=title, seed=settings.seed).value.mean().item()
        size = {"rows": len(data.x), "features": len(data.feature_names), "notes": data.notes}
        files.append(
            {"file": name, **size, "mean_depth": depth, "isolation": isolation, "noise": noise}
        )
        tables |= {f"{len(files)}/{kind}": table for kind, table in own.items()}
    tables["comparison"] = pd.DataFrame(map(_overview, files))
    summary = {"rows": len(samples[0].x), "settings": asdict(settings), "files": files}
    return Results("comparison", summary, tables)


def _overview(file: dict[str, Any]) -> dict[str, Any]:
    means = {
        f"{measure}_{sample}": value
        for measure in ("hull", "nearest")
        for sample, value in file["isolation"][f"mean_{measure}"].items()
    }
    shares = {
        f"{network}_{sample}": file["noise"][sample][f"{network}_mean"]
        for network in ("descent", "stable")
        for sample in ("data", "sphere")
    }
    return {key: file[key] for key in ("file", "rows", "features", "mean_depth")} | means | shares
