"""Names a sweep's rows by the settings that tell them apart."""

import math
from collections.abc import Collection
from typing import Any

import pandas as pd

from beoskit.experiments.sweeps.cell import SETTINGS

_IMPLIED_BY = {"file_digest": ["file", "teacher"], "steps": ["lr"]}


def series_names(cells: pd.DataFrame) -> "pd.Series[str]":
    """Name each row by its series: the cells that differ only in n and the seed."""
    return differences(cells, aside=["n", "seed", "time"])


def differences(cells: pd.DataFrame, aside: Collection[str]) -> "pd.Series[str]":
    """Name each row by its distribution, and by the other settings in which the rows differ."""
    settings = cells[SETTINGS].astype(object)
    is_minibatch = cells.batch_size.astype(float) < math.inf
    settings["batch_size"] = settings.batch_size.where(is_minibatch, "full")
    varying = [
        name
        for name in SETTINGS
        if name not in (*aside, "distribution") and _varies(settings, name)
    ]

    def describe(row: "pd.Series[Any]") -> str:
        shown = (f"{name} = {_short(row[name])}" for name in varying if pd.notna(row[name]))
        return ", ".join([row.distribution, *shown])

    return settings.apply(describe, axis=1)


def _varies(settings: pd.DataFrame, name: str) -> bool:
    if name in _IMPLIED_BY:
        return bool((settings.groupby(_IMPLIED_BY[name])[name].nunique() > 1).any())
    # No signal is a choice. Any other setting is missing only where it has no bearing.
    return settings[name].nunique(dropna=name != "signal") > 1


def _short(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
