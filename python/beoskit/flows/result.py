"""What a flow returns, and its picture."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import nn

from beoskit._base.checks import one_of
from beoskit._base.plotting import GREY, as_text, axes_to_draw_on, new_panels, style_for
from beoskit.training.descent import Status

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


_TITLES = {
    "loss": "Loss",
    "sharpness": "Sharpness",
    "variance": "Variance about the midpoint",
    "distance": "Distance to GD's midpoint",
}
# The ids of the two axes of a figure that `plot` made, with what each shows.
_PANELS = {"flow-loss": "loss", "flow-sharpness": "sharpness"}


@dataclass(frozen=True)
class Flow:
    """The result of `central_flow` and `gradient_flow`."""

    network: nn.Module
    """A copy of the model, with the parameters of the history's last row."""
    history: "pd.DataFrame"
    """Row s describes the flow after the time of s steps of gradient descent.

    The columns are step, and the flow's own loss, gradient_norm and sharpness. Then come its
    predictions for descent: predicted_loss, the variance about the midpoint, and the rank of that
    oscillation. With `compare` there are also the distance to descent's midpoint, and descent's own
    gd_loss, gd_sharpness (at the midpoint) and gd_variance.
    """
    status: Status
    """"completed", "diverged", or "stopped": by Ctrl-C, or by a limit that a warning names."""
    threshold: float
    """The limit on the sharpness, 2/lr."""
    _name: str = field(repr=False)

    def plot(
        self, ax: "Axes | None" = None, *, label: str | None = None, column: str | None = None
    ) -> "Axes":
        """Draw the flow's prediction, over gradient descent's own curve if that ran alongside.

        Parameters:
            ax: The axes to draw on. Give those that another flow's `plot` returned to share its
                figure.
            label: The flow's name in the legend.
            column: "loss", "sharpness", "variance" or "distance". By default a new figure has a
                panel for each of the first two, and axes of your own get the loss.
        """
        if ax is None and column is None:
            ax, other = new_panels(2)
            for panel, name in zip((ax, other), _PANELS, strict=True):
                panel.set_gid(name)
        ax = axes_to_draw_on(ax)
        panels = [(ax, column or "loss")]
        if column is None and ax.get_gid() in _PANELS:
            panels = [(p, _PANELS[gid]) for p in ax.figure.axes if (gid := p.get_gid()) in _PANELS]
        for panel, name in panels:
            with style_for(panel):
                self._draw(panel, name, self._name if label is None else as_text(label))
        return ax

    def _draw(self, ax: "Axes", column: str, label: str) -> None:
        history, drawn = self.history, {line.get_label() for line in ax.lines}
        one_of("column", column, [name for name in _TITLES if name in history])

        def once(name: str) -> str | None:
            return None if name in drawn else name

        if (own := history.get(f"gd_{column}")) is not None:
            ax.plot(history.step, own, color=GREY, alpha=0.6, linewidth=0.7, label=once("GD"))
        shown = history["predicted_loss" if column == "loss" else column]
        ax.plot(history.step, shown, label=label, zorder=3)
        if column == "sharpness":
            ax.axhline(
                self.threshold, color="black", linestyle="--", linewidth=1, label=once("2/η")
            )
        if column == "loss" and 0 < 10 * shown.min() < shown.max():
            ax.set_yscale("log")
        ax.set(xlabel="Step", ylabel=_TITLES[column])
        ax.legend()
