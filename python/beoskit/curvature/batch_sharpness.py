"""The curvature that minibatch SGD meets: each batch's own, along its own gradient."""

import math
from dataclasses import dataclass

import numpy as np
from torch import nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import repeat_count, whole_number
from beoskit._base.errors import InputError, NotFiniteError
from beoskit._base.randomness import Seed, generator
from beoskit.curvature.edge import Edge
from beoskit.curvature.numbers import ActsAsValue
from beoskit.labelled.losses import Loss, Penalty
from beoskit.linalg.krylov import NOT_FINITE
from beoskit.linalg.operator import dot
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective
from beoskit.problems.problem import Problem


@dataclass(frozen=True, repr=False)
class BatchSharpness(ActsAsValue):
    """The result of `batch_sharpness`. It compares, formats and converts as its value."""

    value: float
    standard_error: float
    batches: int
    """How many batches it is the mean of. One whose gradient is zero is left out."""


def batch_sharpness(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    batch_size: int | None = None,
    batches: int = 64,
    seed: Seed = 0,
) -> BatchSharpness:
    """Estimate the mean of gᵀHg/‖g‖², for the gradient and Hessian of a random minibatch.

    Under plain SGD it rises and then levels off, near or below 2/η.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty: The data and the loss, as for `Hessian`.
        batch_size: The rows in a step of training. An `Objective`'s own batches are used as they
            are.
        batches: How many minibatches to average. Each of an `Objective`'s is taken at most once.
        seed: Decides the minibatches.

    >>> import beoskit as bk, torch
    >>> line = torch.nn.Linear(1, 1, bias=False)
    >>> found = bk.batch_sharpness(line, [[1.0], [3.0]], [9.0, 9.0], batch_size=1, batches=400)
    >>> abs(found.value - (1 + 9) / 2) < 3 * found.standard_error
    True
    """
    count = repeat_count("batches", batches, least=2)
    size = batch_size if isinstance(model, Objective) else whole_number("batch_size", batch_size)
    problem = choose_problem(as_objective(model, x, y, loss, penalty, size))
    found = mean_over_batches(problem, Edge(), size, count, seed)
    if found.batches == 0:
        raise InputError("The gradient is zero on every batch, so batch sharpness is undefined.")
    return found


def mean_over_batches(
    problem: Problem, edge: Edge, size: int | None, batches: int, seed: Seed
) -> BatchSharpness:
    """Return the batch sharpness of the matrix that decides this update rule's stability."""
    quotients = []
    for batch in problem.minibatches(size, batches, generator(seed, "batch sharpness")):
        operator, slope = edge.governing(*batch.hessian_and_gradient())
        if slope.any():
            slope = slope / slope.abs().max()  # or its square may underflow
            product = operator._multiply_rows(slope[None])[0]
            quotients.append(dot(slope, product) / dot(slope, slope))
    if not all(map(math.isfinite, quotients)):
        raise NotFiniteError(NOT_FINITE)
    count = len(quotients)
    error = float(np.std(quotients, ddof=1)) / math.sqrt(count) if count > 1 else math.nan
    return BatchSharpness(sum(quotients) / count if count else math.nan, error, count)
