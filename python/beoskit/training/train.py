"""Full-batch gradient descent on a two-layer ReLU network."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.losses import loss_scale
from beoskit._base.progress import progress_bar
from beoskit._kernels import ops
from beoskit._kernels.interface import Objective, StepRule
from beoskit.curvature.snapshot import Sample
from beoskit.network import TwoLayerReLU, Weights
from beoskit.training.descent import Descent, Status, TrainingStep
from beoskit.training.measurements import Measurement, SharpnessTracker, mean_squared_error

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
    heldout_mse and clean_mse. The last two are mean squared errors, whatever the loss.
    """
    status: Status
    """"completed", "stopped" by the callback, or "diverged"."""
    threshold: float
    """2/lr, the sharpness above which the descent is unstable."""


def train(
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    steps: int,
    loss: str = "half_mse",
    clip: float | None = None,
    warmup: int = 0,
    sharpness_every: int | None = None,
    sharpness_tol: float = 1e-3,
    heldout: tuple[ArrayLike, ArrayLike] | None = None,
    clean_labels: ArrayLike = None,
    errors_every: int = 25,
    callback: Callable[[TrainingStep], object] | None = None,
    callback_every: int = 1,
    progress: bool | str = False,
    seed: int = 0,
) -> TrainingRun:
    """Train a copy of `network` by θ ← θ − lr ∇L on all of (x, y). Frozen parameters stay.

    A gradient longer than `clip` is shortened to it. Update s, counted from 1, has the step size
    lr · min(1, s / warmup).

    Sharpness is measured every `sharpness_every` steps, to `sharpness_tol`, with `seed` for the
    eigen-solver. The errors on `heldout`, a pair (x, y), and against the noiseless `clean_labels`
    of `x` are measured every `errors_every` steps. An even stride also measures the step after, to
    see both phases of the period-2 oscillation, and the last step is always measured.

    `callback` is given a `TrainingStep` every `callback_every` steps and at the last, and stops the
    run by returning True. `progress` shows a bar, with that title if it is text. Neither they nor
    any measurement changes a bit of the result.

    >>> import beoskit as bk
    >>> x = bk.Sphere(5).sample(40)
    >>> run = bk.train(bk.TwoLayerReLU.random(5, 32), x, x[:, 0], lr=0.5, steps=200)
    >>> run.status, len(run.history), bool(run.history.loss.iloc[-1] < 0.001)
    ('completed', 201, True)
    """
    lr, scale = positive_number("lr", lr), loss_scale(loss)
    steps, warmup = whole_number("steps", steps, least=0), whole_number("warmup", warmup, least=0)
    clip = math.inf if clip is None or clip == math.inf else positive_number("clip", clip)
    errors_every = whole_number("errors_every", errors_every)
    callback_every = whole_number("callback_every", callback_every)
    require_memory(steps * _BYTES_FOR_STEP, f"A history of {steps:,} steps", "Lower steps.")
    weights = Weights.of(network)
    if not any(weights.trainable):
        raise InputError("The network has no trainable parameters. Unfreeze at least one.")
    x = weights.inputs(x)
    sample = Sample(x, weights.labels(y, x))

    measurements = []
    if sharpness_every is not None:
        tol = positive_number("sharpness_tol", sharpness_tol)
        tracker = SharpnessTracker(sample, scale, tol, whole_number("seed", seed, least=0))
        every = whole_number("sharpness_every", sharpness_every)
        measurements.append(Measurement("sharpness", every, tracker))
    if heldout is not None:
        measurements.append(Measurement("heldout_mse", errors_every, _heldout(weights, heldout)))
    if clean_labels is not None:
        error = mean_squared_error(sample.points, weights.labels(clean_labels, x, "clean_labels"))
        measurements.append(Measurement("clean_mse", errors_every, error))

    objective = Objective(sample.points, sample.labels, weights.trainable, scale, StepRule(clip))
    rates = lr * np.minimum(1, np.arange(1, steps + 2) / max(warmup, 1))
    descent = Descent(objective, weights, rates, measurements, callback, callback_every)
    with progress_bar(progress, steps, "step") as bar:
        status = descent.run(bar.update)
    return _result(descent, status, 2 / lr)


def _heldout(weights: Weights, pair: tuple[ArrayLike, ArrayLike]) -> Callable[[Weights], float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("heldout must be a pair (x, y).")
    x = weights.inputs(pair[0], "heldout x")
    return mean_squared_error(ops.pack(x), weights.labels(pair[1], x, "heldout y"))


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
