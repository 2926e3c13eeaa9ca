"""A two-layer ReLU network with a squared error, on the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import wide, wide_device
from beoskit._base.errors import InputError
from beoskit._kernels import ops
from beoskit._kernels.backends import choose_backend
from beoskit._kernels.interface import Objective, StepRule
from beoskit.problems.fused_thirds import fused_third_derivatives
from beoskit.problems.problem import NOTHING_TO_TRAIN, Problem, random_rows
from beoskit.problems.snapshot import Sample, Snapshot
from beoskit.two_layer.weights import Weights


@dataclass
class FusedProblem(Problem):
    """`scale` times the half mean squared error."""

    weights: Weights
    sample: Sample
    scale: float

    def __post_init__(self) -> None:
        if not any(self.weights.trainable):
            raise InputError(NOTHING_TO_TRAIN)
        self.device = self.weights.theta.device
        choice = choose_backend(self.device)
        self.backend, self.reason = choice.name, choice.reason

    @property
    def theta(self) -> Tensor:
        """The model's own vector."""
        return self.weights.to_model_vectors(self.weights.theta.clone())

    def minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator["FusedProblem"]:
        """Yield the problems of random batches."""
        x, y = self.sample.points.x, self.sample.labels
        for rows in random_rows(len(y), size, count, rng):
            yield replace(self, sample=Sample(x[rows], y[rows]))

    def value(self, theta: Tensor | None = None) -> float:
        """Return the loss at any vector."""
        outputs = ops.predict(self.sample.points, self._full(theta))
        errors = (outputs - wide(self.sample.labels)).cpu().numpy()
        # NumPy's sum, unlike torch's, does not depend on the number of threads.
        return self.scale / 2 * float(np.square(errors).mean())

    def value_and_gradient(self, theta: Tensor | None = None) -> tuple[float, Tensor]:
        """Take a step of length zero, whose momentum from rest is the gradient."""
        full = self._full(theta)
        gradient = torch.zeros_like(full)
        rates = torch.zeros(1, dtype=torch.float64, device=wide_device(full.device))
        records = ops.descend(self.objective(StepRule(momentum=1)), full.clone(), gradient, rates)
        return records[0, 0].item(), self.weights.to_model_vectors(gradient)

    def hessian(self, theta: Tensor | None = None, *, gauss_newton: bool = False) -> Snapshot:
        """Return the Hessian at any vector, or else at the model's own."""
        weights = self.weights if theta is None else replace(self.weights, theta=self._full(theta))
        return Snapshot(weights, self.sample, self.scale, gauss_newton=gauss_newton)

    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Return the gradient of u_iᵀ H u_j for each i ≤ j."""
        return fused_third_derivatives(self.weights, self.hessian(theta).curvature, rows)

    def kinks(self) -> set[str]:
        """Name the one kind that it has."""
        return {"relu"}

    def other_variables(self) -> list[Tensor]:
        """Return nothing: the kernels take no other tensors."""
        return []

    def at(self, weights: Weights) -> "FusedProblem":
        """Return the problem of other weights, on the data as it is packed."""
        return replace(self, weights=weights)

    def objective(self, rule: StepRule) -> Objective:
        """Return what the kernel that takes many plain steps needs."""
        points, labels = self.sample.points, self.sample.labels
        return Objective(points, labels, self.weights.trainable, self.scale, rule)

    def _full(self, theta: Tensor | None) -> Tensor:
        if theta is None:
            return self.weights.theta
        return self.weights.from_model_vectors(theta, frozen=self.weights.theta).contiguous()
