"""Sharpness along the user's own training loop."""

import math
import warnings
from typing import TYPE_CHECKING

import numpy as np
from torch import nn
from torch.optim import Optimizer

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import whole_number
from beoskit._base.errors import BeoskitWarning, NotFiniteError
from beoskit._base.plotting import axes_to_draw_on
from beoskit._base.randomness import Seed
from beoskit.problems.batches import Data
from beoskit.problems.choice import choose_problem
from beoskit.problems.losses import Loss, Penalty
from beoskit.training.optimizers import parameters_of, threshold_of
from beoskit.training.tracker import EigenTracker, is_due

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class SharpnessMonitor:
    """Records full-batch sharpness while you train, and changes nothing about the training.

    Create it before the loop, which measures step 0, and call `step` after each update. The data,
    `loss` and `penalty` are as for `Hessian`; `loss` has no default, because it must be the loop's
    own. With `optimizer`, the sharpness is over the parameters that it trains, and the threshold is
    read from it at each measurement, if it is a `torch.optim.SGD`.

    >>> import beoskit as bk, torch
    >>> net, x = bk.TwoLayerReLU.random(3, 8), bk.Sphere(3).sample(20)
    >>> sgd = torch.optim.SGD(net.parameters(), lr=0.1)
    >>> monitor = bk.SharpnessMonitor(net, x, x[:, 0], loss="mse", optimizer=sgd, every=5)
    >>> for _ in range(10):
    ...     sgd.zero_grad()
    ...     torch.nn.functional.mse_loss(net(x), x[:, 0]).backward()
    ...     sgd.step()
    ...     _ = monitor.step()
    >>> monitor.history[["step", "threshold"]].to_dict("list")
    {'step': [0, 5, 10], 'threshold': [20.0, 20.0, 20.0]}
    """

    def __init__(
        self,
        model: nn.Module,
        x: ArrayLike,
        y: ArrayLike = None,
        *,
        loss: Loss,
        penalty: Penalty | None = None,
        optimizer: Optimizer | None = None,
        every: int = 25,
        top_k: int = 1,
        tol: float = 1e-3,
        batch_size: int | None = None,
        seed: Seed = 0,
    ) -> None:
        self._model, self._loss, self._optimizer = model, loss, optimizer
        self._every = whole_number("every", every)
        self._penalty, self._data = penalty, Data(x, y, batch_size)
        _ = self._data.batches  # copied now, before the loop can change them
        self._tracker = EigenTracker(top_k, tol, seed)
        self._step = 0
        self._rows = [[0, *self._eigenvalues(), threshold_of(optimizer)]]
        if optimizer is not None and math.isnan(self._rows[0][-1]):
            message = "Only an SGD whose groups share their settings has one stability threshold."
            warnings.warn(message, BeoskitWarning, stacklevel=2)

    def step(self) -> float | None:
        """Count one update. Return the sharpness if it is due, and else None.

        An even stride also measures the step after, to see both phases of the oscillation at the
        edge. Once the model has diverged the sharpness is NaN.
        """
        self._step += 1
        if not is_due(np.array(self._step), self._every):
            return None
        try:
            values = self._eigenvalues()
        except NotFiniteError:
            values = [math.nan] * len(self._tracker.columns)
        self._rows.append([self._step, *values, threshold_of(self._optimizer)])
        return values[0]

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each measurement: step, sharpness, any further eigenvalues, and threshold."""
        import pandas as pd  # noqa: PLC0415 - slow to import

        return pd.DataFrame(self._rows, columns=["step", *self._tracker.columns, "threshold"])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the history, on `ax` or in a new figure."""
        ax, history = axes_to_draw_on(ax), self.history
        for column in self._tracker.columns:
            ax.plot(history.step, history[column], label=column.replace("_", " "))
        if history.threshold.notna().any():
            ax.plot(history.step, history.threshold, "k--", linewidth=1, label="threshold")
        ax.set(xlabel="Step", ylabel="Eigenvalue of the Hessian")
        ax.legend()
        return ax

    def _eigenvalues(self) -> list[float]:
        trained = parameters_of(self._optimizer)
        problem = choose_problem(
            self._model, self._data, self._loss, self._penalty, trained=trained
        )
        return self._tracker.measure(problem.hessian(), self._step)
