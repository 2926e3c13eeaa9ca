"""Sharpness from forward passes alone: how long a step can be before the loss rises."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_vector, convert
from beoskit._base.checks import positive_number
from beoskit._base.errors import InputError, NotFiniteError
from beoskit.curvature.edge import safe_divide
from beoskit.curvature.numbers import ActsAsValue
from beoskit.labelled.losses import Loss, Penalty
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective
from beoskit.problems.problem import Problem

_MOST_DOUBLINGS = 64
# A loss is taken to be known to this many roundings.
_NOISE = 4
# A first step this small, beside the parameters, is unlikely to jump over the first rise.
_FIRST_LENGTH = 2**-8


@dataclass(frozen=True, repr=False)
class CriticalSharpness(ActsAsValue):
    """The result of `critical_sharpness`. It compares, formats and converts as its value."""

    value: float
    """2/c. It is infinite if the loss rises from the start, and 0 if it never does."""
    passes: int
    """How many forward passes the search took."""


def critical_sharpness(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    direction: ArrayLike = None,
    batch_size: int | None = None,
    tol: float = 1e-3,
) -> CriticalSharpness:
    """Find 2/c, for the least c > 0 at which the loss L(θ − c d) is above L(θ).

    On a quadratic with the gradient g, the result is dᵀHd/gᵀd. It takes no second derivative, so it
    serves models that are too large for a Hessian or have none. The search doubles c and then
    interpolates, so it can miss a rise that is narrower than a doubling.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty, batch_size: The data and the loss, as for `Hessian`.
        direction: d, as a (P,) vector ordered as `Hessian`'s. The default is the gradient.
        tol: The relative accuracy of c.

    >>> import beoskit as bk, torch
    >>> line = torch.nn.Linear(1, 1, bias=False)
    >>> f"{bk.critical_sharpness(line, [[3.0]], [9.0]):.1f}"
    '9.0'
    """
    tol = positive_number("tol", tol)
    problem = choose_problem(as_objective(model, x, y, loss, penalty, batch_size))
    theta = problem.theta
    if direction is None:
        name, direction = "The gradient", problem.value_and_gradient()[1]
    else:
        name = "direction"
        direction = as_vector(name, direction, len(theta), "trainable parameter")
    direction = convert(name, direction, theta.dtype, theta.device)
    if not direction.any():
        raise InputError(f"{name} is zero, so there is no line to search. Give another direction.")
    first = _FIRST_LENGTH * (theta.abs().max().item() or 1) / direction.abs().max().item()
    step, passes = critical_step(problem, theta, direction, first, tol)
    return CriticalSharpness(safe_divide(2, step), passes)


def critical_step(
    problem: Problem, theta: Tensor, direction: Tensor, step: float, tol: float
) -> tuple[float, int]:
    """Return the c at which the loss comes back up, searching from `step`, and the passes taken."""
    from scipy.optimize import brentq  # noqa: PLC0415 - slow to import

    start = problem.value(theta)
    if not math.isfinite(start):
        raise NotFiniteError(f"The loss is {start}, so there is no line to search.")
    noise = _NOISE * torch.finfo(theta.dtype).eps * abs(start)

    @cache
    def rise(c: float) -> float:
        change = problem.value(theta - c * direction) - start
        return change if math.isfinite(change) else 1 + abs(start)

    def search(c: float) -> float:
        for _ in range(_MOST_DOUBLINGS):
            if rise(c) > noise:
                break
            c *= 2
        else:
            return math.inf
        high = c
        while rise(c) >= -noise:
            if rise(c) > noise:
                high = c
            elif c < high / 4:  # it has sunk into the rounding without ever falling
                return 0.0
            c /= 2
        # On a quadratic this quotient is linear, and the first interpolation lands on its root.
        rtol = max(tol, 4 * math.ulp(1))
        return float(brentq(lambda c: rise(c) / c, c, high, xtol=math.ulp(0), rtol=rtol))

    found = search(step) if direction.any() else math.inf
    return found, 1 + rise.cache_info().currsize
