"""Full-batch gradient descent on a two-layer ReLU network."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import require_memory, whole_number
from beoskit._base.errors import InputError, InputTypeError, TrainingWarning
from beoskit._base.formats import identity
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed
from beoskit._kernels import ops
from beoskit.network import TwoLayerReLU, Weights
from beoskit.problems.fused import FusedProblem
from beoskit.problems.snapshot import Sample
from beoskit.training.checkpoint import Checkpoint
from beoskit.training.descent import Descent, Periodic, Status, TrainingStep
from beoskit.training.health import collapse, count_shared_rows, shared_rows_warning
from beoskit.training.measurements import error_measurement, sharpness_measurement
from beoskit.training.settings import Settings
from beoskit.training.tracker import EigenTracker

if TYPE_CHECKING:
    import pandas as pd

_BYTES_FOR_STEP = 160


@dataclass(frozen=True)
class TrainingRun:
    """The result of `train`."""

    network: TwoLayerReLU
    """A new network, that of the history's last row."""
    history: "pd.DataFrame"
    """Row s describes the parameters after s updates. What was not measured is NaN.

    The columns are step, loss, gradient_norm (before clipping), lr (of the next update), sharpness,
    heldout_mse and clean_mse. The last two are mean squared errors, whatever the loss. With
    `top_k` there are also eigenvalue_2 and so on. Weight decay is in none of them.
    """
    status: Status
    """"completed", "stopped" by the callback, or "diverged"."""
    threshold: float
    """The sharpness above which the descent is unstable: 2/lr, or see `stability_threshold`."""
    _collapse: str | None = field(default=None, repr=False)
    """How it collapsed, in a sentence."""

    @property
    def collapsed(self) -> bool:
        """Whether the run did not diverge, but ended with a dead network or a blown-up loss."""
        return self._collapse is not None


def train(
    model: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    steps: int,
    loss: str = "half_mse",
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    clip: float | None = None,
    warmup: int = 0,
    sharpness_every: int | None = None,
    sharpness_tol: float = 1e-3,
    top_k: int = 1,
    heldout: tuple[ArrayLike, ArrayLike] | None = None,
    clean_labels: ArrayLike = None,
    errors_every: int = 25,
    callback: Callable[[TrainingStep], object] | None = None,
    callback_every: int = 1,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_every: int = 1000,
    progress: bool | str = False,
    seed: Seed = 0,
) -> TrainingRun:
    """Train a copy of a two-layer `model` by gradient descent on all of (x, y).

    Frozen parameters stay. `momentum`, `nesterov` and `weight_decay` are those of
    `torch.optim.SGD`, and act after a gradient longer than `clip` has been shortened to it. Update
    s, counted from 1, has the step size lr · min(1, s / warmup).

    The `top_k` eigenvalues are measured every `sharpness_every` steps, to `sharpness_tol`, with
    `seed` for the eigen-solver. The errors on `heldout`, a pair (x, y), and against the noiseless
    `clean_labels` of `x` are measured every `errors_every` steps. An even stride also measures the
    step after, to see both phases of the period-2 oscillation; the last step is always measured.

    `callback` is given a `TrainingStep` every `callback_every` steps and at the last, and stops the
    run by returning True. `progress` shows a bar, with that title if it is text. The file
    `checkpoint` is written every `checkpoint_every` steps and at the last; the same call then
    resumes from it, and one with more steps extends the run. None of these, and no measurement,
    changes a bit of the result.

    It warns of a run that diverges or collapses, and of held-out rows that are also in `x`.

    >>> import beoskit as bk
    >>> x = bk.Sphere(5).sample(40)
    >>> run = bk.train(bk.TwoLayerReLU.random(5, 32), x, x[:, 0], lr=0.5, steps=200)
    >>> run.status, len(run.history), bool(run.history.loss.iloc[-1] < 0.001)
    ('completed', 201, True)
    """
    settings = Settings(
        lr=lr, loss=loss, warmup=warmup, clip=math.inf if clip is None else clip,
        momentum=momentum, nesterov=nesterov, weight_decay=weight_decay,
        sharpness_every=sharpness_every, errors_every=errors_every,
        top_k=top_k, sharpness_tol=sharpness_tol, seed=seed,
    )  # fmt: skip
    steps = whole_number("steps", steps, least=0)
    if not (callback is None or callable(callback)):
        raise InputTypeError(f"callback must be a function, not {type(callback).__name__}.")
    observer = Periodic(callback, whole_number("callback_every", callback_every))
    save = Periodic(None, whole_number("checkpoint_every", checkpoint_every))
    weights = Weights.of(model)
    data = _checked_data(weights, x, y, heldout, clean_labels)
    descent = _descent(weights, data, settings, steps)
    if checkpoint is not None:
        save = replace(save, call=_resume(descent, checkpoint, settings, data).save)
    if data.heldout and (shared := count_shared_rows(data.heldout[0], data.x)):
        advice = "Two samples with the same seed begin alike: give both one generator as the seed."
        message = f"{shared_rows_warning(shared, len(data.heldout[0]))} {advice}"
        warnings.warn(message, TrainingWarning, stacklevel=2)
    with progress_bar(progress, steps, "step", done=descent.step) as bar:
        status = descent.run(observer, save, bar.update)
    return _result(descent, status, settings)


