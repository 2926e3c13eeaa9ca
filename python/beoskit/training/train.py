"""Trains a copy of any model, and records how near the edge of stability it is."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from torch import nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import whole_number
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.formats import identifying_fields
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed
from beoskit._base.threads import PROCESS_STATE
from beoskit.labelled.batches import LabelledData
from beoskit.labelled.losses import Loss, Penalty, squared_error_name
from beoskit.problems.choice import why_not_fused
from beoskit.problems.labelled_objective import LabelledObjective
from beoskit.training.checkpoint import Checkpoint
from beoskit.training.descent import Descent, Periodic, Status, TrainingStep
from beoskit.training.driver import OptimizerMaker
from beoskit.training.health import find_blow_up, shared_rows_warning
from beoskit.training.kernel_stepper import KernelStepper
from beoskit.training.run import TrainingRun
from beoskit.training.settings import TrainSettings
from beoskit.training.stepper import Stepper, TrainingData
from beoskit.training.torch_stepper import Functions, TorchStepper
from beoskit.two_layer.description import describe_two_layer

_is_quiet = ContextVar("is_quiet", default=False)


def train(
    model: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    steps: int,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    optimizer: OptimizerMaker | None = None,
    batch_size: int | None = None,
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    clip: float | None = None,
    warmup: int = 0,
    sharpness_every: int | None = None,
    sharpness_tol: float = 1e-3,
    statistic: str = "auto",
    top_k: int = 1,
    heldout: tuple[ArrayLike, ArrayLike] | None = None,
    clean_labels: ArrayLike = None,
    errors_every: int = 25,
    callback: Callable[[TrainingStep], object] | None = None,
    callback_every: int = 1,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_every: int = 1000,
    checkpoint_settings: Mapping[str, object] | None = None,
    progress: bool | str = False,
    seed: Seed = 0,
) -> TrainingRun:
    """Return a copy of any `model`, trained on (x, y) by gradient descent or with any optimizer.

    It warns of a run that diverges or collapses, and of held-out rows that are also in `x`. No
    measurement, callback or checkpoint changes a bit of the result.

    Parameters:
        model, x, y, loss, penalty: As for `Hessian`. Frozen parameters stay as they are.
        lr: The step size.
        steps: The number of updates.
        optimizer: Called as `optimizer(parameters, lr=lr)`. The default is `torch.optim.SGD`.
        batch_size: The rows in a step, shuffled for each epoch. The default is all of them.
        momentum, nesterov, weight_decay: Given to the optimizer, where they are set.
        clip: A longer gradient is first shortened to this length.
        warmup: Update s, counted from 1, has the step size lr · min(1, s / warmup).
        sharpness_every: The steps between measurements of the sharpness, the edge ratio and the
            bounce. An even stride also measures the step after, to see both phases of the
            oscillation at the edge. The last step is always measured.
        sharpness_tol, top_k, statistic: As `tol`, `top_k` and `statistic` of `SharpnessMonitor`.
        heldout: A pair (x, y) on which to measure the error.
        clean_labels: The noiseless labels of `x`, against which to measure the error.
        errors_every: The steps between measurements of those two errors.
        callback: Is given a `TrainingStep`, and stops the run by returning True.
        callback_every: The steps between its calls. It is also called at the last step.
        checkpoint: A file from which the same call resumes, and one with more steps goes on.
        checkpoint_every: The steps between checkpoints. One is also written at the last step.
        checkpoint_settings: Settings of your own, by name. A checkpoint that was written with
            another value of one is refused.
        progress: Whether to show a bar, or its title.
        seed: Decides the batches, any dropout, and the solvers' starts.

    >>> import beoskit as bk
    >>> x, net = bk.Sphere(5).sample(40, seed=0), bk.TwoLayerReLU.random(5, 32, seed=0)
    >>> run = bk.train(net, x, x[:, 0], lr=0.5, steps=200)
    >>> run.status, len(run.history), bool(run.history.loss.iloc[-1] < 0.001)
    ('completed', 201, True)
    """
    settings = TrainSettings(
        lr=lr, loss=_name_of(loss), warmup=warmup, clip=math.inf if clip is None else clip,
        momentum=momentum, nesterov=nesterov, weight_decay=weight_decay,
        sharpness_every=sharpness_every, errors_every=errors_every, top_k=top_k,
        sharpness_tol=sharpness_tol, seed=seed, batch_size=batch_size, statistic=statistic,
    )  # fmt: skip
    steps = whole_number("steps", steps, least=0)
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function, not {type(callback).__name__}.")
    observer = Periodic(callback, whole_number("callback_every", callback_every))
    save = Periodic(None, whole_number("checkpoint_every", checkpoint_every))

    arrays = TrainingData(x, y, heldout, clean_labels)
    stepper = _choose_stepper(model, arrays, Functions(loss, penalty, optimizer), settings)
    has_errors = heldout is not None or clean_labels is not None
    descent = Descent(stepper, settings, steps, has_errors=has_errors)
    with stepper.running():
        if checkpoint is not None:
            stated = checkpoint_settings or {}
            file = Checkpoint(
                Path(checkpoint), identifying_fields(settings), stepper.identity(), stated
            )
            if stored := file.load(steps):
                descent.restore(*stored, file.confirm)
            save = replace(save, call=file.save)
        if stepper.shared_rows[0]:
            advice = "Two samples with the same number as a seed begin with the same rows."
            _warn(f"{shared_rows_warning(*stepper.shared_rows)} {advice}", stacklevel=2)
        with progress_bar(progress, steps, "step", done=descent.step) as bar:
            status, network = descent.run(observer, save, bar.update)
        return _result(descent, status, network, settings)


@contextmanager
def quiet_training() -> Iterator[None]:
    """Silence `train`'s warnings in this thread alone, for a caller with a report of its own."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def _warn(message: str, stacklevel: int) -> None:
    if not _is_quiet.get():
        warnings.warn(message, BeoskitWarning, stacklevel=stacklevel + 1)


