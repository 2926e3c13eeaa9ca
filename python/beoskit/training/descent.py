"""The training loop, which goes from one observed step to the next."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.checks import require_memory
from beoskit._base.devices import HOST
from beoskit._base.errors import NotFiniteError
from beoskit._base.threads import cached_property
from beoskit.training.bounce import BOUNCE_STEPS, bounce
from beoskit.training.recorder import Derivatives, is_due
from beoskit.training.settings import TrainSettings
from beoskit.training.stepper import Stepper

Status = Literal["completed", "stopped", "diverged"]
_FIRST_COLUMNS = ("loss", "gradient_norm", "lr", "sharpness", "heldout_mse", "clean_mse")
_NEED_FORMULA = ("threshold", "edge_ratio", "preconditioned_sharpness")
_BYTES_FOR_STEP = 256


@dataclass(frozen=True)
class TrainingStep:
    """What a callback is shown: the run after `step` updates."""

    step: int
    row: dict[str, float]
    """This step's row of the history."""
    _make_network: Callable[[], nn.Module] = field(repr=False)

    @property
    def loss(self) -> float:
        """The training loss."""
        return self.row["loss"]

    @cached_property
    def network(self) -> Any:
        """A copy of the network, the callback's to keep or change."""
        return self._make_network()


@dataclass(frozen=True)
class Periodic:
    """A function, or None, to call every so many steps and at the last."""

    call: Any
    every: int

    def is_due(self, step: int, is_last: bool) -> bool:
        """Say whether the function is called at this step."""
        return self.call is not None and (is_last or step % self.every == 0)


