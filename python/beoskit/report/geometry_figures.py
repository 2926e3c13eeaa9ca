"""Figures of a data set's geometry."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from beoskit._base.plotting import COLOURS, GREY
from beoskit.report.style import panels, plain_label

_SAMPLES = {"data": "Data", "sphere": "Sphere", "gaussian": "Gaussian"}
_LINES = ["-", "--", ":"]
_KINDS = {"uniform": "Random directions", "data": "Directions through data points"}


def profile_figure(profile: pd.DataFrame, neurons: pd.DataFrame | None) -> Figure:
    """Draw g against the threshold, and each neuron at its own."""
    figure, axes = panels(2)
    axes[1].sharey(axes[0])
    for ax, (kind, title) in zip(axes, _KINDS.items(), strict=True):
        for (name, label), colour, line in zip(_SAMPLES.items(), COLOURS, _LINES, strict=False):
            rows = profile[(profile.directions == kind) & (profile["sample"] == name)]
            ax.plot(
                rows.threshold, rows.g_mean.mask(rows.g_mean == 0), line, color=colour, label=label
            )
            if name == "data":
                ax.fill_between(
                    rows.threshold, rows["g_q0.05"], rows["g_q0.95"], color=colour, alpha=0.15, lw=0
                )
        if neurons is not None:
            cutting = neurons[neurons.g > 0]
            ax.scatter(
                cutting.threshold.abs(),
                cutting.g,
                s=6,
                color=GREY,
                alpha=0.6,
                lw=0,
                label="Neurons",
            )
        ax.set(title=title, xlabel="Threshold t")
    if (profile.g_mean > 0).any():
        axes[0].set_yscale("log")
    axes[0].set_ylabel("Weight g(u, t)")
    axes[0].legend()
    return figure


def weights_figure(profiles: dict[str, pd.DataFrame]) -> Figure:
    """Draw the mean g of several named data sets against the threshold."""
    figure, (ax,) = panels(1)
    lines = [
        ax.plot(rows.threshold, rows.g_mean.mask(rows.g_mean == 0))[0] for rows in profiles.values()
    ]
    if any((rows.g_mean > 0).any() for rows in profiles.values()):
        ax.set_yscale("log")
    ax.set(xlabel="Threshold t", ylabel="Weight g(u, t)")
    ax.legend(
        lines, [plain_label(name, f"Set {place}", 60) for place, name in enumerate(profiles, 1)]
    )
    return figure


def depth_figure(depths: pd.DataFrame) -> Figure:
    """Draw T ↦ P(depth ≥ T), whose area is the mean depth."""
    figure, (ax,) = panels(height=2.4)
    n = len(depths)
    for (name, label), line in zip(_SAMPLES.items(), _LINES, strict=True):
        values = np.concatenate([[0.5 / n], np.sort(depths[name])])
        mean = f"{label}, mean {depths[name].mean():.2g}"
        ax.step(values, 1 - np.arange(n + 1) / n, line, where="post", label=mean)
    ax.set(xlabel="Depth T", ylabel="Rows at least this deep", xscale="log", xlim=(0.5 / n, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return figure


def plane_figure(tables: dict[str, pd.DataFrame], names: list[str]) -> Figure:
    """Draw g over every line in the plane, and the contours of depth."""
    figure, (left, right) = panels(2, height=3)
    g = tables["plane_weight"].pivot_table(index="threshold", columns="angle", values="g")
    mesh = left.pcolormesh(g.columns, g.index, g, rasterized=True)
    figure.colorbar(mesh, label="Weight g(u, t)")
    left.set(xlabel="Angle of u in degrees", ylabel="Threshold t", xticks=[0, 45, 90, 135, 180])

    depth = tables["plane_depth"].pivot_table(index="second", columns="first", values="depth")
    points = tables["plane_points"]
    right.scatter(points["first"], points["second"], s=3, color=GREY, alpha=0.35, lw=0)
    levels = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4]
    if min(depth.shape) > 1:
        right.clabel(
            right.contour(
                depth.columns, depth.index, depth, levels, colors=COLOURS[0], linewidths=1
            ),
            fontsize=7,
        )
    right.set(xlabel=plain_label(names[0], "Feature 1"), ylabel=plain_label(names[1], "Feature 2"))
    return figure
