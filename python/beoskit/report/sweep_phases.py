"""Phase diagrams: a sweep's results over two of its settings."""

import math
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator

from beoskit.experiments.sweeps.diagrams import AXES, PhaseDiagram
from beoskit.experiments.sweeps.slopes import is_usable
from beoskit.report.style import panels
from beoskit.report.sweep_figures import wrapped

_MARKERS = {"diverged": "x", "collapsed": "o", "failed": "^"}
_MARKER_STYLE: dict[str, Any] = {"ls": "", "color": "black", "mfc": "white", "mew": 0.9}
_LOST_COLOUR = "#d9d9d9"
_MOST_WRITTEN = (8, 6)
"""The rows and columns of tiles up to which a number fits on each."""
_MOST_TICKS = 10


@dataclass(frozen=True)
class Scale:
    """How one column of the results becomes a colour."""

    column: str
    label: str
    colours: str
    norm: Normalize
    written: str
    """The format of the number on a tile."""


def phase_figures(planes: list[PhaseDiagram]) -> list[Figure]:
    """Draw each plane's gap, edge ratio and live neurons, with the same colours in all."""
    gaps = np.concatenate([_means(plane, "gap").ravel() for plane in planes])
    scales = [
        Scale("gap", "Generalization gap", "viridis", _gap_norm(gaps[gaps > 0]), ".2g"),
        Scale("edge_ratio", "Edge ratio", "RdYlBu_r", Normalize(0, 2), ".2f"),
        Scale("live", "Live neurons (%)", "YlGn", Normalize(0, 100), ".0f"),
    ]
    return [_phase_figure(plane, scales) for plane in planes]


def _gap_norm(gaps: np.ndarray) -> Normalize:
    """Span the positive `gaps`, but for a few that would leave the rest all one colour."""
    if len(gaps) == 0:
        return Normalize(0, 1)
    low, usual, high = np.quantile(gaps, [0, 0.9, 1])
    if usual > 30 * low:
        return LogNorm(low, min(high, 10 * usual), clip=True)
    return Normalize(0, min(high, 1.5 * usual))


def _phase_figure(plane: PhaseDiagram, scales: list[Scale]) -> Figure:
    columns, rows = (np.unique(plane.cells[axis]) for axis in (plane.across, plane.up))
    figure, axes = panels(len(scales), height=1.7 + 0.27 * min(len(rows), 7), share=True)
    figure.suptitle(wrapped(plane.name, "", 100), fontsize="medium")
    lost = plane.cells[~is_usable(plane.cells)]
    lost = lost.assign(
        fate=lost.status.mask(lost.collapsed, "collapsed"),
        row=np.searchsorted(rows, lost[plane.up]),
        column=np.searchsorted(columns, lost[plane.across]),
    )
    for ax, scale in zip(axes, scales, strict=True):
        means = _means(plane, scale.column)
        _draw_tiles(ax, means, scale)
        _mark_lost(ax, means, lost)
        ax.set_xlabel(AXES[plane.across])
        ticks, labels = _ticks(plane.across, columns)
        is_crowded = len(labels) * max(map(len, labels)) > 26
        ax.set_xticks(ticks, labels, rotation=90 if is_crowded else 0)
    axes[0].set_ylabel(AXES[plane.up])
    axes[0].set_yticks(*_ticks(plane.up, rows))
    if fates := [fate for fate in _MARKERS if fate in set(lost.fate)]:
        marks = [Line2D([], [], marker=_MARKERS[f], label=f, **_MARKER_STYLE) for f in fates]
        figure.legend(handles=marks, loc="outside lower center", ncols=len(marks))
    return figure


def _means(plane: PhaseDiagram, column: str) -> np.ndarray:
    """Return each tile's mean over the seeds that count, and NaN where none does."""
    cells = plane.cells.assign(live=100 * (1 - plane.cells.dead_share))
    values = cells[column].where(is_usable(cells))
    return values.groupby([cells[plane.up], cells[plane.across]]).mean().unstack().to_numpy(float)


def _draw_tiles(ax: Axes, means: np.ndarray, scale: Scale) -> None:
    colours = matplotlib.colormaps[scale.colours]
    edges = [np.arange(count + 1) - 0.5 for count in reversed(means.shape)]
    tiles = ax.pcolormesh(*edges, means, cmap=colours, norm=scale.norm)
    extend = "max" if (means > scale.norm.vmax).any() else "neither"
    bar = ax.figure.colorbar(tiles, location="top", label=scale.label, extend=extend, shrink=0.85)
    bar.ax.tick_params(labelsize=8)
    if isinstance(scale.norm, LogNorm):
        bar.set_ticks(LogLocator(numticks=5))
        bar.ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize=8)
    if all(np.less_equal(means.shape, _MOST_WRITTEN)):
        for row, column in np.argwhere(np.isfinite(means)):
            value = means[row, column]
            is_dark = np.dot(colours(scale.norm(value))[:3], [0.3, 0.59, 0.11]) < 0.5
            ax.text(
                column, row, format(value, scale.written), color="white" if is_dark else "black",
                ha="center", va="center_baseline", fontsize=6.5,
            )  # fmt: skip


def _mark_lost(ax: Axes, means: np.ndarray, lost: pd.DataFrame) -> None:
    """Grey out a tile that has no seed left, and mark in its corner one that has some."""
    size = min(6, 50 / max(means.shape))
    by_tile = lost.groupby(["row", "column"]).fate.unique().reset_index()
    for row, column, fates in by_tile.to_numpy():
        is_empty = math.isnan(means[row, column])
        if is_empty:
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color=_LOST_COLOUR, lw=0))
        for place, fate in enumerate(sorted(fates)):
            if is_empty:
                x, y = column + 0.3 * (place - (len(fates) - 1) / 2), row
            else:
                x, y = column + 0.36 - 0.24 * place, row + 0.32
            ax.plot(x, y, marker=_MARKERS[fate], ms=size if is_empty else size / 2, **_MARKER_STYLE)


def _ticks(axis: str, values: np.ndarray) -> tuple[range, list[str]]:
    unlimited = "full" if axis == "batch_size" else "none"
    places = range(0, len(values), math.ceil(len(values) / _MOST_TICKS))
    return places, [unlimited if values[i] == math.inf else f"{values[i]:g}" for i in places]
