"""Draws a history, so that several can share one pair of axes."""

from typing import TYPE_CHECKING

import numpy as np

from beoskit._base.checks import one_of
from beoskit._base.plotting import GREY, as_text, axes_to_draw_on, style_for

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

GOVERNING_COLUMNS = (
    "batch_sharpness",
    "critical_sharpness",
    "preconditioned_sharpness",
    "sharpness",
)
"""The threshold of a history belongs to the first of these that it has."""
_TITLES = {
    "lr": "Step size",
    "heldout_mse": "Held-out MSE",
    "clean_mse": "Clean MSE",
    "heldout_loss": "Held-out loss",
}
_LOGARITHMIC = ("loss", "gradient_norm", "heldout_mse", "clean_mse", "heldout_loss", "clean_loss")
_THE_EDGE, _MIXED = "the edge", "Edge ratio, or bounce"


def governing_column(columns: "pd.Index[str] | dict[str, float]") -> str:
    """Return the name of the statistic that the threshold is a limit on, or else the ratio's."""
    return next((name for name in GOVERNING_COLUMNS if name in columns), "edge_ratio")


def plot_history(
    history: "pd.DataFrame", ax: "Axes | None", label: str | None, column: str | None
) -> "Axes":
    """Draw one column against the step."""
    column = one_of("column", column or _default_column(history, label), list(history.columns[1:]))
    ax = axes_to_draw_on(ax)
    with style_for(ax):
        _draw(history, ax, label, column)
    return ax


def _draw(history: "pd.DataFrame", ax: "Axes", label: str | None, column: str) -> None:
    rows = history[np.isfinite(history[column])]
    name = column.replace("_", " ") if label is None else as_text(label)
    # On shared axes, a bounce must not pass for a ratio.
    is_mixed = {column, ax.get_ylabel().lower().replace(" ", "_")} == {"edge_ratio", "bounce"}
    is_mixed |= ax.get_ylabel() == _MIXED
    name += " (bounce)" * (column == "bounce" and label is not None)
    (line,) = ax.plot(rows.step, rows[column], label=name)
    colour = line.get_color()

    if column == "sharpness":
        for other in history.columns[history.columns.str.startswith("eigenvalue_")]:
            own = {"label": other.replace("_", " ")} if label is None else {"color": colour}
            ax.plot(rows.step, rows[other], alpha=1 if label is None else 0.4, **own)
    if column == "batch_sharpness":
        low, high = (rows[column] + sign * rows.batch_sharpness_error for sign in (-1, 1))
        ax.fill_between(rows.step, low, high, color=colour, alpha=0.2, linewidth=0)
    if column == governing_column(history.columns) and "threshold" in rows:
        own = {"label": "threshold", "color": "black"} if label is None else {"color": colour}
        ax.plot(rows.step, rows.threshold, "--", linewidth=1, **own)
    if column in ("edge_ratio", "bounce") and all(each.get_gid() != _THE_EDGE for each in ax.lines):
        ax.axhline(1, color=GREY, linestyle="--", linewidth=1, gid=_THE_EDGE)
    if column in _LOGARITHMIC and (rows[column] > 0).all():
        ax.set_yscale("log")

    ax.set(xlabel="Step", ylabel=_TITLES.get(column, column.replace("_", " ").capitalize()))
    if is_mixed:
        ax.set_ylabel(_MIXED)
    if label is not None or column in GOVERNING_COLUMNS:
        ax.legend()


def _default_column(history: "pd.DataFrame", label: str | None) -> str:
    # A label means shared axes, where only the ratio compares one optimizer with another.
    wanted = [governing_column(history.columns), "sharpness", "loss"]
    wanted = (
        wanted if label is None and "threshold" in history else ["edge_ratio", "bounce", *wanted]
    )
    return next(
        (name for name in wanted if name in history and history[name].notna().any()), "loss"
    )
