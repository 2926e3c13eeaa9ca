"""The edge of stability along the user's own training loop."""

import math
from typing import TYPE_CHECKING

import numpy as np
from torch import nn
from torch.optim import Optimizer

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import whole_number
from beoskit._base.errors import InputError, NotFiniteError
from beoskit._base.randomness import Seed, seed_number
from beoskit.labelled.batches import count_rows
from beoskit.labelled.losses import Loss, Penalty
from beoskit.problems.adapter import Labelled, as_objective
from beoskit.problems.objective import Objective
from beoskit.training.plots import governing_column, plot_history
from beoskit.training.recorder import Recorder, is_due, minibatch_size
from beoskit.training.subject import TorchSubject

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class SharpnessMonitor:
    """Records the loss, the sharpness and the edge ratio while you train, and changes nothing.

    Create it before the loop, which measures step 0, and call `step` after each update. Give it an
    `Objective`, or a model with data as for `Hessian`; `loss` then has no default, because it must
    be the loop's own. With `optimizer`, the sharpness is over the parameters that it trains, and
    its settings and state are read at each measurement.

    The edge ratio is 1 at the edge of stability. Its `statistic` is "sharpness" for SGD, RMSprop,
    Adam and AdamW, preconditioned as they are; "batch" for those if you give the loop's
    `train_batch_size`; and "critical" for any other optimizer. Naming one of the last two leaves
    out the sharpness. For SAM, give its `sam_radius` and the optimizer that it is built on.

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
        model: nn.Module | Objective,
        x: ArrayLike = None,
        y: ArrayLike = None,
        *,
        loss: Loss | None = None,
        penalty: Penalty | None = None,
        optimizer: Optimizer | None = None,
        every: int = 25,
        top_k: int = 1,
        tol: float = 1e-3,
        batch_size: int | None = None,
        seed: Seed = 0,
        statistic: str = "auto",
        train_batch_size: int | None = None,
        sam_radius: float | None = None,
    ) -> None:
        self._every = whole_number("every", every)
        if loss is None and not isinstance(model, Objective):
            raise InputError("loss is missing. Give the loop's own, or give a bk.Objective.")
        objective = as_objective(
            model, x, y, "half_mse" if loss is None else loss, penalty, batch_size
        )
        rows = math.inf
        if isinstance(objective, Labelled):  # which copies them before the loop can change them
            rows = sum(count_rows(y) for _, y in objective.data.batches)
        size = minibatch_size("train_batch_size", train_batch_size, rows)
        self._subject = TorchSubject(objective, optimizer)
        self._recorder = Recorder(
            statistic, optimizer, batch_size=size, sam_radius=sam_radius,
            top_k=top_k, tol=tol, seed=seed_number(seed),
        )  # fmt: skip
        self._step = 0
        self._rows = [self._measure()]
        self._look_ahead()

    def step(self) -> float | None:
        """Count one update. If it is due, return the sharpness or the statistic named in its place.

        An even stride also measures the step after, to see both phases of the oscillation at the
        edge. Once the model has diverged the sharpness is NaN.
        """
        self._step += 1
        value = None
        if is_due(np.array(self._step), self._every):
            try:
                row = self._measure()
                value = row["sharpness" if "sharpness" in row else governing_column(row)]
            except NotFiniteError:
                row = {"step": self._step}
                if "threshold" in self._rows[0]:
                    row["threshold"] = self._recorder.threshold(self._subject)
                value = math.nan
            self._rows.append(row)
        self._look_ahead()
        return value

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each measurement.

        The columns are step, sharpness, any further eigenvalues, threshold, loss and edge_ratio,
        as far as they are measured: without an optimizer there is no threshold and no ratio.
        Where another statistic governs, it follows, and the threshold is its own:
        preconditioned_sharpness, critical_sharpness, or batch_sharpness and batch_sharpness_error.
        """
        import pandas as pd  # noqa: PLC0415 - slow to import

        table = pd.DataFrame(self._rows)
        first = ["step", *self._recorder.eigenvalue_columns, "threshold", "loss", "edge_ratio"]
        return table[[name for name in dict.fromkeys([*first, *table]) if name in table]]

    def plot(
        self, ax: "Axes | None" = None, *, label: str | None = None, column: str | None = None
    ) -> "Axes":
        """Draw a column of the history, on `ax` or in a new figure. See `TrainingRun.plot`."""
        return plot_history(self.history, ax, label, column)

    def _measure(self) -> dict[str, float]:
        found = self._recorder.measure(self._subject, self._step, with_loss=True)
        return {"step": self._step, **found}

    def _look_ahead(self) -> None:
        if self._recorder.follows_updates and is_due(np.array(self._step + 1), self._every):
            self._recorder.note(self._subject)