@dataclass(frozen=True)
class _Data:
    """The arrays of a run, in the network's dtype. A list is empty where nothing was given."""

    x: Tensor
    y: Tensor
    heldout: list[Tensor]
    clean: list[Tensor]


def _checked_data(
    weights: Weights,
    x: ArrayLike,
    y: ArrayLike,
    heldout: tuple[ArrayLike, ArrayLike] | None,
    clean: ArrayLike,
) -> _Data:
    x = weights.inputs(x)
    data = _Data(x, weights.labels(y, x), [], [])
    if heldout is not None:
        if not isinstance(heldout, tuple | list) or len(heldout) != 2:
            raise InputError("heldout must be a pair (x, y).")
        inputs = weights.inputs(heldout[0], "heldout x")
        data.heldout.extend([inputs, weights.labels(heldout[1], inputs, "heldout y")])
    if clean is not None:
        data.clean.append(weights.labels(clean, x, "clean_labels"))
    return data


def _descent(weights: Weights, data: _Data, settings: Settings, steps: int) -> Descent:
    needed = (steps + 1) * (_BYTES_FOR_STEP + 16 * settings.top_k)
    require_memory(needed, f"A history of {steps:,} steps", "Lower steps.")
    sample, every = Sample(data.x, data.y), settings.errors_every
    tracker = EigenTracker(settings.top_k, settings.sharpness_tol, settings.seed)
    problem = FusedProblem(weights, sample, settings.scale, rough=tracker.is_rough)
    measurements = []
    if settings.sharpness_every is not None:
        measurements.append(sharpness_measurement(settings.sharpness_every, tracker, problem))
    if data.heldout:
        inputs, labels = data.heldout
        measurements.append(error_measurement("heldout_mse", every, ops.pack(inputs), labels))
    if data.clean:
        measurements.append(error_measurement("clean_mse", every, sample.points, data.clean[0]))
    objective = problem.objective(settings.rule)
    return Descent(objective, weights, settings.rates(steps), measurements, tracker)


def _resume(
    descent: Descent, place: str | PathLike[str], settings: Settings, data: _Data
) -> Checkpoint:
    checkpoint = place if isinstance(place, Checkpoint) else Checkpoint(Path(place))
    arrays = {
        "the initial network": [descent.weights.theta],
        "the training data": [data.x, data.y],
        "the held-out data": data.heldout,
        "clean_labels": data.clean,
    }
    checkpoint.identify(identity(settings) | {"trainable": list(descent.weights.trainable)}, arrays)
    if stored := checkpoint.load(len(descent.rates) - 1):
        descent.restore(*stored)
    return checkpoint


def _result(descent: Descent, status: Status, settings: Settings) -> TrainingRun:
    import pandas as pd  # noqa: PLC0415 - slow to import

    rows, weights, objective = descent.step + 1, descent.weights, descent.objective
    columns = {name: column[:rows] for name, column in descent.columns.items()}
    how = None
    if status == "diverged":
        message = f"Training diverged at step {descent.step}. Lower lr, or set clip or warmup."
        warnings.warn(message, TrainingWarning, stacklevel=3)
        weights = replace(weights, theta=torch.nan_to_num(weights.theta))
    elif how := collapse(weights, objective.points, objective.labels, columns, settings):
        warnings.warn(f"{how} Lower lr, or set warmup.", TrainingWarning, stacklevel=3)
    history = pd.DataFrame({"step": np.arange(rows), **columns})
    return TrainingRun(weights.to_network(), history, status, settings.threshold, how)
