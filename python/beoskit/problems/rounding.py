"""Estimates whether float32 can keep the promise that products err by at most 1e-5 ‖H‖."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from beoskit._kernels import ops
from beoskit._kernels.interface import Curvature
from beoskit.two_layer.weights import Weights

# Errors are up to about 1e-7 times the terms that are summed, so these two share the promise.
_MOST_PRODUCT_CANCELLATION = 60
_MOST_RESIDUAL_CANCELLATION = 25
# Beyond this, sums of the large factors may overflow, and small ones that matter may underflow.
_LARGEST_FACTOR = 2.0**60


@dataclass(frozen=True)
class Rounding:
    """Which parts of a float32 Hessian need float64."""

    products_cancel: bool
    """J is far smaller than its terms, as where large weights meet in small activations."""
    residuals_cancel: bool
    """The rounding of f and of r, as it reaches G, is large beside H."""

    @classmethod
    def estimate(cls, weights: Weights, curvature: Curvature) -> "Rounding":
        """Compare the sizes of the terms that are summed with a lower bound on ‖H‖."""
        sizes = curvature.term_sizes
        if max(sizes.weight, sizes.radius) > _LARGEST_FACTOR:
            return cls(True, True)
        terms = [sizes.v_squares * sizes.radius * sizes.radius, sizes.v_squares, sizes.z_squares, 1]
        noise = sum(compress(terms, weights.trainable))
        load = (sizes.products + sizes.residual) * math.hypot(1, sizes.radius)

        def judge(signals: Sequence[float]) -> "Rounding":
            """Judge, given the parts of w, b, v and β in ‖mean ∇f‖² ≤ ‖JᵀJ/n‖."""
            signal = sum(compress(signals, weights.trainable))
            return cls(
                not noise <= _MOST_PRODUCT_CANCELLATION**2 * signal < math.inf,
                not load <= _MOST_RESIDUAL_CANCELLATION * signal,
            )

        # The part of β alone is mostly enough, and the others cost half a product.
        if (by_beta := judge([0, 0, 0, 1])) == cls(False, False):
            return by_beta
        points, theta = curvature.points, curvature.theta
        mean = ops.gradient(points, theta, curvature.by_neuron, theta.new_ones(len(points.x)))
        return judge([float(part.square().sum()) for part in weights.split(mean)])
