"""The result of training."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from beoskit.training.descent import Status
from beoskit.training.plots import plot_history

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class TrainingRun:
    """The result of `train`."""

    network: Any
    """A copy of the model, of its own class, as at the history's last row."""
    history: "pd.DataFrame"
    """Row s describes the parameters after s updates. A step that was not measured has NaN.

    The columns are step, loss, gradient_norm (before clipping) and lr (of the next update). In
    minibatches, the loss and the norm are those of the next batch. `sharpness_every` adds the
    columns of `SharpnessMonitor`. `heldout` adds heldout_mse and `clean_labels` adds clean_mse, or
    heldout_loss and clean_loss for a loss that is no squared error. Weight decay is in no loss or
    eigenvalue.
    """
    status: Status
    """"completed", "stopped" by the callback, or "diverged"."""
    threshold: float
    """The limit on the governing statistic at the full step size: 2/lr for plain descent."""
    why_no_ratio: str | None = field(default=None, repr=False)
    """Why the optimizer has no edge ratio and no threshold, in words."""
    _collapse: str | None = field(default=None, repr=False)
    """How it collapsed, in a sentence."""

    @property
    def collapsed(self) -> bool:
        """Whether the run did not diverge, but ended as a constant or with a blown-up loss."""
        return self._collapse is not None

    def plot(
        self, ax: "Axes | None" = None, *, label: str | None = None, column: str | None = None
    ) -> "Axes":
        """Draw a column of the history.

        Parameters:
            ax: The axes to draw on. The default is a new figure.
            label: The run's name in the legend, as plain text. With it, the default column is the
                edge ratio, so that any runs can share axes.
            column: The column to draw. The default is the statistic that governs the run, beside
                its threshold. Without one it is the bounce, or else the loss.
        """
        return plot_history(self.history, ax, label, column)