class Descent:
    """A run in progress: its history, and the steps at which it is measured or saved."""

    def __init__(
        self, stepper: Stepper, settings: TrainSettings, steps: int, *, has_errors: bool
    ) -> None:
        needed = (steps + 1) * (_BYTES_FOR_STEP + 16 * settings.top_k)
        require_memory(needed, f"A history of {steps:,} steps", "Lower steps.")
        self.stepper, self._recorder, self.step = stepper, stepper.recorder, 0
        self._steps = np.arange(steps + 1)
        self._curvature_due = self._due(settings.sharpness_every)
        self._errors_due = self._due(settings.errors_every if has_errors else None)
        self._every, self._clip = settings.sharpness_every, settings.clip
        self._noted = self._noted_steps()
        self._confirm: Callable[[list[float]], None] | None = None

        self.columns: dict[str, np.ndarray] = {}
        eigenvalues = self._recorder.eigenvalue_columns if settings.sharpness_every else []
        self._order = [*_FIRST_COLUMNS, *eigenvalues, "threshold", "edge_ratio", "bounce"]
        for name in ["loss", "gradient_norm", "lr", *eigenvalues]:
            self._column(name)
        self.columns["lr"][:] = settings.lr * settings.warmup_factor(self._steps)

    def history(self) -> dict[str, np.ndarray]:
        """Return the rows so far, with a column for each thing that is measured."""
        names = [*self._order, *sorted(self.columns)]
        if self._recorder.loop.fault:  # which shows only after the first measurement
            names = [name for name in names if name not in _NEED_FORMULA]
        return {name: self.columns[name][: self.step + 1] for name in names if name in self.columns}

    def state(self) -> dict[str, Tensor]:
        """Return a copy of all that `restore` needs, as it is before this step is observed.

        The last step is always measured, and a longer run must not inherit that measurement.
        """
        rows = {
            f"history.{name}": torch.from_numpy(column[: self.step])
            for name, column in self.columns.items()
        }
        state = self.stepper.state() | self._recorder.trail.state(self.step) | rows
        return {name: part.detach().to(HOST, copy=True) for name, part in state.items()}

    def restore(
        self, step: int, state: dict[str, Tensor], confirm: Callable[[list[float]], None]
    ) -> None:
        """Resume from a stored `state`. `confirm` checks the first loss and gradient norm."""
        self.step, self._confirm = step, confirm
        self.stepper.restore(step, state)
        self._recorder.trail.restore(state)
        for name, rows in state.items():
            if name.startswith("history.") and not rows.isnan().all():
                self._column(name.removeprefix("history."))[:step] = rows.numpy()

    def run(
        self, callback: Periodic, save: Periodic, advance: Callable[[int], object]
    ) -> tuple[Status, nn.Module]:
        """Train to the end. `advance` is called with each number of steps that is done."""
        *stops, end = self._stops(callback, save)
        for stop in stops:
            first = self.step
            if ending := self._advance(stop, callback, save):
                return ending
            advance(stop - first)
        return self._advance(end, callback, save) or ("completed", self._copy_model())

    def _advance(
        self, stop: int, callback: Periodic, save: Periodic
    ) -> tuple[Status, nn.Module] | None:
        """Measure this step and train up to `stop`. Return a result if the run ends."""
        stepper, is_last = self.stepper, stop == len(self._steps)
        state = self.state() if save.is_due(self.step, is_last) else None
        # The model is observed first, since a pass through it may change its buffers.
        measured, is_shown = self._measure(), callback.is_due(self.step, is_last)
        if is_shown or is_last:
            self._copy_model = stepper.model_copier()

        rows = slice(self.step, stop)
        records = stepper.compute_gradients(self.columns["lr"][rows])
        if self._confirm is not None:
            self._confirm(records[0].tolist())
            self._confirm = None
        if state is not None:
            save.call(self.step, state, records[0].tolist())
        self.columns["loss"][rows], self.columns["gradient_norm"][rows] = records.T
        finite = np.isfinite(records).all(1)
        if not finite[0]:
            return "diverged", stepper.model_copier()()
        if self._curvature_due[self.step] and stepper.is_plain:
            measured["bounce"] = self._plain_bounce()
        for name, value in measured.items():
            self._column(name)[self.step] = value
        if is_shown and self._asks_to_stop(callback) and not is_last:
            return "stopped", self._copy_model()
        if is_last:
            return None

        if self._noted[self.step]:
            self._recorder.trail.add(self.step, stepper.subject.theta())
        is_finite = finite.all()
        self.step = stop if is_finite else self.step + int(finite.argmin())
        stepper.apply_updates(self.step)
        return None if is_finite else ("diverged", stepper.model_copier()())

    def _due(self, every: int | None) -> np.ndarray:
        if every is None:
            return np.zeros(len(self._steps), bool)
        due: np.ndarray = is_due(self._steps, every) | (self._steps == self._steps[-1])
        return due

    def _noted_steps(self) -> np.ndarray:
        """Say after which steps the parameters are kept. A longer run must keep the same."""
        if self._every is not None and self._recorder.statistic == "critical":
            return np.ones(len(self._steps), bool)
        if self._every is None or self.stepper.is_plain:
            return np.zeros(len(self._steps), bool)
        return np.asarray(
            is_due(self._steps[:, None] + 1 + np.arange(BOUNCE_STEPS), self._every).any(1)
        )

    def _plain_bounce(self) -> float:
        """Compute the bounce from the history: a plain update promises η ‖g‖², less clipping."""
        rows = slice(max(self.step - BOUNCE_STEPS, 0), self.step)
        norms, losses = self.columns["gradient_norm"][rows], self.columns["loss"]
        promised = float(self.columns["lr"][rows] @ (norms * np.minimum(norms, self._clip)))
        return bounce(losses[rows.start], losses[self.step], promised, self.stepper.dtype)

    def _column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            self.columns[name] = np.full(len(self._steps), np.nan)
        return self.columns[name]

    def _stops(self, *periodic: Periodic) -> list[int]:
        steps = self._steps
        strides = [self.stepper.most_steps]
        strides += [each.every for each in periodic if each.call is not None]
        regular = [steps % stride == 0 for stride in strides]
        pauses = np.logical_or.reduce(
            [*regular, self._curvature_due, self._errors_due, self._noted]
        )
        pauses[-1] = True
        return [*np.flatnonzero(pauses & (steps > self.step)).tolist(), len(steps)]

    def _measure(self) -> dict[str, float]:
        found = self.stepper.errors() if self._errors_due[self.step] else {}
        if self._curvature_due[self.step]:
            # On the way to diverging, curvature overflows before the loss does.
            with suppress(NotFiniteError):
                recorder, subject = self._recorder, self.stepper.subject
                point = Derivatives(subject.problem())
                if self.step > 0:  # warm-up has changed the step size since the last update
                    rates = self.columns["lr"][self.step - 1 : self.step + 1]
                    recorder.loop.plain_limit = subject.plain_limit() * rates[1] / rates[0]
                found |= recorder.measure(subject, point, self.step)
                if not (self.stepper.is_plain or self.stepper.has_no_whole_loss):
                    found["bounce"] = recorder.trail.measure(point.problem, self.step, point.loss)
        return found

    def _asks_to_stop(self, callback: Periodic) -> bool:
        row = {name: float(column[self.step]) for name, column in self.columns.items()}
        with self.stepper.paused():
            answer = callback.call(TrainingStep(self.step, row, self._copy_model))
        return isinstance(answer, bool | np.bool_) and bool(answer)
