"""The Hessian of a two-layer network at one point in parameter space, on the kernels.

H = JᵀJ/n + E, where J holds the gradients of f at each input. E couples v_k with (w_k, b_k)
through G_k = mean of M_ik r_i [x_i, −1], for the activation mask M and the residuals r.
"""

from functools import cached_property

import torch
from torch import Tensor

from beoskit._base.errors import InputError
from beoskit._kernels import ops
from beoskit._kernels.interface import Curvature, Points
from beoskit.curvature.operator import SymmetricOperator
from beoskit.network import Weights

# Float32 products err by up to about 1e-7 ‖H‖ times the cancellation that `_cancels` estimates,
# and 1e-5 ‖H‖ is promised.
_MOST_CANCELLATION = 60
_DIAGONAL_CHUNK = 1 << 22


class Sample:
    """Labelled data, packed once for any number of snapshots. It refers to `x`."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.points = ops.pack(x)
        self.labels = y

    @cached_property
    def wide_points(self) -> Points:
        """The points in float64."""
        x = self.points.x
        return self.points if x.dtype == torch.float64 else ops.pack(x.double())

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The variance and mean of each feature."""
        x = self.wide_points.x
        mean = x.mean(0)
        return (x - mean).square_().mean(0), mean


class Snapshot(SymmetricOperator):
    """The principal submatrix of the Hessian for the trainable parameters.

    A `rough` one is made in the network's own precision. It is as accurate as a training step, and
    makes no promise beyond that.
    """

    def __init__(
        self, weights: Weights, sample: Sample, scale: float, *, gauss_newton: bool = False, rough: bool = False
    ) -> None:
        if not any(weights.trainable):
            raise InputError("The model has no trainable parameters. Unfreeze at least one.")
        self.weights = weights
        n = len(sample.labels)

        # Residuals and G cancel in float32 as soon as the labels are far from zero.
        points, theta = sample.points, weights.theta
        wide_points, wide_theta = (points, theta) if rough else (sample.wide_points, theta.double())
        outputs, by_neuron = ops.project(wide_points, wide_theta)
        self.residuals = outputs - sample.labels
        self.coupling = ops.mask_product(wide_points, by_neuron, (self.residuals / n).to(wide_theta))

        if theta.dtype != wide_theta.dtype and self._cancels(sample, by_neuron):
            points, theta = wide_points, wide_theta
        by_point = ops.transpose(by_neuron, n)
        coupling = (0 * self.coupling if gauss_newton else self.coupling).to(theta.dtype)
        self.curvature = Curvature(points, theta, by_neuron, by_point, coupling, scale)

        self._kept: Tensor | None = None
        if not all(weights.trainable):
            kept = torch.zeros_like(theta, dtype=torch.bool)
            for part, trainable in zip(weights.split(kept), weights.trainable, strict=True):
                part.fill_(trainable)
            self._kept = kept.nonzero().flatten()
        size = len(theta) if self._kept is None else len(self._kept)
        super().__init__(size, weights.theta.dtype, theta.device)

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        theta, weights = self.curvature.theta, self.weights
        biases = slice(weights.width * weights.dim, weights.width * (weights.dim + 1))
        full = rows.to(theta.dtype, copy=weights.adds_bias)
        if self._kept is not None:
            full = theta.new_zeros((len(rows), len(theta))).index_copy_(1, self._kept, full)
        if weights.adds_bias:
            full[:, biases].neg_()
        products = ops.hessian_product(self.curvature, full)
        if weights.adds_bias:
            products[:, biases].neg_()
        return (products if self._kept is None else products.index_select(1, self._kept)).to(
            rows.dtype
        )

    def diagonal(self) -> Tensor:
        """Return the diagonal in float64. E has none, so it is the mean of (∇f)²."""
        x = self.curvature.points.x.double()
        w, b, v, beta = (part.double() for part in self.weights.split())
        shares = torch.full_like(self.residuals, 1 / len(x))
        moments = ops.mask_product(ops.pack(x.square()), self.curvature.by_neuron, shares)
        inner = moments.abs() * v.square()[:, None]
        outer = torch.zeros_like(v)
        for rows in x.split(max(_DIAGONAL_CHUNK // len(v), 1)):
            outer += torch.addmm(-b, rows, w.T).relu_().square_().sum(0)
        parts = [inner[:, :-1].flatten(), inner[:, -1], outer / len(x), torch.ones_like(beta)]
        diagonal = torch.cat(parts) * self.curvature.scale
        return diagonal if self._kept is None else diagonal[self._kept]

    def _cancels(self, sample: Sample, by_neuron: Tensor) -> bool:
        """Say whether J is so much smaller than the terms it is summed from that float32 fails.

        That is so where large weights meet in small activations, as in a network that isolates
        points that are close together.
        """
        w, b, v, _ = self.weights.split()
        variance, mean = (moment.float() for moment in sample.moments)
        shares = torch.full_like(sample.labels, 1 / len(sample.labels))
        sums = ops.mask_product(sample.points, by_neuron, shares)
        first, rates = sums[:, :-1], -sums[:, -1]

        # For each of w, b, v and β: the mean square of the terms of ∇f, and ‖mean ∇f‖² ≤ ‖JᵀJ/n‖.
        reach = rates @ v.square()
        terms = [
            reach * (variance.sum() + mean.square().sum()),
            reach,
            rates @ (w.square() @ variance + (b - w @ mean).square()),
            torch.ones_like(reach),
        ]
        means = [
            v.square() @ first.square().sum(1),
            (v * rates).square().sum(),
            ((w * first).sum(1) - b * rates).square().sum(),
            torch.ones_like(reach),
        ]
        table = torch.stack([*terms, *means]).view(2, 4)
        noise, signal = table[:, list(self.weights.trainable)].sum(1).tolist()
        return not noise <= _MOST_CANCELLATION**2 * signal < torch.inf
