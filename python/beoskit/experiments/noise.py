"""How much label noise a table's rows let a network fit, beside a sphere of the same size."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from beoskit._base.randomness import generator, unit_vectors
from beoskit.experiments.isolation import in_rms_radii
from beoskit.geometry.hull import hull_distance
from beoskit.worst_case.memorisation import memorisation

NOISE_SETTINGS: dict[str, Any] = {"lr": 0.4, "steps": 1000, "draws": 6, "width": 512}
_SHARES = ("descent_mean", "descent_error", "stable_mean", "stable_error")


def measure_noise(
    x: Tensor, rows: Tensor, most: int, seed: int, progress: bool | str
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return a summary and a table for up to `most` rows of float64 `x`, which are not all alike.

    `rows` has the number of each in its file.
    """
    rng, dim = generator(seed, "noise rows"), int((x != x[0]).any(0).sum())
    chosen = np.sort(rng.permutation(len(x))[:most])
    samples = {
        "data": in_rms_radii(x.cpu())[chosen],
        "sphere": torch.from_numpy(unit_vectors(rng, len(chosen), dim)),
    }
    found = {
        name: memorisation(
            points.float(), **NOISE_SETTINGS, progress=progress and f"{progress}: {name}", seed=seed
        )
        for name, points in samples.items()
    }
    summary = {name: {key: getattr(each, key) for key in _SHARES} for name, each in found.items()}
    table = {
        "row": rows[chosen],
        "hull": hull_distance(samples["data"]).value,
        "descent": found["data"].descent,
        "stable": found["data"].stable,
    }
    return {"rows": len(chosen), **NOISE_SETTINGS, **summary}, pd.DataFrame(table)
