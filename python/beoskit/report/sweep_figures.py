"""Figures of a sweep."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from beoskit.report.style import COLOURS, GREY, literal, panels

_MEASURES = {"gap": "Generalization gap", "clean_mse": "Clean MSE"}


def rate_figure(cells: pd.DataFrame, slopes: pd.DataFrame) -> Figure:
    """Draw the gap and the clean error against n, for as many series as there are colours."""
    figure, axes = panels(2, height=3.3)
    for (place, fit), colour in zip(slopes.to_dict("index").items(), COLOURS, strict=False):
        label = _series_label(fit["series"], place)
        series = cells[cells.series == fit["series"]]
        for ax, measure in zip(axes, _MEASURES, strict=True):
            means = series.groupby("n")[measure].mean()
            ax.plot(series.n, series[measure], ".", color=colour, alpha=0.3, markersize=4)
            ax.plot(means, "o-", color=colour, markersize=3, label=label)
            if measure == "gap" and len(means) > 0:
                n = means.index.to_numpy(float)
                ax.plot(
                    n,
                    means.iloc[0] * (n / n[0]) ** fit["bound_slope"],
                    "--",
                    color=colour,
                    linewidth=0.8,
                )
    for ax, (measure, label) in zip(axes, _MEASURES.items(), strict=True):
        ax.set(
            xlabel="Training points $n$", ylabel=label, xscale="log", yscale=_scale(cells[measure])
        )
        _plain_ticks(ax, np.unique(cells.n))
    handles = axes[0].get_legend_handles_labels()[0]
    if slopes.bound_slope.notna().any():
        handles.append(Line2D([], [], ls="--", lw=0.8, color=GREY, label="upper bound's slope"))
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=2 if slopes.series.str.len().max() > 24 else 3,
    )
    return figure


def comparison_figure(cells: pd.DataFrame) -> Figure:
    """Draw each seed of each series, for a sweep that does not vary n."""
    names = list(dict.fromkeys(cells.series))
    figure, axes = panels(3, height=0.9 + 0.22 * len(names))
    measures = {
        "train_mse": "Train MSE",
        "clean_mse": "Clean MSE",
        "mean_activation_rate": "Activation rate",
    }
    ticks = [_series_label(name, place) for place, name in enumerate(names)]
    kinds = pd.factorize(cells.distribution)[0]
    for ax, (measure, label) in zip(axes, measures.items(), strict=True):
        ax.scatter(
            cells[measure],
            cells.series.map(names.index),
            s=12,
            c=[COLOURS[k] for k in kinds],
            alpha=0.7,
            lw=0,
        )
        ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        ax.set_yticks(range(len(names)), ticks if ax is axes[0] else [""] * len(names))
        ax.grid(axis="y", color="#eeeeee")
        ax.set_axisbelow(True)
    return figure


def _series_label(name: str, place: Any) -> str:
    """Take the series' place from 0 in the table above the figure."""
    return literal(name, f"Series {place + 1} of the table", 60)


def _scale(values: "pd.Series[float]") -> str:
    return "log" if (values > 0).any() else "linear"


def _plain_ticks(ax: Axes, sizes: np.ndarray) -> None:
    if len(sizes) <= 8:
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
    low, high = ax.get_ylim()
    if high < 30 * low:
        ax.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 3, 5)) if high > 3 * low else MaxNLocator(5)
        )
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")
