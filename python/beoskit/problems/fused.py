"""A two-layer ReLU network with a squared error, on the kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import float64_device, to_float64
from beoskit._kernels import ops
from beoskit._kernels.backends import choose_backend
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.problems.fused_thirds import fused_third_derivatives
from beoskit.problems.problem import Problem, random_rows
from beoskit.problems.two_layer_hessian import PackedData, TwoLayerHessian
from beoskit.two_layer.weights import Weights


@dataclass
class FusedProblem(Problem):
    """A two-layer network's squared error, which is `scale` times half the mean."""

    weights: Weights
    sample: PackedData
    scale: float

    def __post_init__(self) -> None:
        self.device = self.weights.theta.device
        choice = choose_backend(self.device)
        self.backend, self.reason = choice.name, choice.reason

    @property
    def theta(self) -> Tensor:
        """The model's trainable parameters, as one vector."""
        return self.weights.to_model_vectors(self.weights.theta.clone())

    def minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator["FusedProblem"]:
        """Yield the problems of random batches."""
        x, y = self.sample.points.x, self.sample.labels
        for rows in random_rows(len(y), size, count, rng):
            yield replace(self, sample=PackedData(x[rows], y[rows]))

    def value(self, theta: Tensor | None = None) -> float:
        """Return the loss at `theta`, or at the model's parameters."""
        outputs = ops.predict(self.sample.points, self._full(theta))
        errors = (outputs - to_float64(self.sample.labels)).cpu().numpy()
        # NumPy's sum, unlike torch's, does not depend on the number of threads.
        return self.scale / 2 * float(np.square(errors).mean())

    def value_and_gradient(self, theta: Tensor | None = None) -> tuple[float, Tensor]:
        """Return the loss, and the gradient as the momentum after a step of length zero."""
        full = self._full(theta)
        gradient = torch.zeros_like(full)
        rates = torch.zeros(1, dtype=torch.float64, device=float64_device(full.device))
        records = ops.descend(self.objective(StepRule(momentum=1)), full.clone(), gradient, rates)
        return records[0, 0].item(), self.weights.to_model_vectors(gradient)

    def hessian(
        self, theta: Tensor | None = None, *, gauss_newton: bool = False
    ) -> TwoLayerHessian:
        """Return the Hessian at `theta`, or at the model's parameters."""
        weights = self.weights if theta is None else replace(self.weights, theta=self._full(theta))
        return TwoLayerHessian(weights, self.sample, self.scale, gauss_newton=gauss_newton)

    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Return the gradient of u_iᵀ H u_j for each i ≤ j."""
        return fused_third_derivatives(self.weights, self.hessian(theta).curvature, rows)

    def kinks(self) -> set[str]:
        """Name the ReLU, which is its only kink."""
        return {"relu"}

    def objective(self, rule: StepRule) -> DescentJob:
        """Return the arguments of the kernel that takes many steps of descent."""
        points, labels = self.sample.points, self.sample.labels
        return DescentJob(points, labels, self.weights.trainable, self.scale, rule)

    def _full(self, theta: Tensor | None) -> Tensor:
        if theta is None:
            return self.weights.theta
        return self.weights.from_model_vectors(theta, frozen=self.weights.theta).contiguous()
