"""Draws the points and labels of a cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit._base.randomness import generator
from beoskit.experiments.sweeps.cell import Cell
from beoskit.synthetic.distribution import Distribution
from beoskit.synthetic.distributions import Ball, BallMixture, BetaRadial, Gaussian, Sphere
from beoskit.synthetic.teachers import LinearTeacher, QuadraticTeacher, ReLUTeacher, add_noise

_TEACHERS: dict[str, Any] = {
    "quadratic": QuadraticTeacher,
    "linear": LinearTeacher,
    "relu": ReLUTeacher,
}


@dataclass(frozen=True)
class FileRows:
    """A file's standardised features and target. It travels to the workers with the cells."""

    x: np.ndarray
    y: np.ndarray | None
    """Standardised too, or else the numbers of classes, from 0."""


@dataclass(frozen=True)
class CellLabels:
    """The labels of the training points and then of the fresh ones. Classes are one-hot."""

    clean: np.ndarray
    noisy: np.ndarray
    """The noisy labels, which only the training points have."""
    mean: np.ndarray
    """What each noisy label is on average."""
    variance: float
    """The mean squared distance of a noisy label from its `mean`."""

    def targets(self, loss: str) -> Tensor:
        """Return the noisy labels with a column for each output. A logit is the second class's."""
        y = torch.from_numpy(self.noisy).float()
        return y[:, 1:] if loss == "logistic" else y


def draw(cell: Cell, rows: Any) -> tuple[Tensor, CellLabels]:
    """Return the n training points followed by fresh ones, and their labels.

    The spec has seen to it that there are `FileRows`, with a target, for a cell that needs them.
    """
    if cell.distribution == "file":
        order = generator(cell.seed, "split").permutation(len(rows.x))[: cell.n + cell.fresh]
        points = torch.from_numpy(rows.x[order]).float()
    else:
        law = _law(cell, rows)
        fresh = law._draw(generator(cell.seed, "fresh"), cell.fresh, torch.float32)[0]
        points = torch.cat([law.sample(cell.n, seed=cell.seed, dtype=torch.float32), fresh])

    if cell.teacher == "classes":
        return points, _classes(cell, rows.y[order], count=int(rows.y.max()) + 1)
    if cell.teacher == "target":
        return points, _quantities(cell, torch.from_numpy(rows.y[order]).float())
    teacher = _TEACHERS[cell.teacher].random(cell.d, seed=cell.seed)
    return points, _quantities(cell, teacher(points))


def _law(cell: Any, rows: FileRows) -> Distribution:
    laws: dict[str, Callable[[], Distribution]] = {
        "sphere": lambda: Sphere(cell.d),
        "ball": lambda: Ball(cell.d),
        "beta": lambda: BetaRadial(cell.d, alpha=cell.alpha),
        "gaussian": lambda: Gaussian(cell.d, covariance=1 / cell.d),
        "mixture": lambda: BallMixture.random(
            cell.d, m=cell.m, components=cell.components, seed=cell.seed
        ),
        "file_gaussian": lambda: Gaussian.like(rows.x),
    }
    return laws[cell.distribution]()


def _quantities(cell: Cell, values: Tensor) -> CellLabels:
    if cell.signal is not None:
        # The fresh points set the scale, so that it is the same at every n.
        values = values * (cell.signal / values[cell.n :].double().std().item())
    clean = values[:, None].numpy()
    noisy = add_noise(clean[: cell.n], cell.noise, seed=cell.seed).numpy()
    return CellLabels(clean, noisy, mean=clean, variance=cell.noise**2)


def _classes(cell: Cell, classes: np.ndarray, count: int) -> CellLabels:
    """Give each training point, with the chance `noise`, a class drawn evenly from all."""
    chance, drawn = generator(cell.seed, "noise").random((cell.n, 2)).T
    noisy = np.where(chance < cell.noise, (drawn * count).astype(int), classes[: cell.n])
    one_hot = np.eye(count)
    means = (1 - cell.noise) * one_hot + cell.noise / count
    variance = 1 - float(np.square(means[0]).sum())
    return CellLabels(one_hot[classes], one_hot[noisy], means[classes], variance)
