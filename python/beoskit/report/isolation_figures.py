"""Figures of how far rows are from each other."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from beoskit._base.plotting import COLOURS
from beoskit.report.style import panels, plain_label
from beoskit.worst_case.memorisation import draw_shares

SAMPLES = {"data": "Data", "gaussian": "Matched Gaussian", "sphere": "Sphere"}
# The colours that each has in the figures of g and depth.
_LOOKS = {"data": (COLOURS[0], "-"), "gaussian": (COLOURS[2], ":"), "sphere": (COLOURS[1], "--")}
_MEASURES = {"nearest": "Distance to the nearest row", "hull": "Distance to the hull of the others"}
# A few outliers would squeeze all the other rows against the axis.
_SHOWN_SHARE = 0.98


def noise_figure(noise: pd.DataFrame) -> Figure:
    """Draw each row's shares of the noise against its distance to the hull."""
    figure, (ax,) = panels()
    draw_shares(ax, noise.hull, noise.descent, noise.stable)
    ax.set_xlabel(f"Distance to the hull of the other {len(noise) - 1:,} rows")
    return figure


def distance_figure(distances: pd.DataFrame) -> Figure:
    """Draw the share of rows beyond each distance, whose area is the mean."""
    figure, axes = panels(2)
    for ax, (measure, title) in zip(axes, _MEASURES.items(), strict=True):
        by_sample = distances.groupby("sample")[measure]
        for name, (colour, line) in _LOOKS.items():
            values = np.append(0, np.sort(by_sample.get_group(name)))
            shares = np.linspace(1, 0, len(values))
            ax.step(values, shares, line, where="post", color=colour, label=SAMPLES[name])
        reach = 1.1 * by_sample.quantile(_SHOWN_SHARE).max() or 1
        ax.set(xlabel=title, xlim=(-0.02 * reach, reach))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set_ylabel("Rows that are further")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def extremes_figure(
    groups: dict[str, pd.DataFrame], pixels: pd.DataFrame, shape: list[int]
) -> Figure:
    """Draw a line of pictures for each group of rows. `pixels` has a column for each row."""
    figure = panels(height=2.5)[0]
    figure.clear()
    grid = figure.subplots(len(groups), max(map(len, groups.values())), squeeze=False)
    low, high = pixels.to_numpy().min(), pixels.to_numpy().max()
    scaled = (pixels - low) / (high - low or 1)
    for axes, (title, rows) in zip(grid, groups.items(), strict=True):
        for ax, row, hull in zip(axes, rows.row, rows.hull, strict=True):
            image = scaled[f"{row:.0f}"].to_numpy().reshape(shape)[..., :3]
            ax.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            ax.set(xticks=[], yticks=[], xlabel=f"Row {row:.0f}\n{hull:.2g}")
            ax.spines[:].set(visible=True, color="#cccccc")
        axes[0].set_ylabel(title)
    return figure


def comparison_figure(names: list[str], tables: list[pd.DataFrame]) -> Figure:
    """Draw a line for each file's distances: its mean and middle 80%, and its references' means."""
    figure, axes = panels(2, height=1.1 + 0.35 * len(names))
    places = range(len(names))
    for ax, (measure, title) in zip(axes, _MEASURES.items(), strict=True):
        groups = [table.groupby("sample")[measure] for table in tables]
        ends = np.array([each.get_group("data").quantile([0.1, 0.9]) for each in groups])
        ax.hlines(places, *ends.T, color=COLOURS[0], alpha=0.3, lw=5)
        for (name, (colour, _)), marker in zip(_LOOKS.items(), "ox|", strict=True):
            means = [each.mean()[name] for each in groups]
            ax.plot(means, places, marker, color=colour, mew=1.4, label=SAMPLES[name])
        ax.set(xlabel=title, ylim=(len(names) - 0.5, -0.5), yticks=[])
        ax.set_xlim(left=-0.03 * ax.get_xlim()[1])
    labels = [plain_label(name, f"File {place + 1}", 30) for place, name in enumerate(names)]
    axes[0].set_yticks(places, labels)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