def _name_of(loss: Loss) -> str:
    return squared_error_name(loss) or (loss if isinstance(loss, str) else "a function")


def _choose_stepper(
    model: nn.Module, arrays: TrainingData, functions: Functions, settings: TrainSettings
) -> Stepper:
    objective = LabelledObjective(
        model, LabelledData(arrays.x, arrays.y, None), functions.loss, functions.penalty
    )
    is_plain = functions.optimizer is None and settings.batch_size is None and arrays.y is not None
    with PROCESS_STATE:  # another thread may have borrowed the model
        variables = list(objective._variables().values())
        if (
            is_plain
            and not why_not_fused(objective, describe_two_layer(model), variables)
            # The stored checkpoints of such a model hold an optimizer's state, not the kernels'.
            and not any(isinstance(layer, nn.Flatten) for layer in model.children())
        ):
            return KernelStepper(model, arrays, settings)
        return TorchStepper(model, arrays, functions, settings)


def _result(
    descent: Descent, status: Status, network: nn.Module, settings: TrainSettings
) -> TrainingRun:
    import pandas as pd  # noqa: PLC0415 - slow to import

    stepper, columns, how = descent.stepper, descent.history(), None
    if status == "diverged":
        _warn(f"Training diverged at step {descent.step}. Lower lr, or set clip or warmup.", 3)
    elif descent.step > 0 and (
        how := find_blow_up(columns, stepper.constant_loss(), settings.clip)
        or stepper.find_collapse()
    ):
        _warn(
            f"{how} Lower lr{' or weight_decay' * (settings.weight_decay > 0)}, or set warmup.", 3
        )
    history = pd.DataFrame({"step": np.arange(descent.step + 1), **columns})
    why = stepper.recorder.why_no_ratio(stepper.subject)
    return TrainingRun(network, history, status, stepper.threshold, why, how)
