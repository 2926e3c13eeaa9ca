"""The edge of stability along the user's own training loop."""

import copy
import math
import time
import warnings
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import positive_number, whole_number
from beoskit._base.errors import BeoskitWarning, InputError, NotFiniteError
from beoskit._base.randomness import Seed, generator_states, seed_number
from beoskit.labelled.batches import count_rows
from beoskit.labelled.losses import Loss, Penalty
from beoskit.problems.labelled_objective import LabelledObjective, as_objective
from beoskit.problems.objective import Objective
from beoskit.training.bounce import BOUNCE_STEPS
from beoskit.training.loop_detector import LoopDetector, flat_gradient
from beoskit.training.optimizers import KNOWN_OPTIMIZERS, GivenOptimizers, Optimizers
from beoskit.training.plots import governing_column, plot_history
from beoskit.training.recorder import (
    OTHER_UPDATE,
    Derivatives,
    Loop,
    Recorder,
    is_due,
    minibatch_size,
)
from beoskit.training.step_hooks import ObservedStep, StepHooks
from beoskit.training.subject import TorchModelInTraining

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_NOT_YET_SEEN = "The optimizer is a subclass, and no update of it has been seen yet."
_NOT_SEEN = "The weights changed without a call of the optimizer's step."
_FEW_ROWS = "train_batch_size is more than the monitor's rows. Give it at least two batches."


