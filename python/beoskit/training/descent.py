"""Runs the descent kernel from one observed step to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from beoskit._kernels import ops
from beoskit._kernels.interface import Objective
from beoskit.network import TwoLayerReLU, Weights
from beoskit.training.measurements import Measurement

Status = Literal["completed", "stopped", "diverged"]
COLUMNS = ("loss", "gradient_norm", "lr", "sharpness", "heldout_mse", "clean_mse")

# One kernel call does at most about this many multiply-adds, so that a progress bar keeps moving.
_WORK_IN_CALL = 2e10
_MOST_STEPS_IN_CALL = 1000


@dataclass(frozen=True)
class TrainingStep:
    """What a callback is shown: the run after `step` updates."""

    step: int
    row: dict[str, float]
    """This step's row of the history."""
    _weights: Weights = field(repr=False)

    @property
    def loss(self) -> float:
        """The training loss."""
        return self.row["loss"]

    @cached_property
    def network(self) -> TwoLayerReLU:
        """A copy of the network, the callback's to keep or change."""
        return self._weights.to_network()


@dataclass
class Descent:
    """A run in progress. `weights` is the network after `step` updates."""

    objective: Objective
    weights: Weights
    rates: np.ndarray
    """The step size of the update that follows each row of the history."""
    measurements: list[Measurement]
    callback: Callable[[TrainingStep], object] | None
    callback_every: int
    step: int = 0

    def __post_init__(self) -> None:
        self.columns = {name: np.full(len(self.rates), np.nan) for name in COLUMNS}
        self.columns["lr"][:] = self.rates
        steps = np.arange(len(self.rates))
        self._due = [measurement.is_due(steps) for measurement in self.measurements]
        self._calls_back = (steps % self.callback_every == 0) & (self.callback is not None)
        for due in self._due:
            due[-1] = True
        self._calls_back[-1] = self.callback is not None

        step_work = len(self.objective.labels) * len(self.weights.theta)
        stride = int(np.clip(_WORK_IN_CALL / step_work, 1, _MOST_STEPS_IN_CALL))
        pauses = np.logical_or.reduce([steps % stride == 0, self._calls_back, *self._due])
        pauses[-1] = True
        self._pauses = [*np.flatnonzero(pauses).tolist(), len(steps)]

    def run(self, advance: Callable[[int], object]) -> Status:
        """Descend to the end, telling `advance` of each number of steps done."""
        for stop in self._pauses[1:]:
            # A step's loss comes with the update that leaves it, so it is observed in hindsight.
            after = self._descend(self.weights, stop)
            rows = slice(self.step, stop)
            finite = np.isfinite(self.columns["loss"][rows] + self.columns["gradient_norm"][rows])
            if not finite[0]:
                return "diverged"
            is_last = stop == len(self.rates)
            if self._observe() and not is_last:
                return "stopped"
            if not finite.all():
                self.weights, self.step = after, self.step + int(finite.argmin())
                return "diverged"
            if not is_last:
                advance(stop - self.step)
                self.weights, self.step = after, stop
        return "completed"

    def _descend(self, weights: Weights, stop: int) -> Weights:
        theta = weights.theta.clone()
        rows = slice(self.step, stop)
        rates = torch.from_numpy(self.rates[rows]).to(theta.device)
        records = ops.descend(self.objective, theta, torch.zeros_like(theta), rates).cpu().numpy()
        self.columns["loss"][rows], self.columns["gradient_norm"][rows] = records.T
        return replace(weights, theta=theta)

    def _observe(self) -> bool:
        """Take the measurements that are due, and say whether the callback asks to stop."""
        for measurement, due in zip(self.measurements, self._due, strict=True):
            if due[self.step]:
                self.columns[measurement.column][self.step] = measurement.take(self.weights)
        if self.callback is None or not self._calls_back[self.step]:
            return False
        row = {name: float(column[self.step]) for name, column in self.columns.items()}
        answer = self.callback(TrainingStep(self.step, row, self.weights))
        return isinstance(answer, bool | np.bool_) and bool(answer)
