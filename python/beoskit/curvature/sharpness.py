"""The largest eigenvalue of a loss's Hessian."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed
from beoskit._kernels.differentiable import never_compiled, wants_gradient
from beoskit.curvature.numbers import ActsAsValue
from beoskit.curvature.sharpness_gradient import top_value
from beoskit.labelled.batches import arrays_in
from beoskit.labelled.losses import Loss, Penalty
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.operator import dot
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Sharpness(ActsAsValue):
    """The result of `sharpness`. It compares, formats and converts to `float` as its value."""

    value: Any
    """A float, or with `differentiable` a tensor."""
    vector: Tensor
    residual: float
    converged: bool
    products: int
    _sizes: dict[str, int]

    def by_parameter(self) -> "pd.Series[float]":
        """Return each parameter's share of the eigenvector's squared length, by name."""
        import pandas as pd  # noqa: PLC0415 - slow to import

        parts = self.vector.split(list(self._sizes.values()))
        shares = pd.Series([dot(part, part) for part in parts], list(self._sizes), name="share")
        return shares / shares.sum()

    def __float__(self) -> float:
        return float(self.value.detach() if isinstance(self.value, Tensor) else self.value)


@never_compiled
def sharpness(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    batch_size: int | None = None,
    backend: str = "auto",
    tol: float = 1e-4,
    start: ArrayLike = None,
    max_products: int | None = None,
    seed: Seed = 0,
    differentiable: bool = False,
) -> Sharpness:
    """Find the largest eigenvalue of the Hessian of a model's loss.

    Gradient descent with step size η is stable where this is below 2/η.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty, batch_size, backend: The data and the loss, as for `Hessian`.
        tol: The search ends when ‖Hv − λv‖ is at most this share of the largest eigenvalue in size.
        start: A guess at the eigenvector, such as an earlier result's `vector`.
        max_products: After so many products it warns, and returns what it has. The default is 1100.
        seed: Decides the search's random vectors.
        differentiable: Whether the result's `value` is a tensor that carries a gradient to the
            parameters, so that it can be added to a loss. It warns where the top eigenvalue is
            repeated, and has no second derivative.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0)
    >>> round(bk.sharpness(net, [[1.0]], [2.0]).value, 6)
    10.0
    >>> bk.sharpness(net, [[1.0]], [2.0], differentiable=True).value.backward()
    >>> round(net.v.grad.item(), 6)
    8.8
    """
    has_gradient = differentiable and wants_gradient(x=arrays_in(x), y=arrays_in(y))
    objective = as_objective(model, x, y, loss, penalty, batch_size)
    problem, variables = choose_problem(objective, backend=backend), objective._variables()
    if has_gradient and (others := problem.other_variables()):
        raise InputError(
            f"A tensor of shape {tuple(others[0].shape)} in the model, the loss or the penalty "
            "requires a gradient, but the sharpness has one only in the parameters measured. "
            "Detach or freeze it."
        )
    hessian = problem.hessian()
    k = min(2, hessian.shape[0]) if has_gradient else 1
    top = top_eigenpairs(hessian, k, tol=tol, start=start, max_products=max_products, seed=seed)
    value = top.values[0] if differentiable else top.values.item()
    if has_gradient:
        value = top_value(problem, top, list(variables.values()), float(tol))
    sizes = {name: part.numel() for name, part in variables.items()}
    residual = top.residuals[0].item()
    return Sharpness(value, top.vectors[:, 0], residual, top.converged, top.products, sizes)
