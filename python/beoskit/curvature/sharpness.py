"""The largest eigenvalue of a loss's Hessian."""

from dataclasses import dataclass
from typing import SupportsFloat

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.randomness import Seed
from beoskit.curvature.hessian import Hessian
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.problems.losses import Loss, Penalty


@dataclass(frozen=True)
class Sharpness:
    """The result of `sharpness`. It compares, formats and converts to `float` as its value."""

    value: float
    vector: Tensor
    residual: float
    converged: bool
    products: int

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __lt__(self, other: SupportsFloat) -> bool:
        return self.value < float(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return self.value <= float(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return self.value > float(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return self.value >= float(other)


def sharpness(
    model: nn.Module,
    x: ArrayLike,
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
) -> Sharpness:
    """Find the largest eigenvalue of the loss's Hessian on the whole of (x, y).

    The options are those of `Hessian` and `top_eigenpairs`. Gradient descent with step size η is
    stable where this is below 2/η.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0)
    >>> round(bk.sharpness(net, [[1.0]], [2.0]).value, 6)
    10.0
    """
    hessian = Hessian(
        model, x, y, loss=loss, penalty=penalty, batch_size=batch_size, backend=backend
    )
    top = top_eigenpairs(hessian, 1, tol=tol, start=start, max_products=max_products, seed=seed)
    return Sharpness(
        top.values.item(), top.vectors[:, 0], top.residuals.item(), top.converged, top.products
    )
