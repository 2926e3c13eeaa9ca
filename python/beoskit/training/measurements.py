"""What is measured along a run besides the loss, and at which steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.curvature.eigen import top_eigenpairs
from beoskit.curvature.hessian import Hessian
from beoskit.curvature.snapshot import Sample, Snapshot
from beoskit.network import Weights


@dataclass(frozen=True)
class Measurement:
    """One column of the history."""

    column: str
    every: int
    take: Callable[[Weights], float]

    def is_due(self, steps: np.ndarray) -> np.ndarray:
        """Say which steps are measured.

        At the edge of stability a run oscillates with period 2. An odd stride meets both phases;
        an even one would see only one, so it takes the following step too.
        """
        due: np.ndarray = steps % self.every <= (1 if self.every % 2 == 0 else 0)
        return due


def mean_squared_error(points: Points, labels: Tensor) -> Callable[[Weights], float]:
    """Return the function that measures a network's mean squared error on these points."""

    def take(weights: Weights) -> float:
        errors = (ops.predict(points, weights.theta) - labels).cpu().numpy()
        # NumPy's sum, unlike torch's, does not depend on the number of threads.
        return float(np.square(errors).mean())

    return take


class SharpnessTracker:
    """Measures full-batch sharpness, each time starting from the last eigenvector."""

    def __init__(self, sample: Sample, scale: float, tol: float, seed: int) -> None:
        self._sample = sample
        self._scale = scale
        self._tol = tol
        self._seed = seed
        self._vector: Tensor | None = None

    def __call__(self, weights: Weights) -> float:
        """Return the sharpness over the trainable parameters."""
        hessian = Hessian._of(Snapshot(weights, self._sample, self._scale))
        top = top_eigenpairs(hessian, tol=self._tol, start=self._vector, seed=self._seed)
        self._vector = top.vectors
        self._seed += 1  # an old probe is part of the warm start, and no longer independent of it
        return top.values.item()
