"""The Hessian of the training loss."""

from typing import Self

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import one_of, whole_number
from beoskit._base.losses import loss_scale
from beoskit.curvature.operator import SymmetricOperator
from beoskit.curvature.snapshot import Sample, Snapshot
from beoskit.network import Weights


class Hessian(SymmetricOperator):
    """The Hessian of the loss on (x, y), with respect to the model's trainable parameters.

    `x` is (n, d) and `y` is (n,). `loss` is "half_mse", (1/2n) Σ (f(x_i) − y_i)², or "mse", twice
    that. Vectors are ordered as `model.parameters()`. It is a snapshot: later changes to the model
    or the data do not reach it. The kernels hold no n×K array of floats, so they have no use for
    `batch_size`.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0)
    >>> H = bk.Hessian(net, [[1.0]], [2.0])
    >>> H.shape, H.trace()
    ((4, 4), 10.0)
    >>> (H @ [1.0, 0.0, 0.0, 0.0]).tolist()
    [4.0, -4.0, 2.0, 2.0]
    """

    def __init__(
        self,
        model: nn.Module,
        x: ArrayLike,
        y: ArrayLike,
        *,
        loss: str = "half_mse",
        batch_size: int | None = None,
        backend: str = "auto",
    ) -> None:
        scale = loss_scale(loss)
        if batch_size is not None:
            whole_number("batch_size", batch_size)
        weights = Weights.of(model)
        one_of("backend", backend, ["auto", weights.theta.device.type])
        x = weights.inputs(x)
        # Products read only the packed copy of x, but `diagonal` reads x itself.
        self._adopt(Snapshot(weights, Sample(x.clone(), weights.labels(y, x)), scale))

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        hessian = cls.__new__(cls)
        hessian._adopt(snapshot)
        return hessian

    def _adopt(self, snapshot: Snapshot) -> None:
        theta = snapshot.weights.theta
        super().__init__(snapshot.size, theta.dtype, theta.device)
        self._snapshot = snapshot

    @property
    def backend(self) -> str:
        """The kernels that do the work, named after their device."""
        return self.device.type

    def diagonal(self) -> Tensor:
        """Return the exact diagonal, (P,)."""
        return self._snapshot.diagonal().to(self.dtype)

    def trace(self) -> float:
        """Return the exact trace."""
        return self._snapshot.diagonal().sum().item()

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        return self._snapshot.multiply(rows)

    def __repr__(self) -> str:
        return f"Hessian(shape={self.shape}, dtype={self.dtype}, backend={self.backend!r})"
