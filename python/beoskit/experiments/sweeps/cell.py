"""One training run of a sweep, as a pure function of its settings."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import wide
from beoskit._base.errors import TrainingWarning
from beoskit._base.formats import identity
from beoskit._base.losses import loss_scale
from beoskit._base.randomness import generator
from beoskit._base.threads import using_threads
from beoskit._kernels.backends import resolve_device
from beoskit.curvature.sharpness import sharpness
from beoskit.experiments.outcome import activation_summary
from beoskit.geometry.depth import halfspace_depth
from beoskit.network import TwoLayerReLU, Weights
from beoskit.storage.tensor_files import digest
from beoskit.synthetic.distribution import Distribution
from beoskit.synthetic.distributions import Ball, BallMixture, BetaRadial, Gaussian, Sphere
from beoskit.synthetic.teachers import LinearTeacher, QuadraticTeacher, ReLUTeacher, add_noise
from beoskit.theory.gap import squared_errors
from beoskit.theory.norms import describe_neurons
from beoskit.training.health import count_shared_rows
from beoskit.training.train import train

MEASURES = (
    *("train_loss", "train_mse", "clean_mse", "fresh_mse", "gap", "gap_error"),
    *("sharpness", "threshold", "path_norm", "weighted_path_norm"),
    *("mean_activation_rate", "dead_share", "rare_share", "common_share", "mean_depth"),
    "shared_rows",
)
_TEACHERS: dict[str, Any] = {
    "quadratic": QuadraticTeacher,
    "linear": LinearTeacher,
    "relu": ReLUTeacher,
}
_MOST_DEPTH_POINTS = 200


@dataclass(frozen=True)
class Cell:
    """The settings of one run. Those that have no bearing on it are None.

    See `identity` before adding one.
    """

    distribution: str
    file: str | None
    file_digest: str | None
    n: int
    d: int
    m: int | None
    components: int | None
    alpha: float | None
    teacher: str
    signal: float | None
    noise: float
    width: int
    lr: float
    steps: int
    warmup: int
    weight_decay: float
    loss: str
    clip: float
    fresh: int
    depth: bool
    seed: int

    @property
    def work(self) -> int:
        """About how many multiply-adds its training takes."""
        return self.n * (self.d + 16) * self.width * self.steps

    @property
    def key(self) -> str:
        """Names the cell's stored row. A file counts by its numbers, and not by its name."""
        return digest({}, identity(self) | {"file": None})[:20]


@dataclass(frozen=True)
class Rows:
    """A file's standardised features and target. It travels to the workers with the cells."""

    x: np.ndarray
    y: np.ndarray | None


def run_cell(cell: Cell, rows: Rows | None, device: str, threads: int) -> dict[str, Any]:
    """Return the cell's row. Whatever goes wrong is told there, and not raised."""
    start = time.perf_counter()
    try:
        with using_threads(1):
            found = _measure(cell, rows, resolve_device(device), threads)
    except Exception as error:
        found = failure(error)
    return asdict(cell) | found | {"device": device, "seconds": time.perf_counter() - start}


def failure(error: BaseException) -> dict[str, Any]:
    """Return the part of a row that tells of an error."""
    return {"status": "failed", "error": f"{type(error).__name__}: {error}"}


def _measure(cell: Cell, rows: Rows | None, device: torch.device, threads: int) -> dict[str, Any]:
    inputs, clean = (part.to(device) for part in _draw(cell, rows))
    x, y = inputs[: cell.n], add_noise(clean[: cell.n], cell.noise, seed=cell.seed)
    start = TwoLayerReLU.random(cell.d, cell.width, seed=cell.seed, dtype=x.dtype).to(device)
    with using_threads(threads), warnings.catch_warnings(action="ignore", category=TrainingWarning):
        run = train(
            start, x, y, lr=cell.lr, steps=cell.steps, loss=cell.loss, clip=cell.clip,
            warmup=cell.warmup, weight_decay=cell.weight_decay,
        )  # fmt: skip
    loss = float(run.history.loss.iloc[-1])
    if run.status == "diverged":
        return {"status": "diverged", "error": f"at step {len(run.history) - 1}"}

    errors = squared_errors(Weights.of(run.network), inputs, clean)
    fresh, train_mse = errors[cell.n :] + cell.noise**2, 2 * loss / loss_scale(cell.loss)
    neurons = describe_neurons(run.network, x)
    depth = halfspace_depth(x[:_MOST_DEPTH_POINTS], x, seed=cell.seed) if cell.depth else None
    return {
        "status": "completed",
        "collapsed": run.collapsed,
        "error": run._collapse,
        "train_loss": loss,
        "train_mse": train_mse,
        "clean_mse": float(errors[: cell.n].mean()),
        "fresh_mse": float(fresh.mean()),
        "gap": abs(float(fresh.mean()) - train_mse),
        "gap_error": float(fresh.std() / np.sqrt(len(fresh))),
        "sharpness": sharpness(run.network, x, y, loss=cell.loss).value,
        "threshold": run.threshold,
        "weighted_path_norm": float(neurons.weighted_size.sum()),
        **activation_summary(neurons),
        "mean_depth": None if depth is None else wide(depth.value).mean().item(),
        "shared_rows": count_shared_rows(inputs[cell.n :], x),
    }


def _draw(cell: Cell, rows: Rows | None) -> tuple[Tensor, Tensor]:
    """Return the n training inputs followed by fresh ones, and their labels without noise."""
    labels = None
    if rows is not None and cell.distribution == "file":
        order = generator(cell.seed, "split").permutation(len(rows.x))[: cell.n + cell.fresh]
        x = torch.from_numpy(rows.x[order]).float()
        if rows.y is not None and cell.teacher == "target":
            labels = torch.from_numpy(rows.y[order]).float()
    else:
        law = _law(cell, rows)
        fresh = law._draw(generator(cell.seed, "fresh"), cell.fresh, torch.float32)[0]
        x = torch.cat([law.sample(cell.n, seed=cell.seed, dtype=torch.float32), fresh])
    if labels is None:
        labels = _TEACHERS[cell.teacher].random(cell.d, seed=cell.seed)(x)
    if cell.signal is None:
        return x, labels
    # The fresh points set the scale, so that it is the same at every n.
    return x, labels * (cell.signal / labels[cell.n :].double().std().item())


def _law(cell: Cell, rows: Any) -> Distribution:
    given: Any = cell  # the spec has seen to it that what a law needs is not None
    laws: dict[str, Callable[[], Distribution]] = {
        "sphere": lambda: Sphere(cell.d),
        "ball": lambda: Ball(cell.d),
        "beta": lambda: BetaRadial(cell.d, alpha=given.alpha),
        "gaussian": lambda: Gaussian(cell.d, covariance=1 / cell.d),
        "mixture": lambda: BallMixture.random(
            cell.d, m=given.m, components=given.components, seed=cell.seed
        ),
        "file_gaussian": lambda: Gaussian.like(rows.x),
    }
    return laws[cell.distribution]()
