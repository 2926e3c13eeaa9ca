"""What is measured along a run besides the loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from beoskit._base.devices import wide
from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.network import Weights
from beoskit.problems.fused import FusedProblem
from beoskit.training.tracker import EigenTracker


@dataclass(frozen=True)
class Measurement:
    """Some columns of the history. `take` is given the network and the step."""

    columns: list[str]
    every: int
    take: Callable[[Weights, int], list[float]]


def error_measurement(column: str, every: int, points: Points, labels: Tensor) -> Measurement:
    """Measure the mean squared error on these points."""

    def take(weights: Weights, _: int) -> list[float]:
        errors = (ops.predict(points, weights.theta) - wide(labels)).cpu().numpy()
        # NumPy's sum, unlike torch's, does not depend on the number of threads.
        return [float(np.square(errors).mean())]

    return Measurement([column], every, take)


def sharpness_measurement(every: int, tracker: EigenTracker, problem: FusedProblem) -> Measurement:
    """Measure the top eigenvalues over the trainable parameters."""

    def take(weights: Weights, step: int) -> list[float]:
        return tracker.measure(problem.at(weights).hessian(), step)

    return Measurement(tracker.columns, every, take)
