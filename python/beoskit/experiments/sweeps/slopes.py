"""Fits power laws in n to a sweep's rows."""

import math
from typing import Any

import numpy as np
import pandas as pd

from beoskit._base.randomness import generator
from beoskit.theory.rates import gap_exponent

FITTED = ("gap", "clean_mse", "worst_gap", "worst_clean_mse")
_RESAMPLES = 2000


def is_usable(cells: pd.DataFrame) -> "pd.Series[bool]":
    """Say which cells count in means and fits."""
    return (cells.status == "completed") & ~cells.collapsed


def fit_slopes(cells: pd.DataFrame) -> pd.DataFrame:
    """Return for each series the slope of log(mean over seeds) against log n.

    The 95% intervals are from a bootstrap over whole seeds, since a seed's cells share their
    teacher and their initial network.
    """
    rows = []
    for name, series in cells.groupby("series", sort=False):
        done = series[is_usable(series)]
        row = {"series": name, "cells": len(series), "left_out": len(series) - len(done)}
        for measure in FITTED:
            names = [f"{measure}_{part}" for part in ("slope", "low", "high")]
            row |= zip(names, _fit(done.pivot_table(measure, "seed", "n")), strict=True)
        largest = done[done.n == done.n.max()]
        rows.append(
            row
            | {"bound_slope": _bound_slope(series.iloc[0]), "mean_depth": largest.mean_depth.mean()}
        )
    return pd.DataFrame(rows)


def _fit(by_seed: pd.DataFrame) -> list[float]:
    if by_seed.shape[1] < 2:
        return [math.nan] * 3
    seeds, values = len(by_seed), by_seed.to_numpy(float)
    drawn = generator(0, "bootstrap").multinomial(seeds, [1 / seeds] * seeds, _RESAMPLES)
    counts = np.vstack([np.ones(seeds), drawn])
    log_n = np.log(by_seed.columns.to_numpy(float))
    log_n -= log_n.mean()
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample may miss an n altogether
        means = counts @ np.nan_to_num(values) / (counts @ np.isfinite(values))
        slopes = np.log(means) @ log_n / (log_n @ log_n)
    usable = slopes[1:][np.isfinite(slopes[1:])]
    has_interval = seeds > 1 and len(usable) > 0
    return [slopes[0], *(np.quantile(usable, [0.025, 0.975]) if has_interval else [math.nan] * 2)]


def _bound_slope(cell: "pd.Series[Any]") -> float:
    """Return the paper's exponent, which is for one ReLU layer trained by gradient descent."""
    is_covered = (cell.hidden_layers, cell.activation) == (1, "relu") and pd.isna(cell.batch_size)
    is_covered &= cell.optimizer in ("sgd", "nesterov")
    if not is_covered or cell.distribution not in ("ball", "mixture", "sphere"):
        return math.nan
    return 0 - gap_exponent(
        cell.distribution, int(cell.m if cell.distribution == "mixture" else cell.d)
    )
