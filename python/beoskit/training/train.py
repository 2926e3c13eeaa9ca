"""Full-batch gradient descent on a two-layer ReLU network."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.losses import loss_scale
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed
from beoskit._base.stability import stability_threshold
from beoskit._kernels import ops
from beoskit._kernels.interface import Objective, StepRule
from beoskit.curvature.snapshot import Sample
from beoskit.data.tensor_files import digest
from beoskit.network import TwoLayerReLU, Weights
from beoskit.training.checkpoint import Checkpoint
from beoskit.training.descent import Descent, Periodic, Status, TrainingStep
from beoskit.training.measurements import error_measurement, sharpness_measurement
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

    >>> import beoskit as bk
    >>> x = bk.Sphere(5).sample(40)
    >>> run = bk.train(bk.TwoLayerReLU.random(5, 32), x, x[:, 0], lr=0.5, steps=200)
    >>> run.status, len(run.history), bool(run.history.loss.iloc[-1] < 0.001)
    ('completed', 201, True)
    """
    threshold = stability_threshold(
        lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay
    )
    steps, warmup = whole_number("steps", steps, least=0), whole_number("warmup", warmup, least=0)
    clip = math.inf if clip is None or clip == math.inf else positive_number("clip", clip)
    rule = StepRule(clip, float(momentum), bool(nesterov), float(weight_decay))
    tracker, scale = EigenTracker(top_k, sharpness_tol, seed), loss_scale(loss)
    errors_every = whole_number("errors_every", errors_every)
    require_memory(
        (steps + 1) * (_BYTES_FOR_STEP + 16 * top_k),
        f"A history of {steps:,} steps",
        "Lower steps.",
    )
    weights = Weights.of(model)
    if not any(weights.trainable):
        raise InputError("The model has no trainable parameters. Unfreeze at least one.")
    x = weights.inputs(x)
    sample = Sample(x, weights.labels(y, x))

    measurements = []
    arrays = {"the initial network": [weights.theta], "the training data": [x, sample.labels]}
    if sharpness_every is not None:
        sharpness_every = whole_number("sharpness_every", sharpness_every)
        measurements.append(sharpness_measurement(sharpness_every, tracker, sample, scale))
    held = arrays["the held-out data"] = [] if heldout is None else _heldout(weights, heldout)
    if held:
        measurements.append(
            error_measurement("heldout_mse", errors_every, ops.pack(held[0]), held[1])
        )
    clean = arrays["clean_labels"] = (
        [] if clean_labels is None else [weights.labels(clean_labels, x, "clean_labels")]
    )
    if clean:
        measurements.append(error_measurement("clean_mse", errors_every, sample.points, clean[0]))

    objective = Objective(sample.points, sample.labels, weights.trainable, scale, rule)
    rates = float(lr) * np.minimum(1, np.arange(1, steps + 2) / max(warmup, 1))
    descent = Descent(objective, weights, rates, measurements, tracker)
    save = Periodic(None, whole_number("checkpoint_every", checkpoint_every))
    if checkpoint is not None:
        settings = {"lr": float(lr), "loss": loss, "warmup": warmup, **vars(rule)}
        settings |= {
            "sharpness_every": sharpness_every,
            "errors_every": errors_every,
            **tracker.settings,
        }
        save = replace(save, call=_resume(descent, checkpoint, settings, arrays).save)
    with progress_bar(progress, steps, "step", done=descent.step) as bar:
        status = descent.run(
            Periodic(callback, whole_number("callback_every", callback_every)), save, bar.update
        )
    return _result(descent, status, threshold)


def _heldout(weights: Weights, pair: tuple[ArrayLike, ArrayLike]) -> list[Tensor]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("heldout must be a pair (x, y).")
    x = weights.inputs(pair[0], "heldout x")
    return [x, weights.labels(pair[1], x, "heldout y")]


def _resume(
    descent: Descent,
    place: str | PathLike[str],
    settings: dict[str, Any],
    arrays: dict[str, list[Tensor]],
) -> Checkpoint:
    checkpoint = place if isinstance(place, Checkpoint) else Checkpoint(Path(place))
    checkpoint.settings |= settings | {"trainable": list(descent.weights.trainable)}
    for name, tensors in arrays.items():
        checkpoint.digests[name] = digest({str(index): part for index, part in enumerate(tensors)})
    if stored := checkpoint.load(len(descent.rates) - 1):
        descent.restore(*stored)
    return checkpoint


def _result(descent: Descent, status: Status, threshold: float) -> TrainingRun:
    import pandas as pd  # noqa: PLC0415 - slow to import

    rows = descent.step + 1
    columns = {name: column[:rows] for name, column in descent.columns.items()}
    weights = descent.weights
    if status == "diverged":
        message = f"Training diverged at step {descent.step}. Lower lr, or set clip or warmup."
        warnings.warn(message, BeoskitWarning, stacklevel=3)
        weights = replace(weights, theta=torch.nan_to_num(weights.theta))
    history = pd.DataFrame({"step": np.arange(rows), **columns})
    return TrainingRun(weights.to_network(), history, status, threshold)
