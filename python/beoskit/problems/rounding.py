"""Estimates whether float32 can keep the promise that products err by at most 1e-5 ‖H‖."""

import math
from collections.abc import Sequence
from itertools import compress

from beoskit._kernels import ops
from beoskit._kernels.interface import Curvature
from beoskit.two_layer.weights import Weights

# Errors are up to about 1e-7 times the terms that are summed, so these two share the promise.
_MOST_PRODUCT_CANCELLATION = 60
_MOST_RESIDUAL_CANCELLATION = 25
# Beyond this, sums of the large factors may overflow, and small ones that matter may underflow.
_LARGEST_FACTOR = 2.0**60


def cancellations(weights: Weights, curvature: Curvature) -> tuple[bool, bool]:
    """Say whether a float32 Hessian needs float64 for its products, and for its residuals.

    Products cancel if J is far smaller than its terms, as where large weights meet in small
    activations. Residuals cancel if the rounding of f and r, as it reaches G, is large beside H.
    """
    sizes = curvature.term_sizes
    if max(sizes.weight, sizes.radius) > _LARGEST_FACTOR:
        return True, True
    terms = [sizes.v_squares * sizes.radius * sizes.radius, sizes.v_squares, sizes.z_squares, 1]
    noise = sum(compress(terms, weights.trainable))
    load = (sizes.products + sizes.residual) * math.hypot(1, sizes.radius)

    def judge(signals: Sequence[float]) -> tuple[bool, bool]:
        """Judge, given the parts of w, b, v and β in ‖mean ∇f‖² ≤ ‖JᵀJ/n‖."""
        signal = sum(compress(signals, weights.trainable))
        products_cancel = not noise <= _MOST_PRODUCT_CANCELLATION**2 * signal < math.inf
        return products_cancel, not load <= _MOST_RESIDUAL_CANCELLATION * signal

    # The part of β alone is mostly enough, and the others cost half a product.
    if not any(judge([0, 0, 0, 1])):
        return False, False
    points, theta = curvature.points, curvature.theta
    mean = ops.gradient(points, theta, curvature.by_neuron, theta.new_ones(len(points.x)))
    return judge([float(part.square().sum()) for part in weights.split(mean)])
