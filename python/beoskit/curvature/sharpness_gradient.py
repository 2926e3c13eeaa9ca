"""Puts the top eigenvalue into the graph of a model's parameters.

A simple eigenvalue λ with the unit vector u has the gradient ∇(uᵀHu), with u held fixed. Its next
derivative would need the change of u, and is refused.
"""

import warnings
from typing import Any

import torch
from torch import Tensor

from beoskit._base.devices import cast_like
from beoskit._base.errors import BeoskitWarning, InputError, NotFiniteError
from beoskit.linalg.eigen import Eigenpairs
from beoskit.problems.problem import Problem


def top_value(problem: Problem, top: Eigenpairs, parameters: list[Tensor], tol: float) -> Tensor:
    """Return the largest eigenvalue with its gradient. Warn if the second is too close."""
    values = top.values.tolist()
    doubt = max(2 * tol * abs(values[0]), 4 * top.residuals.sum().item())
    if values[1:] and values[0] - values[1] <= doubt:
        warnings.warn(
            "The top eigenvalue is repeated, to within tol, so the sharpness has no gradient here. "
            "The one given is that of a single eigenvector, and may not lower the others.",
            BeoskitWarning,
            stacklevel=4,
        )
    gradient = problem.third_derivatives(problem.theta, top.vectors.T[:1])[0]
    if not gradient.isfinite().all():
        raise NotFiniteError(
            "The gradient of the sharpness is NaN or has overflowed. Look for a root or a "
            "fractional power of zero in the model or the loss, or use float64."
        )
    theta = torch.cat([cast_like(part, gradient).flatten() for part in parameters])
    value: Tensor = _WithGradient.apply(theta, top.values[0], gradient)  # type: ignore[no-untyped-call]
    return value


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        ctx.theta, ctx.gradient = theta, gradient
        return value.clone()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        # `once_differentiable` lets a second derivative pass as zero where `slope` is constant.
        return slope * _LastDerivative.apply(ctx.theta, ctx.gradient), None, None  # type: ignore[no-untyped-call]


class _LastDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, gradient: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        raise InputError(
            "beoskit has no second derivative of the sharpness. Detach its gradient, and leave it "
            "out of any penalty whose Hessian is taken."
        )
