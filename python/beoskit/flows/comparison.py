"""Gradient descent itself, as the series of its midpoints, to hold a flow against."""

import math
from collections.abc import Iterator
from contextlib import suppress

from torch import Tensor

from beoskit._base.errors import NotFiniteError
from beoskit.flows.equations import FlowState, finite_value_and_gradient
from beoskit.linalg.eigen import LeadingPairs
from beoskit.problems.problem import Problem

_COLUMNS = ("gd_loss", "gd_sharpness", "gd_variance")
# A flow holds ηλ at 2 only to about this.
_AT_EDGE = 1.99


def beside_descent(
    states: Iterator[FlowState], problem: Problem, lr: float, seed: int
) -> Iterator[FlowState]:
    """Add descent's own numbers to a flow's rows. They are NaN once it has diverged."""
    midpoints = _until_diverged(_midpoints(problem, lr, seed))
    for theta, row in states:
        if (descent := next(midpoints, None)) is None:
            yield FlowState(theta, row | dict.fromkeys(["distance", *_COLUMNS], math.nan))
        else:
            yield FlowState(
                theta, row | {"distance": theta.dist(descent.theta).item()} | descent.row
            )


def _until_diverged(states: Iterator[FlowState]) -> Iterator[FlowState]:
    with suppress(NotFiniteError):
        yield from states


def _midpoints(problem: Problem, lr: float, seed: int) -> Iterator[FlowState]:
    """Yield (w₋ + 2w + w₊)/4 for each iterate w, with w's loss and the midpoint's sharpness."""
    pairs, before = LeadingPairs(seed), None
    theta = _oscillating_start(problem, lr, pairs)
    while True:
        loss, gradient = finite_value_and_gradient(problem, theta)
        after = theta - lr * gradient
        midpoint = problem.theta if before is None else (before + 2 * theta + after) / 4
        top = pairs.follow(problem.hessian(midpoint))[0][0]
        numbers = loss, top, theta.dist(midpoint).square().item()
        yield FlowState(midpoint, dict(zip(_COLUMNS, numbers, strict=True)))
        before, theta = theta, after


def _oscillating_start(problem: Problem, lr: float, pairs: LeadingPairs) -> Tensor:
    """Return the model's parameters, moved along the top eigenvector if they are at the edge.

    From rest there, descent would overshoot the edge and come back in a spike. It is spared that
    by an oscillation that just cancels the sharpening: one whose square is −2 ∇L·∇λ/‖∇λ‖².
    """
    values, vectors = pairs.follow(problem.hessian())
    if lr * values[0] < _AT_EDGE:
        return problem.theta
    u, rise = vectors[0], problem.third_derivatives(problem.theta, vectors[:1])[0]
    gradient = finite_value_and_gradient(problem, problem.theta)[1]
    # An iterate that oscillates already has a slope along u, and needs only what it lacks.
    present = (gradient @ u / values[0]).item()
    lacking = (-2 * (gradient - (gradient @ u) * u) @ rise / (rise @ rise)).item()
    if not 0 < lacking < math.inf:
        return problem.theta
    wanted = math.copysign(math.sqrt(present**2 + lacking), present)
    return problem.theta.add(u, alpha=wanted - present)
