"""The two flows, as endless series of their states after 0, 1, 2, … steps of gradient descent.

A series ends only by raising: `NotFiniteError` where it diverges, or another `InputError`.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.devices import cast_like, to_float64
from beoskit._base.errors import InputError, NotFiniteError
from beoskit.flows.semidefinite import Triangle, minimise
from beoskit.linalg.eigen import LeadingPairs
from beoskit.problems.problem import Problem

_EULER_STEPS = 4
_MOST_RUNGE_KUTTA_STEPS = 10**6
# An eigenvalue may oscillate once ηλ is above this.
NEAR_EDGE = 1.95
# A variance below this share of the largest is the solver's rounding.
_LEAST_SHARE = 1e-6


class FlowState(NamedTuple):
    """A flow's parameters, and their row of its history."""

    theta: Tensor
    row: dict[str, float]


Equation: TypeAlias = Callable[[Problem, float, int], Iterator[FlowState]]
"""Takes a problem, the step size and a seed."""


def gradient_states(problem: Problem, lr: float, seed: int) -> Iterator[FlowState]:
    """Solve ẇ = −η∇L by Runge-Kutta 4, with η·dt at most 1/λ_max."""
    theta, pairs, left = problem.theta, LeadingPairs(seed), 0.0
    while True:
        loss, gradient = finite_value_and_gradient(problem, theta)
        top = pairs.follow(problem.hessian(theta), checks=left == 0)[0][0]
        if lr * top > _MOST_RUNGE_KUTTA_STEPS:
            raise InputError(f"One step would take {lr * top:.0e} of Runge-Kutta's. Lower lr.")
        if left == 0:
            yield _state(theta, lr, loss, gradient, top, np.zeros(0))
            left = 1
        dt = left / max(math.ceil(left * lr * top), 1)
        slopes = [gradient]
        for share in (0.5, 0.5, 1):
            ahead = theta - share * dt * lr * slopes[-1]
            slopes.append(finite_value_and_gradient(problem, ahead)[1])
        theta = theta - dt * lr / 6 * (slopes[0] + 2 * (slopes[1] + slopes[2]) + slopes[3])
        left -= dt


def central_states(problem: Problem, lr: float, seed: int) -> Iterator[FlowState]:
    """Solve ẇ = −η(∇L + ½∇⟨H, Σ⟩) by Euler's method, with the Σ ⪰ 0 that keeps H ⪯ 2/η."""
    theta, pairs = problem.theta, LeadingPairs(seed, NEAR_EDGE / lr)
    problem.third_derivatives(theta, theta[None])  # to refuse a wrong one now, and not at the edge
    for index in itertools.count():
        loss, gradient = finite_value_and_gradient(problem, theta)
        is_reported = index % _EULER_STEPS == 0
        values, vectors = pairs.follow(problem.hessian(theta), checks=is_reported)
        variances, pull = np.zeros(0), torch.zeros_like(gradient)
        if lr * values[0] > NEAR_EDGE:
            _require_room(vectors)
            thirds = problem.third_derivatives(theta, vectors)
            covariance, pull = oscillation(values, thirds, gradient, lr)
            variances = np.linalg.eigvalsh(covariance)
        if is_reported:
            yield _state(theta, lr, loss, gradient, values[0], variances)
        theta = theta - lr / _EULER_STEPS * (gradient + pull)


def _require_room(vectors: Tensor) -> None:
    count, size = vectors.shape
    pairs = count * (count + 1) // 2
    what = f"A flow with {count} eigenvalues at the edge"
    require_memory(24 * pairs * (size + pairs), what, "Lower lr.", vectors.device)


def oscillation(
    values: np.ndarray, thirds: Tensor, gradient: Tensor, lr: float
) -> tuple[np.ndarray, Tensor]:
    """Return Σ and ½∇⟨H, Σ⟩, given some eigenvalues and the third derivatives along their vectors.

    In that basis, 2/η − H after the next Euler step is α + B[Σ] to first order. It must be
    semidefinite, and zero wherever Σ is not, and so Σ minimises ⟨α, Σ⟩ + ½⟨Σ, B[Σ]⟩.
    """
    triangle, rate = Triangle(len(values)), lr / _EULER_STEPS
    thirds = to_float64(thirds)
    thirds = thirds * thirds.new_tensor(triangle.weights)[:, None]
    sharpening, overlaps = (
        (thirds @ other).cpu().numpy() for other in (to_float64(gradient), thirds.T)
    )
    if not np.isfinite(overlaps).all():
        raise NotFiniteError("A third derivative is NaN or has overflowed.")
    linear = triangle.pack(np.diag(2 / lr - values)) + rate * sharpening
    packed = minimise(linear, rate / 2 * overlaps, triangle)
    if packed is None:
        raise NotFiniteError("No oscillation can bring the sharpness down to 2/lr. Lower lr.")
    return triangle.unpack(packed), cast_like(thirds.new_tensor(packed / 2) @ thirds, gradient)


def finite_value_and_gradient(problem: Problem, theta: Tensor) -> tuple[float, Tensor]:
    """Return the loss and its gradient, unless either is NaN or infinite."""
    loss, gradient = problem.value_and_gradient(theta)
    if not math.isfinite(loss + gradient.sum().item()):
        raise NotFiniteError("The loss or its gradient is NaN or has overflowed.")
    return loss, gradient


def _state(
    theta: Tensor, lr: float, loss: float, gradient: Tensor, top: float, variances: np.ndarray
) -> FlowState:
    row = {
        "loss": loss,
        "gradient_norm": torch.linalg.vector_norm(to_float64(gradient)).item(),
        "sharpness": top,
        "predicted_loss": loss + variances.sum() / lr,
        "variance": variances.sum(),
        "rank": (variances > _LEAST_SHARE * variances.max(initial=0)).sum(),
    }
    return FlowState(theta, row)
