"""Figures of a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from beoskit._base.plotting import COLOURS, GREY
from beoskit.report.style import panels, plain_label

_MEASURES = {"gap": "Generalization gap", "clean_mse": "Clean MSE"}
_WORST: dict[str, Any] = {"linestyle": ":", "marker": "^", "markersize": 4}


def rate_figure(cells: pd.DataFrame, slopes: pd.DataFrame) -> Figure:
    """Draw the gap and the clean error against n, for as many series as there are colours."""
    labels = [_series_label(name, place) for place, name in slopes.series.items()]
    figure, axes = panels(2, height=3.3 + 0.08 * "".join(labels).count("\n"))
    for fit, label, colour in zip(slopes.to_dict("records"), labels, COLOURS, strict=False):
        series = cells[cells.series == fit["series"]]
        for ax, measure in zip(axes, _MEASURES, strict=True):
            means = series.groupby("n")[measure].mean()
            ax.plot(series.n, series[measure], ".", color=colour, alpha=0.3, markersize=4)
            ax.plot(means, "o-", color=colour, markersize=3, label=label)
            ax.plot(series.groupby("n")[f"worst_{measure}"].mean(), color=colour, **_WORST)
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
            xlabel="Training points n", ylabel=label, xscale="log", yscale=_scale(cells[measure])
        )
        _plain_ticks(ax, np.unique(cells.n))
    handles = axes[0].get_legend_handles_labels()[0]
    if slopes.bound_slope.notna().any():
        handles.append(Line2D([], [], ls="--", lw=0.8, color=GREY, label="upper bound's slope"))
    if cells.worst_gap.notna().any():
        handles.append(Line2D([], [], color=GREY, label="worst stable network", **_WORST))
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=2 if slopes.series.str.len().max() > 24 else 3,
    )
    return figure


def seeds_figure(cells: pd.DataFrame, places: Mapping[str, int]) -> Figure:
    """Draw each seed of each series. `places` are their rows in the table above the figure."""
    names = list(dict.fromkeys(cells.series))
    ticks = [_series_label(name, places[name]) for name in names]
    lines = max(len(tick.splitlines()) for tick in ticks)
    measures = {
        "train_mse": "Train MSE",
        "clean_mse": "Clean MSE",
        "edge_ratio": "Edge ratio",
        "mean_activation_rate": "Activation rate",
    }
    figure, axes = panels(len(measures), height=0.9 + (0.08 + 0.14 * lines) * len(names))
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
        ax.set_yticks(range(len(names)), ticks if ax is axes[0] else [""] * len(names), fontsize=8)
        ax.grid(axis="y", color="#eeeeee")
        ax.set_axisbelow(True)
    return figure


def wrapped(name: str, otherwise: str, width: int) -> str:
    """Break a list of settings into lines. Cutting it short could drop the one that matters."""
    lines = [""]
    for part in name.split(", "):
        shown = plain_label(part, "", width)
        if not shown:
            return otherwise
        if lines[-1] and len(lines[-1] + shown) > width:
            lines.append("")
        lines[-1] += f"{shown}, "
    return "\n".join(map(str.rstrip, lines)).removesuffix(",")


def _series_label(name: str, place: Any) -> str:
    """Return a series' name for a legend, or its place in the table if the font lacks it."""
    return wrapped(name, f"Series {place + 1} of the table", 45)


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