class SharpnessMonitor:
    """Records the loss, the sharpness and the edge ratio while you train, and changes nothing.

    Create it before the loop, which measures step 0, and call `step` after each update. It looks at
    the real updates to see whether the loop clips, uses minibatches, and follows a known formula.
    The edge ratio, which is 1 at the edge of stability, is given for SGD, RMSprop, Adam and AdamW.
    Otherwise `why_no_ratio` says why there is none, and the history's bounce remains.

    Parameters:
        model, x, y, penalty, batch_size: As for `Hessian`. The model may be an `Objective`.
        loss: The loop's own. It has no default.
        optimizer: The loop's optimizer, a wrapper of it, or a list of several. The measurements
            are then over the parameters that they train.
        every: The steps between measurements.
        top_k: How many eigenvalues to record.
        tol: Their tolerance.
        seed: Decides the solvers' starts, and the batches that are measured.
        statistic: "auto" or "sharpness" record the sharpness. "batch" and "critical" record batch
            sharpness or critical sharpness in its place.
        train_batch_size: The rows in one of the loop's steps, or "full". It is needed only where
            the loop uses minibatches and the monitor's data does not come in them.
        sam_radius: The radius of SAM. Give the optimizer that SAM is built on.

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
        optimizer: GivenOptimizers = None,
        every: int = 25,
        top_k: int = 1,
        tol: float = 1e-3,
        batch_size: int | None = None,
        seed: Seed = 0,
        statistic: str = "auto",
        train_batch_size: int | Literal["full"] | None = None,
        sam_radius: float | None = None,
    ) -> None:
        self._clock, self._every = time.perf_counter(), whole_number("every", every)
        if loss is None and not isinstance(model, Objective):
            raise InputError("loss is missing. Give the loop's own, or give a bk.Objective.")
        objective = as_objective(
            model, x, y, "half_mse" if loss is None else loss, penalty, batch_size
        )
        optimizers = Optimizers(optimizer)
        self._subject = TorchModelInTraining(objective, optimizers)
        self._hooks = StepHooks(optimizers)
        self._detector = _new_detector(objective, train_batch_size, statistic)
        loop, why = self._detector.loop, optimizers.why_no_limit()
        loop.sam_radius = positive_number("sam_radius", sam_radius or 0, or_zero=True)
        if loop.sam_radius and why:
            raise InputError(
                "sam_radius needs the optimizer that SAM is built on: SGD, RMSprop, Adam or AdamW."
            )
        if why and "maximize" in why:
            warnings.warn(why, BeoskitWarning, stacklevel=2)
        if any(type(each) not in KNOWN_OPTIMIZERS for each in optimizers.each):
            loop.fault = loop.fault or _NOT_YET_SEEN
        top_k, tol = whole_number("top_k", top_k), positive_number("tol", tol)
        self._recorder = Recorder(statistic, loop, top_k=top_k, tol=tol, seed=seed_number(seed))
        self._step, self._seconds, self._is_unpickled = 0, [0.0, 0.0], False
        self._rows = [self._measure(Derivatives(self._subject.problem()))]
        self._prepare_next_step()
        self._count_time(self._clock)

    def step(self) -> float | None:
        """Count one update. If it is due, return the sharpness or the statistic named in its place.

        An even stride also measures the step after, to see both phases of the oscillation at the
        edge. Once the model has diverged the sharpness is NaN.
        """
        start, seen, value = time.perf_counter(), self._hooks.take(), None
        self._step += 1
        is_measured = self._is_due(0)
        if seen:
            self._detector.see_length(seen)
            self._recorder.loop.plain_limit = seen.plain_limit
        try:
            if is_measured or (self._needs_first_step and seen):
                point = Derivatives(self._subject.problem())
                self._inspect(seen, point)
            if is_measured:
                self._rows.append(row := self._measure(point))
                value = row.get("sharpness", row.get(governing_column(row), math.nan))
        except NotFiniteError:
            if is_measured:
                limit, value = self._recorder.threshold(self._subject), math.nan
                self._rows.append(
                    {"step": self._step} | ({} if math.isnan(limit) else {"threshold": limit})
                )
        self._prepare_next_step()
        self._count_time(start)
        return value

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each measurement.

        The columns are step, sharpness, any further eigenvalues, threshold, loss, edge_ratio and
        bounce, as far as they are measured. Where another statistic governs, it follows, and the
        threshold is its own: preconditioned_sharpness, critical_sharpness, or batch_sharpness and
        batch_sharpness_error. Muon adds norm_sharpness.
        """
        import pandas as pd  # noqa: PLC0415 - slow to import

        table, eigenvalues = pd.DataFrame(self._rows), self._recorder.eigenvalue_columns
        first = ["step", *eigenvalues, "threshold", "loss", "edge_ratio", "bounce"]
        return table[[name for name in dict.fromkeys([*first, *table]) if name in table]]

    @property
    def latest(self) -> dict[str, float]:
        """The finite numbers of the last measurement, without its step, for a logger."""
        return {k: v for k, v in self._rows[-1].items() if k != "step" and math.isfinite(v)}

    @property
    def why_no_ratio(self) -> str | None:
        """Why the last measurement has no edge ratio, in words, or None."""
        return self._recorder.why_no_ratio(self._subject)

    @property
    def time_share(self) -> float:
        """The share of the time from its creation to its last `step` that it took itself."""
        return self._seconds[0] / self._seconds[1]

    def plot(
        self, ax: "Axes | None" = None, *, label: str | None = None, column: str | None = None
    ) -> "Axes":
        """Draw a column of the history.

        Parameters:
            ax, label, column: As for `TrainingRun.plot`.
        """
        return plot_history(self.history, ax, label, column)

    def state_dict(self) -> dict[str, Any]:
        """Return what `load_state_dict` needs. `torch.load` reads it with `weights_only=True`."""
        return {
            "format_version": 1,
            "step": self._step,
            "rows": [dict(row) for row in self._rows],
            "inspection": asdict(self._detector),
            "trail": self._recorder.trail.state(self._step + 1),
            "seconds": list(self._seconds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on with the history and the count of steps in a `state` from `state_dict`."""
        if not isinstance(state, dict) or state.get("format_version") != 1:
            raise InputError("This is not the state_dict of a SharpnessMonitor that beoskit knows.")
        known = copy.deepcopy(state["inspection"])
        self._recorder.loop = Loop(**known["loop"])
        self._detector = LoopDetector(**known | {"loop": self._recorder.loop})
        self._step, self._seconds = state["step"], list(state["seconds"])
        self._rows, self._clock = [dict(row) for row in state["rows"]], time.perf_counter()
        self._recorder.trail.restore(state["trail"])
        self._prepare_next_step(notes=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _clock=time.perf_counter(), _is_unpickled=True)

    @property
    def _needs_first_step(self) -> bool:
        return not (self._detector.has_begun or self._subject.why_no_limit())

    def _is_due(self, ahead: int) -> bool:
        return bool(is_due(np.array(self._step + ahead), self._every))

    def _prepare_next_step(self, *, notes: bool = True) -> None:
        """Keep the parameters and watch the next update, if a measurement will need them."""
        self._hooks.take()
        is_first, is_last = self._needs_first_step, self._is_due(1)
        if is_first or any(map(self._is_due, range(1, BOUNCE_STEPS + 1))):
            if notes:
                self._recorder.trail.add(self._step, self._subject.theta())
            if is_first:
                self._draws = generator_states(self._subject.trained[0].device)
            self._hooks.expect(replays=(is_first or is_last) and not self._subject.why_no_limit())

    def _inspect(self, seen: ObservedStep | None, point: Derivatives) -> None:
        """Bring what is known of the loop up to date with its last update."""
        detector, loop, problem = self._detector, self._recorder.loop, point.problem
        theta = problem.theta
        earlier = self._recorder.trail.before(self._step, theta)
        has_moved = not all(torch.equal(each, theta) for each in earlier[-1:])
        if self._is_unpickled and not (has_moved or seen):
            raise InputError(
                "This monitor was unpickled with a copy of the model, which nothing trains. Save "
                "its state_dict(), and give that to load_state_dict of a new monitor."
            )
        self._is_unpickled = False
        if self._subject.why_no_limit() or not earlier or loop.fault in (OTHER_UPDATE, _FEW_ROWS):
            return
        if seen is None:
            loop.fault = loop.fault if torch.equal(earlier[-1], theta) else _NOT_SEEN
            return
        given = flat_gradient(seen, self._subject.trained, theta)
        is_first, sharpness = not detector.has_begun, self._rows[-1].get("sharpness", 0)
        loop.fault = None if seen.follows_formula() else OTHER_UPDATE
        if given is not None and not loop.fault:
            if is_first:
                detector.begin(given, problem, earlier[-1], self._draws, sharpness)
            loop.fault = detector.compare(seen, given, problem, earlier[-1], sharpness)
        else:
            detector.has_begun = True
        # Noisy gradients show clipping only over several steps.
        is_early = is_first or (len(self._rows) == 1 and not detector.is_exact)
        if is_early and replace(loop, plain_limit=None) != self._assumed:
            for row in self._rows:  # they were measured before anything was known of the loop
                for name in ("threshold", "edge_ratio", "preconditioned_sharpness"):
                    row.pop(name, None)

    def _measure(self, point: Derivatives) -> dict[str, float]:
        self._assumed = replace(self._recorder.loop, plain_limit=None)
        row = {"step": self._step, **self._recorder.measure(self._subject, point, self._step)}
        if self._subject.optimizers.each:
            row["bounce"] = self._recorder.trail.measure(point.problem, self._step, point.loss)
        return row | {"loss": point.loss}

    def _count_time(self, start: float) -> None:
        now = time.perf_counter()
        self._seconds = [self._seconds[0] + now - start, self._seconds[1] + now - self._clock]
        self._clock = now


def _new_detector(objective: Objective, stated: int | str | None, statistic: str) -> LoopDetector:
    """Return what is known of the loop's batches before it starts."""
    rows: float = math.inf
    # An Objective's batches stand for the loop's, whatever their size. Ranks must decide alike.
    own = 1 if max(objective._ranks.gather(len(objective._batches))) > 1 else None
    if isinstance(objective, LabelledObjective):
        rows = sum(count_rows(y) for _, y in objective.data.batches)
        own = objective.data.loader_size
    if stated is None:
        return LoopDetector(Loop(own if statistic == "batch" else None), False, own)
    if stated == "full":
        return LoopDetector(Loop(), True, own)
    size = whole_number("train_batch_size", stated)
    loop = Loop(minibatch_size(size, rows), fault=_FEW_ROWS if size > rows else None)
    return LoopDetector(loop, True, own)
