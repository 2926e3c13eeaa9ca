"""Where an update rule stops being stable, in a form that is the same for every rule."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

from torch import Tensor

from beoskit._base.devices import cast_like
from beoskit.linalg.operator import SymmetricOperator


@dataclass(frozen=True)
class Edge:
    """The rule is stable while λ_max(P⁻¹(s (H + r H²/‖g‖) + ρ)) stays below `limit`.

    P is a diagonal preconditioner, ρ the coupled weight decay, r the radius of SAM, g the gradient,
    and s = min(1, clip/‖g‖). A limit of NaN stands for a rule whose edge is not known.
    """

    limit: float = math.nan
    decay: float = 0.0
    """ρ, where P is the identity."""
    inverse: Tensor | None = None
    """P⁻¹ unless it is the identity. It is zero for entries that the rule does not move."""
    decays: Tensor | None = None
    """Each entry's ρ, with `inverse`."""
    sam_radius: float = 0.0
    clip: float = math.inf

    @property
    def needs_gradient(self) -> bool:
        """Whether the edge depends on the gradient's norm."""
        return self.sam_radius > 0 or self.clip < math.inf

    def shortening(self, gradient_norm: float) -> float:
        """Return s, the factor by which clipping shortens a gradient of this norm."""
        return self.clip / gradient_norm if gradient_norm > self.clip else 1.0

    def threshold(self, gradient_norm: float) -> float:
        """Return the limit on the sharpness itself, for a rule with no preconditioner."""
        limit = (self.limit - self.decay) / self.shortening(gradient_norm)
        if self.sam_radius == 0 or not 0 < limit < math.inf:
            return limit
        # The positive root of λ + r λ²/‖g‖ = limit, in a form that does not cancel.
        return (
            2 * limit / (1 + math.sqrt(1 + safe_divide(4 * self.sam_radius * limit, gradient_norm)))
        )

    def ratio(self, sharpness: float, gradient_norm: float) -> float:
        """Return the edge ratio of a rule with no preconditioner."""
        decay = self.decay / self.shortening(gradient_norm)
        return safe_divide(sharpness + decay, self.threshold(gradient_norm) + decay)

    def governing(
        self, hessian: SymmetricOperator, gradient: Tensor
    ) -> tuple[SymmetricOperator, Tensor]:
        """Return the symmetric matrix that decides stability, and the gradient in its basis.

        It leaves out `decay`, which only adds to every eigenvalue.
        """
        if self.inverse is None and not self.needs_gradient:
            return hessian, gradient
        operator = _Governing(self, hessian, gradient)
        return operator, operator.scales * gradient


def safe_divide(value: float, limit: float) -> float:
    """Return value / limit. For a limit of zero, return infinity with the value's sign."""
    return value / limit if limit else value * math.inf


class _Governing(SymmetricOperator):
    def __init__(self, edge: Edge, hessian: SymmetricOperator, gradient: Tensor) -> None:
        super().__init__(hessian.shape[0], hessian.dtype, hessian.device)
        self._hessian, self._steps_ahead = hessian, hessian._steps_ahead
        norm = gradient.norm().item()
        self._ascent = edge.sam_radius and safe_divide(edge.sam_radius, norm)
        self._shortening = edge.shortening(norm)
        self._decays = 0 if edge.decays is None else cast_like(edge.decays, gradient)
        self.scales = 1 if edge.inverse is None else cast_like(edge.inverse.sqrt(), gradient)

    def _in_use(self) -> AbstractContextManager[object]:
        return self._hessian._in_use()

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        rows = rows * self.scales
        products = self._hessian._multiply_rows(rows)
        if self._ascent:
            products = products + self._ascent * self._hessian._multiply_rows(products)
        return (self._shortening * products + self._decays * rows) * self.scales
