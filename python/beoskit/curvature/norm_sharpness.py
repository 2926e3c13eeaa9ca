"""The sharpness in the norm that an optimizer's update is steepest in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import one_of, positive_number, require_memory, whole_number
from beoskit._base.devices import cast_like
from beoskit._base.errors import NotFiniteError
from beoskit._base.randomness import Seed, generator
from beoskit.curvature.numbers import ActsAsValue
from beoskit.labelled.losses import Loss, Penalty
from beoskit.linalg.krylov import NOT_FINITE
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective

_MOST_ROUNDS = 100
_VECTORS_FOR_START = 4


@dataclass(frozen=True, repr=False)
class NormSharpness(ActsAsValue):
    """The result of `norm_sharpness`. It compares, formats and converts as its value."""

    value: float
    """dᵀHd, which bounds the greatest from below."""
    direction: Tensor
    """d, (P,), ordered as `Hessian`'s vectors."""
    products: int


def norm_sharpness(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    norm: str,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    batch_size: int | None = None,
    starts: int = 4,
    tol: float = 1e-3,
    seed: Seed = 0,
) -> NormSharpness:
    """Search for the greatest dᵀHd over ‖d‖ ≤ 1. The result is a lower bound.

    Parameters:
        model, x, y, loss, penalty, batch_size: As for `Hessian`.
        norm: "max" is the largest entry in size, in which sign descent is steepest. "spectral" is
            the largest singular value of any one parameter, as for Muon. A parameter counts as a
            matrix with its first axis for the rows, so a bias has its Euclidean norm.
        starts: How many directions to climb from: the gradient's, and then random ones.
        tol: The search ends when no start gains this share of the value in a round.
        seed: Decides the random starts.

    >>> import beoskit as bk, torch
    >>> line = torch.nn.Linear(2, 1, bias=False)
    >>> [f"{bk.norm_sharpness(line, [[3.0, 4.0]], [9.0], norm=n):.0f}" for n in ("max", "spectral")]
    ['49', '25']
    """
    one_of("norm", norm, ["max", "spectral"])
    starts, tol = whole_number("starts", starts), positive_number("tol", tol)
    objective = as_objective(model, x, y, loss, penalty, batch_size)
    problem, shapes = choose_problem(objective), [p.shape for p in objective._variables().values()]
    ball = NormBall(norm, shapes, [True] * len(shapes))
    return maximise_curvature(
        problem.hessian(), problem.value_and_gradient()[1], ball, starts, tol, seed
    )


@dataclass(frozen=True)
class NormBall:
    """The unit ball of a norm, for parameters of these shapes. Any not `free` are held at 0."""

    norm: str
    shapes: Sequence[torch.Size]
    free: Sequence[bool]

    def furthest(self, rows: Tensor) -> Tensor:
        """Return the point of the ball that is furthest along each row."""
        parts = rows.split([shape.numel() for shape in self.shapes], 1)
        found = [
            self._furthest(part, shape) if is_free else torch.zeros_like(part)
            for part, shape, is_free in zip(parts, self.shapes, self.free, strict=True)
        ]
        return torch.cat(found, 1)

    def _furthest(self, part: Tensor, shape: torch.Size) -> Tensor:
        if self.norm == "max" or shape.numel() <= 1:
            return torch.ones_like(part).copysign_(part)
        left, _, right = torch.linalg.svd(
            part.reshape(len(part), shape[0], -1), full_matrices=False
        )
        polar: Tensor = (left @ right).flatten(1)
        return polar


def maximise_curvature(
    hessian: SymmetricOperator,
    gradient: Tensor,
    ball: NormBall,
    starts: int,
    tol: float,
    seed: Seed,
) -> NormSharpness:
    """Maximise dᵀHd over the ball, by moving each start to its furthest point along Hd."""
    needed = _VECTORS_FOR_START * starts * gradient.nbytes
    require_memory(needed, f"Climbing from {starts:,} starts", "Lower starts.", gradient.device)
    drawn = generator(seed, "norm sharpness").standard_normal(
        (starts - 1, len(gradient)), "float32"
    )

    def multiply(rows: Tensor) -> tuple[Tensor, Tensor]:
        products = hessian._multiply_rows(rows)
        if not math.isfinite(products.sum()):
            raise NotFiniteError(NOT_FINITE)
        return products, (rows * products).sum(1, keepdim=True)

    with hessian._in_use():
        best = ball.furthest(
            torch.cat([gradient[None], cast_like(torch.from_numpy(drawn), gradient)])
        )
        products, values = multiply(best)
        # Where H is not positive, a full move can lose. A shift of H makes the next one shorter.
        shifts, rounds = torch.zeros_like(values), 1
        while rounds < _MOST_ROUNDS:
            tried = ball.furthest(products + shifts * best)
            new_products, new_values = multiply(tried)
            gains, rounds = new_values - values, rounds + 1
            least = products.norm(dim=1, keepdim=True) / best.norm(dim=1, keepdim=True) / 4
            shifts = shifts.where(gains >= 0, torch.maximum(2 * shifts, least))
            best, products = tried.where(gains > 0, best), new_products.where(gains > 0, products)
            values = torch.maximum(values, new_values)
            if (gains.abs() <= tol * values.abs().max()).all():
                break
    value, direction = values.max().item(), best[values.argmax()]
    return NormSharpness(max(value, 0.0), direction * (value > 0), rounds * starts)
