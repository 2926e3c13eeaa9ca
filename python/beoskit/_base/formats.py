"""The versions of stored files, and how each kind is brought up to date.

A change that an earlier release could not read, or that this one could not do without, is a new
version: append its migration, and keep a file of the old version under tests/stored.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from beoskit._base.errors import DamagedFileError, InputError
from beoskit._base.stability import sgd_limit

Content = TypeVar("Content")

_NEW_IN_CELLS_OF_VERSION_2 = {
    "optimizer": "sgd", "momentum": 0.0, "hidden_layers": 1, "activation": "relu",
    "init": "linear", "init_scale": 1.0, "distance": False,
    **dict.fromkeys(["time", "batch_size", "shared_rows", "edge_ratio"], math.nan),
    **dict.fromkeys(["train_accuracy", "fresh_accuracy", "mean_distance"], math.nan),
}  # fmt: skip


def _cells_to_version_2(cells: Any) -> Any:
    """Migrate a cell or a table of cells. Version 1 recorded no blow-ups or shared rows."""
    cells["collapsed"] = cells.get("dead_share") == 1
    for name, value in _NEW_IN_CELLS_OF_VERSION_2.items():
        cells[name] = value
    with suppress(KeyError, TypeError):  # a cell that did not complete has no sharpness
        decay = cells["weight_decay"]
        warmed = np.minimum(1, (cells["steps"] + 1) / np.maximum(cells["warmup"], 1))
        cells["edge_ratio"] = warmed * (cells["sharpness"] + decay) / (cells["threshold"] + decay)
    return cells


def _add_worst_case(cells: Any) -> Any:
    """Migrate a cell or a table of cells. Version 2 had no worst stable network."""
    cells["worst_case"] = False
    for name in ("worst_train_mse", "worst_clean_mse", "worst_fresh_mse", "worst_gap"):
        cells[name] = math.nan
    return cells


def _add_edge_ratio(checkpoint: Any) -> Any:
    """Compute the edge ratio from the sharpness. Version 1 knew only full-batch SGD."""
    tensors, facts = checkpoint
    rule, sharpness = facts["settings"], tensors["history.sharpness"]
    limits = sgd_limit(1, rule["momentum"], rule["nesterov"]) / tensors["history.lr"]
    tensors["history.threshold"] = (limits - rule["weight_decay"]).where(
        ~sharpness.isnan(), sharpness
    )
    tensors["history.edge_ratio"] = (sharpness + rule["weight_decay"]) / limits
    return tensors, facts | {"probes": {}}


def _add_descriptions(checkpoint: Any) -> Any:
    """Version 2 has a command's settings among those of `train`, and no record of its last loss."""
    tensors, facts = checkpoint
    settings, of_command = facts["settings"], ("width", "heldout", "standardize")
    descriptions = {name: str(settings.pop(name)) for name in of_command if name in settings}
    return tensors, facts | {"descriptions": descriptions, "reached": {}}


def _add_layout(network: Any) -> Any:
    """Version 1 holds only a TwoLayerReLU, trained on plain numbers."""
    return network[0], network[1] | dict.fromkeys(["layout", "columns", "classes", "image_shape"])


def _mark_unmeasured_distances(summary: Any) -> Any:
    """Version 1 measured no distances to the hull, and its folder does not hold the data."""
    if summary.get("geometry"):
        summary["geometry"]["isolation"] = None
    return summary


def _mark_unmeasured_noise(summary: Any) -> Any:
    """Version 2 did not measure the noise that is fitted."""
    for part in filter(None, [summary.get("geometry"), *summary.get("files", [])]):
        part["noise"] = None
    return summary


MIGRATIONS: dict[str, list[Callable[[Any], Any]]] = {
    # Of a pair (tensors, facts).
    "network": [_add_layout],
    "checkpoint": [_add_edge_ratio, _add_descriptions],
    # Of a dictionary.
    "cell": [_cells_to_version_2, _add_worst_case],
    "summary": [_mark_unmeasured_distances, _mark_unmeasured_noise],
    # Of a DataFrame.
    "comparison": [],
    "depths": [],
    "distances": [],
    "extremes": [],
    "history": [],
    "neurons": [],
    "noise": [],
    "plane_depth": [],
    "plane_points": [],
    "plane_weight": [],
    "profile": [],
    "results": [_cells_to_version_2, _add_worst_case],
    "slopes": [],
}
"""For each kind of file, the functions that take its content from version 1 to 2, 2 to 3, ..."""


def version_of(kind: str) -> int:
    """Return the version that this release writes."""
    return 1 + len(MIGRATIONS[kind])


def check_version(path: Path, kind: str, version: object) -> int:
    """Return a file's format version, or raise InputError if this release cannot read it."""
    if not isinstance(version, int) or version < 1:
        raise DamagedFileError(f"{path} has no format version, so it is damaged or not beoskit's.")
    if version > version_of(kind):
        raise InputError(
            f"{path} has format version {version}, and this beoskit reads up to "
            f"{version_of(kind)}. Upgrade beoskit."
        )
    return version


def migrated(kind: str, version: int, content: Content) -> Content:
    """Return the content of a file of this version as the present release would have stored it."""
    for migrate in MIGRATIONS[kind][version - 1 :]:
        content = migrate(content)
    return content


def identifying_fields(settings: Any) -> dict[str, Any]:
    """Return the fields of a dataclass by which stored work is recognised.

    Give a new setting the default that does what was done before it existed, and never change that.
    It is left out at that value, so that what earlier releases stored still matches.
    """
    values = ((each, getattr(settings, each.name)) for each in fields(settings))
    return {each.name: value for each, value in values if value != each.default}
