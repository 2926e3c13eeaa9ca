"""Runs the descent kernel from one observed step to the next."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import wide_device
from beoskit._base.errors import NotFiniteError
from beoskit._kernels import ops
from beoskit._kernels.interface import Objective
from beoskit.network import TwoLayerReLU, Weights
from beoskit.training.measurements import Measurement
from beoskit.training.tracker import EigenTracker, is_due

Status = Literal["completed", "stopped", "diverged"]
COLUMNS = ("loss", "gradient_norm", "lr", "sharpness", "heldout_mse", "clean_mse")

# One kernel call does at most about this many multiply-adds, so that a progress bar keeps moving.
_WORK_IN_CPU_CALL, _WORK_IN_GPU_CALL = 2e10, 1e12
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


@dataclass(frozen=True)
class Periodic:
    """A function, or None, to call every so many steps and at the last."""

    call: Any
    every: int

    def is_due(self, step: int, is_last: bool) -> bool:
        """Say whether to call it now."""
        return self.call is not None and (is_last or step % self.every == 0)


@dataclass
class Descent:
    """A run in progress. `weights` is the network after `step` updates."""

    objective: Objective
    weights: Weights
    rates: np.ndarray
    """The step size of the update that follows each row of the history."""
    measurements: list[Measurement]
    tracker: EigenTracker
    step: int = 0

    def __post_init__(self) -> None:
        names = [*COLUMNS, *(name for each in self.measurements for name in each.columns)]
        self.columns = {name: np.full(len(self.rates), np.nan) for name in names}
        self.columns["lr"][:] = self.rates
        self._velocity = torch.zeros_like(self.weights.theta)
        self._due = [is_due(np.arange(len(self.rates)), each.every) for each in self.measurements]
        for due in self._due:
            due[-1] = True

    def state(self) -> dict[str, Tensor]:
        """Return all that `restore` needs, as it is before this step is observed.

        The last step is always measured, and a longer run must not inherit that measurement.
        """
        rows = {
            f"history.{name}": torch.from_numpy(column[: self.step])
            for name, column in self.columns.items()
        }
        vectors = {} if self.tracker.vectors is None else {"eigenvectors": self.tracker.vectors}
        return {"theta": self.weights.theta, "velocity": self._velocity, **vectors, **rows}

    def restore(self, step: int, state: dict[str, Tensor]) -> None:
        """Go on from the `state` of this step."""
        device = self.weights.theta.device
        self.step, self._velocity = step, state["velocity"].to(device)
        self.weights = replace(self.weights, theta=state["theta"].to(device))
        self.tracker.vectors = state.get("eigenvectors")
        for name, column in self.columns.items():
            column[:step] = state[f"history.{name}"].numpy()

    def run(self, callback: Periodic, save: Periodic, advance: Callable[[int], object]) -> Status:
        """Descend to the end, telling `advance` of each number of steps done."""
        for stop in self._stops(callback, save):
            is_last = stop == len(self.rates)
            if save.is_due(self.step, is_last):
                save.call(self.step, self.state())
            # A step's loss comes with the update that leaves it, so it is observed in hindsight.
            after, velocity = self._descend(stop)
            rows = slice(self.step, stop)
            finite = np.isfinite(self.columns["loss"][rows] + self.columns["gradient_norm"][rows])
            if not finite[0]:
                return "diverged"
            self._measure()
            if callback.is_due(self.step, is_last) and self._asks_to_stop(callback) and not is_last:
                return "stopped"
            if not finite.all():
                self.weights, self.step = after, self.step + int(finite.argmin())
                return "diverged"
            if not is_last:
                advance(stop - self.step)
                self.weights, self._velocity, self.step = after, velocity, stop
        return "completed"

    def _stops(self, *periodic: Periodic) -> list[int]:
        steps = np.arange(len(self.rates))
        work = _WORK_IN_CPU_CALL if self.weights.theta.is_cpu else _WORK_IN_GPU_CALL
        step_work = len(self.objective.labels) * len(self.weights.theta)
        strides = [int(np.clip(work / step_work, 1, _MOST_STEPS_IN_CALL))]
        strides += [each.every for each in periodic if each.call is not None]
        pauses = np.logical_or.reduce([*(steps % stride == 0 for stride in strides), *self._due])
        pauses[-1] = True
        return [*np.flatnonzero(pauses & (steps > self.step)).tolist(), len(steps)]

    def _descend(self, stop: int) -> tuple[Weights, Tensor]:
        theta, velocity = self.weights.theta.clone(), self._velocity.clone()
        rows = slice(self.step, stop)
        rates = torch.from_numpy(self.rates[rows]).to(wide_device(theta.device))
        records = ops.descend(self.objective, theta, velocity, rates).cpu().numpy()
        self.columns["loss"][rows], self.columns["gradient_norm"][rows] = records.T
        return replace(self.weights, theta=theta), velocity

    def _measure(self) -> None:
        for measurement, due in zip(self.measurements, self._due, strict=True):
            if not due[self.step]:
                continue
            # On the way to diverging, curvature overflows before the loss does.
            with suppress(NotFiniteError):
                values = measurement.take(self.weights, self.step)
                for name, value in zip(measurement.columns, values, strict=True):
                    self.columns[name][self.step] = value

    def _asks_to_stop(self, callback: Periodic) -> bool:
        row = {name: float(column[self.step]) for name, column in self.columns.items()}
        answer = callback.call(TrainingStep(self.step, row, self.weights))
        return isinstance(answer, bool | np.bool_) and bool(answer)
