"""Estimates whether float32 can keep the promise that products err by at most 1e-5 ‖H‖."""

import math
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor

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
        mean = points.x.mean(0)
        variance = (points.x - mean).square_().mean(0)
        square_z = w.square() @ variance + (b - w @ mean).square()
        square_radius = float(variance.sum() + mean @ mean)
        rms_residual = math.sqrt(residuals.square().mean())

        def judge(rates: Tensor, signals: list[float]) -> "Rounding":
            """For each of w, b, v and β, `signals` holds its part of ‖mean ∇f‖² ≤ ‖JᵀJ/n‖."""
            reach = float(rates @ v.square())
            terms = [reach * square_radius, reach, float(rates @ square_z), 1]
            noise, signal = (sum(compress(parts, weights.trainable)) for parts in (terms, signals))
            load = float((v.abs() * rates) @ square_z.sqrt()) + rms_residual
            return cls(
                not noise <= _MOST_PRODUCT_CANCELLATION**2 * signal < math.inf,
                not load * math.sqrt(1 + square_radius) <= _MOST_RESIDUAL_CANCELLATION * signal,
            )

        # Usually the worst case passes, and the mask need not be looked at.
        worst = judge(torch.ones_like(v), [0, 0, 0, 1])
        if not (worst.products_cancel or worst.residuals_cancel):
            return worst
        means = ops.mask_product(points, mask, w.new_full([len(residuals)], 1 / len(residuals)))
        first, rates = means[:, :-1], -means[:, -1]
        gradient = [v[:, None] * first, v * rates, (w * first).sum(1) - b * rates]
        return judge(rates, [*(float(part.square().sum()) for part in gradient), 1])
