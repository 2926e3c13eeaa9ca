"""Estimates whether float32 can keep the promise that products err by at most 1e-5 ‖H‖."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor

from beoskit._base.devices import like
from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.network import Weights

# Errors are up to about 1e-7 times the terms that are summed, so these two share the promise.
_MOST_PRODUCT_CANCELLATION = 60
_MOST_RESIDUAL_CANCELLATION = 25


@dataclass(frozen=True)
class Rounding:
    """Which parts of a float32 Hessian need float64."""

    products_cancel: bool
    """J is far smaller than its terms, as where large weights meet in small activations."""
    residuals_cancel: bool
    """The rounding of f and of r, as it reaches G, is large beside H."""

    @classmethod
    def estimate(
        cls, weights: Weights, points: Points, mask: Tensor, residuals: Tensor
    ) -> "Rounding":
        """Compare the sizes of the terms that are summed with a lower bound on ‖H‖."""
        w, b, v, _ = weights.split()
        norms = [torch.linalg.vector_norm(part) for part in (w, b, v, points.x, like(residuals, v))]
        w_norm, b_norm, v_norm, x_norm, residual_norm = torch.stack(norms).tolist()
        root_n = math.sqrt(len(residuals))
        radius = x_norm / root_n

        def judge(sums: list[float], signals: Sequence[float] = (0, 0, 0, 1)) -> "Rounding":
            """Take the sums of v², z² and |v z| over the neurons that a typical point activates.

            For each of w, b, v and β, `signals` holds its part of ‖mean ∇f‖² ≤ ‖JᵀJ/n‖.
            """
            terms = [sums[0] * radius * radius, sums[0], sums[1], 1]
            noise, signal = (sum(compress(parts, weights.trainable)) for parts in (terms, signals))
            load = (sums[2] + residual_norm / root_n) * math.hypot(1, radius)
            return cls(
                not noise <= _MOST_PRODUCT_CANCELLATION**2 * signal < math.inf,
                not load <= _MOST_RESIDUAL_CANCELLATION * signal,
            )

        # Each bound is tighter and dearer than the last. The first two take every neuron as active.
        harmless, z_norm = cls(False, False), w_norm * radius + b_norm
        if judge([v_norm * v_norm, z_norm * z_norm, v_norm * z_norm]) == harmless:
            return harmless
        # Sums stand in for matrix products, which autocast and TF32 would round.
        mean = points.x.mean(0)
        variances = (points.x - mean).square_().mean(0)
        square_z = (w.square() * variances).sum(1) + (b - (w * mean).sum(1)).square()
        by_neuron = torch.stack([v.square(), square_z, v.abs() * square_z.sqrt()])
        if judge(by_neuron.sum(1).tolist()) == harmless:
            return harmless
        means = ops.mask_product(points, mask, w.new_full([len(residuals)], 1 / len(residuals)))
        first, rates = means[:, :-1], -means[:, -1]
        gradient = [v[:, None] * first, v * rates, (w * first).sum(1) - b * rates]
        signals = [float(part.square().sum()) for part in gradient]
        return judge((by_neuron * rates).sum(1).tolist(), [*signals, 1])
