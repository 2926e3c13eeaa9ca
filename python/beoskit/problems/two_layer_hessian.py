"""The Hessian of a two-layer network at one point in parameter space, on the kernels.

H = JᵀJ/n + E, where J holds the gradients of f at each input. E couples v_k with (w_k, b_k)
through G_k = mean of M_ik r_i [x_i, −1], for the activation mask M and the residuals r.
"""

from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._base.threads import cached_property
from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.rounding import cancellations
from beoskit.two_layer.weights import Weights

_DIAGONAL_CHUNK = 1 << 22
# A product of this many multiply-adds takes about as long as a call from Python, or a card's wait.
_QUICK_WORK, _STEPS_FOR_WAIT = {"cpu": 1 << 21, "cuda": 1 << 29}, 4


class PackedData:
    """Inputs and labels, packed once for any number of Hessians. It does not copy `x`."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.points = ops.pack(x)
        self.labels = y

    @cached_property
    def wide_points(self) -> Points:
        """The points in float64."""
        return ops.pack(to_float64(self.points.x))


class TwoLayerHessian(SymmetricOperator):
    """The Hessian in the network's trainable parameters.

    A float32 network's is made in float64 where that is needed.
    """

    def __init__(
        self, weights: Weights, sample: PackedData, scale: float, *, gauss_newton: bool = False
    ) -> None:
        self.weights = weights
        theta = weights.theta
        curvature = ops.curvature(sample.points, theta, sample.labels, scale)
        if theta.dtype == torch.float32:
            products_cancel, residuals_cancel = cancellations(weights, curvature)
            if products_cancel or residuals_cancel:
                exact = ops.curvature(
                    sample.wide_points, to_float64(theta), to_float64(sample.labels), scale
                )
                if products_cancel:
                    curvature = exact
                else:
                    coupling = cast_like(exact.coupling, theta)
                    curvature = replace(curvature, coupling=coupling, sizes=exact.sizes)
        if gauss_newton:
            curvature.coupling.mul_(0)
        self.curvature = curvature

        width = weights.width
        size = sum(compress([width * weights.dim, width, width, 1], weights.trainable))
        super().__init__(size, theta.dtype, theta.device)
        if len(sample.labels) * len(theta) <= _QUICK_WORK.get(str(sample.points.backend), 0):
            self._steps_ahead = _STEPS_FOR_WAIT

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        full = self.weights.from_model_vectors(cast_like(rows, self.curvature.theta))
        return cast_like(
            self.weights.to_model_vectors(ops.hessian_product(self.curvature, full)), rows
        )

    def _lanczos(self, basis: Tensor, steps: int) -> list[list[float]]:
        is_widened = self.curvature.theta.dtype != self.dtype
        if is_widened or not all(self.weights.trainable):
            return super()._lanczos(basis, steps)
        self._swap_signs(basis)
        coefficients = ops.lanczos(self.curvature, basis, steps)
        self._swap_signs(basis)
        return coefficients.tolist()

    def _swap_signs(self, rows: Tensor) -> None:
        """Switch the sign of b between the model's convention and the kernels', in place."""
        if self.weights.adds_bias:
            width = self.weights.width
            rows.narrow(1, width * self.weights.dim, width).neg_()

    def diagonal(self) -> Tensor:
        """Return the diagonal in float64. E has none, so it is the mean of (∇f)²."""
        x = to_float64(self.curvature.points.x)
        w, b, v, beta = self.weights.split(to_float64(self.weights.theta))
        shares = x.new_full([len(x)], 1 / len(x))
        mask = self.curvature.by_neuron.to(x.device)
        moments = ops.mask_product(ops.pack(x.square()), mask, shares)
        inner = moments.abs() * v.square()[:, None]
        outer = torch.zeros_like(v)
        for rows in x.split(max(_DIAGONAL_CHUNK // len(v), 1)):
            outer += torch.addmm(-b, rows, w.T).relu_().square_().sum(0)
        parts = [inner[:, :-1].flatten(), inner[:, -1], outer / len(x), torch.ones_like(beta)]
        diagonal = torch.cat(parts) * self.curvature.scale
        return self.weights.to_model_vectors(diagonal, signed=False)
