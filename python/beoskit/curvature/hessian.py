"""The Hessian of the training loss, and its Gauss-Newton part."""

from contextlib import AbstractContextManager

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.devices import moved
from beoskit.labelled.losses import Loss, Penalty
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.adapter import as_objective
from beoskit.problems.choice import choose_problem
from beoskit.problems.objective import Objective


class Hessian(SymmetricOperator):
    """The Hessian of an `Objective`, or of the loss on (x, y) in the model's trainable parameters.

    `loss` is "mse" as in `nn.MSELoss`, "half_mse", "half_sse", "cross_entropy", "logistic", or a
    function of a batch's outputs and labels that returns their mean or sum. `penalty(model)` is
    added to it. `x` may be a dict or tuple of tensors. Without `y`, it is a DataLoader of (x, y)
    batches, which is read once and kept. Vectors are ordered as `model.parameters()`. It is a
    snapshot: later changes to the model or the data do not reach it.

    A `TwoLayerReLU` or a one-output `Sequential(Linear, ReLU, Linear)` with a squared error runs on
    the kernels, which have no use for `batch_size`. Anything else runs on autograd, where
    `batch_size` bounds the memory. `backend` may insist on "autograd", on the "torch" backend, or
    on the kernels of whichever backend serves a model on "cpu" or "cuda".

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0)
    >>> H = bk.Hessian(net, [[1.0]], [2.0])
    >>> H.shape, H.trace()
    ((4, 4), 10.0)
    >>> (H @ [1.0, 0.0, 0.0, 0.0]).tolist()
    [4.0, -4.0, 2.0, 2.0]
    """

    _is_gauss_newton = False

    def __init__(
        self,
        model: nn.Module | Objective,
        x: ArrayLike = None,
        y: ArrayLike = None,
        *,
        loss: Loss = "half_mse",
        penalty: Penalty | None = None,
        batch_size: int | None = None,
        backend: str = "auto",
    ) -> None:
        objective = as_objective(model, x, y, loss, penalty, batch_size)
        problem = choose_problem(objective, backend=backend, outlives_changes=True)
        self._snapshot = problem.hessian(gauss_newton=self._is_gauss_newton)
        self.backend = problem.backend
        """What does the work: the kernels of "cpu", "cuda" or "torch", or else "autograd"."""
        self.backend_reason = problem.reason
        """Why that does it, in words."""
        super().__init__(self._snapshot.shape[0], self._snapshot.dtype, self._snapshot.device)
        self._steps_ahead = self._snapshot._steps_ahead

    def diagonal(self) -> Tensor:
        """Return the exact diagonal, (P,). Only the kernels have it."""
        return moved(self._snapshot.diagonal(), self.dtype, self.device)

    def trace(self) -> float:
        """Return the exact trace. Only the kernels have it: see `estimate_trace` otherwise."""
        return self._snapshot.diagonal().sum().item()

    def _in_use(self) -> AbstractContextManager[object]:
        return self._snapshot._in_use()

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        return self._snapshot._multiply_rows(rows)

    def _multiply_into(self, rows: Tensor, out: Tensor) -> None:
        self._snapshot._multiply_into(rows, out)

    def _lanczos(self, basis: Tensor, steps: int) -> list[list[float]]:
        return self._snapshot._lanczos(basis, steps)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(shape={self.shape}, dtype={self.dtype}, backend={self.backend!r})"


class GaussNewton(Hessian):
    """The part Jᵀ(∇²loss)J of the `Hessian`, for the Jacobian J of the outputs.

    It takes the same arguments. For the half mean squared error of one output it is JᵀJ/n. A
    penalty's whole Hessian is part of it.
    """

    _is_gauss_newton = True
