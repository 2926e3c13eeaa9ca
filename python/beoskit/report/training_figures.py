"""Figures of one or more named training runs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from beoskit._base.plotting import COLOURS, GREY
from beoskit.experiments.outcome import COMMON_RATE, RARE_RATE
from beoskit.report.style import panels

Tables = Mapping[str, pd.DataFrame]

# A logarithmic axis cannot show zero, and Matplotlib overflows near float64's limit.
_DRAWABLE = (1e-30, 1e30)


def loss_figure(histories: Tables) -> Figure:
    """Draw the errors against the noisy labels, and against the clean ones."""
    figure, axes = panels(2)
    for ax, column, label in zip(
        axes, ["loss", "clean_mse"], ["Train MSE", "Clean MSE"], strict=True
    ):
        ax.set(xlabel="Step", ylabel=label, yscale="log")
        for name, history in histories.items():
            _curve(ax, history, column, name)
    axes[0].legend()
    return figure


def error_figure(curves: Mapping[str, "pd.Series[float]"], best_step: int | None) -> Figure:
    """Draw mean squared errors by step, and mark the step of the lowest held-out one."""
    figure, (ax,) = panels()
    for name, errors in curves.items():
        _curve(ax, errors.rename("error").reset_index(), "error", name)
    if best_step is not None:
        ax.axvline(best_step, color=GREY, linestyle=":", label="Lowest held-out error")
    ax.set(xlabel="Step", ylabel="MSE", yscale="log")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def sharpness_figure(histories: Tables, threshold: float) -> Figure:
    """Draw the sharpness against the stability threshold."""
    figure, (ax,) = panels()
    for name, history in histories.items():
        _curve(ax, history, "sharpness", name)
    ax.axhline(
        threshold, color=GREY, linestyle="--", linewidth=1, label=f"Threshold {threshold:.3g}"
    )
    ax.set(xlabel="Step", ylabel="Sharpness")
    highest = max(history.sharpness.max() for history in histories.values())
    if highest > 5 * threshold:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.15 * np.fmax(highest, threshold))
    ax.legend(loc="lower right", ncols=3)
    return figure


def size_figure(neurons: Tables) -> Figure:
    """Draw each neuron's size against its activation rate."""
    figure, axes = panels(len(neurons), share=True)
    for ax, colour, (name, table) in zip(axes, COLOURS, neurons.items(), strict=False):
        sizes = table["size"].clip(*_DRAWABLE)
        ax.scatter(table.activation_rate, sizes, s=7, color=colour, alpha=0.5, linewidths=0)
        _rate_axis(ax, name if len(neurons) > 1 else "")
    axes[0].set(ylabel="Size of the neuron", yscale="log")
    return figure


def activation_figure(neurons: Tables) -> Figure:
    """Draw a histogram of the activation rates."""
    figure, axes = panels(len(neurons), share=True)
    for ax, colour, (name, table) in zip(axes, COLOURS, neurons.items(), strict=False):
        rates = table.activation_rate
        ax.hist(rates, bins=np.linspace(0, 1, 51).tolist(), color=colour, rwidth=0.9)
        for rate in (RARE_RATE, COMMON_RATE):
            ax.axvline(rate, color=GREY, linestyle=":", linewidth=1)
        shares = (
            f"under {RARE_RATE:.0%}: {(rates < RARE_RATE).mean():.0%} of neurons\n"
            f"{RARE_RATE:.0%} to {COMMON_RATE:.0%}: "
            f"{rates.between(RARE_RATE, COMMON_RATE).mean():.0%} of neurons"
        )
        ax.text(0.98, 0.95, shares, transform=ax.transAxes, ha="right", va="top", fontsize=8)
        _rate_axis(ax, name if len(neurons) > 1 else "")
    axes[0].set_ylabel("Neurons")
    return figure


def _curve(ax: Axes, history: pd.DataFrame, column: str, name: str) -> None:
    rows = history[np.isfinite(history[column])]
    marker = "o" if len(rows) < 10 else ""
    ax.plot(rows.step, rows[column].clip(*_DRAWABLE), label=name, marker=marker, markersize=3)


def _rate_axis(ax: Axes, title: str) -> None:
    ax.set(xlabel="Activation rate", title=title)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
