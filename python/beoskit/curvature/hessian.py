"""The Hessian of the training loss, and its Gauss-Newton part."""

from contextlib import AbstractContextManager

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.devices import move_to
from beoskit.labelled.losses import Loss, Penalty
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective
from beoskit.problems.two_layer_hessian import TwoLayerHessian


class Hessian(SymmetricOperator):
    """The Hessian of a model's loss, as an operator: `H @ V` multiplies one vector or several.

    Vectors are ordered as the trainable `model.parameters()`. Later changes to the model or the
    data do not reach the operator. Two-layer ReLU networks run on the kernels, and other models on
    autograd: `backend` and `backend_reason` say which, and why.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x: The inputs, which may be a dict or tuple of tensors. Without `y`, a DataLoader of (x, y)
            batches, which is read once and kept.
        y: The labels.
        loss: "half_mse", "mse" as in `nn.MSELoss`, "half_sse", "cross_entropy", "logistic", or a
            function of a batch's outputs and labels that returns their mean or sum.
        penalty: `penalty(model)` is added to the loss.
        batch_size: How many rows autograd takes at once. It bounds the memory, and does not change
            the result.
        backend: "auto", or else insist on "autograd", on the "torch" backend, or on the kernels for
            a model on "cpu" or "cuda".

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
        self._operator = problem.hessian(gauss_newton=self._is_gauss_newton)
        self.backend = problem.backend
        """What does the work: the kernels of "cpu", "cuda" or "torch", or else "autograd"."""
        self.backend_reason = problem.reason
        """Why that does it, in words."""
        super().__init__(self._operator.shape[0], self._operator.dtype, self._operator.device)
        self._steps_ahead = self._operator._steps_ahead

    def diagonal(self) -> Tensor:
        """Return the exact diagonal, (P,). Only the kernels have it."""
        return move_to(self._exact_diagonal(), self.dtype, self.device)

    def trace(self) -> float:
        """Return the exact trace. Only the kernels have it: see `estimate_trace` otherwise."""
        return self._exact_diagonal().sum().item()

    def _exact_diagonal(self) -> Tensor:
        if not isinstance(self._operator, TwoLayerHessian):
            raise NotImplementedError(
                "The exact trace and diagonal exist only for a dense network on the kernels. "
                "Use beoskit.estimate_trace(H)."
            )
        return self._operator.diagonal()

    def _in_use(self) -> AbstractContextManager[object]:
        return self._operator._in_use()

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        return self._operator._multiply_rows(rows)

    def _multiply_into(self, rows: Tensor, out: Tensor) -> None:
        self._operator._multiply_into(rows, out)

    def _lanczos(self, basis: Tensor, steps: int) -> list[list[float]]:
        return self._operator._lanczos(basis, steps)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(shape={self.shape}, dtype={self.dtype}, backend={self.backend!r})"


class GaussNewton(Hessian):
    """The part Jᵀ(∇²loss)J of the `Hessian`, for the Jacobian J of the outputs.

    For the half mean squared error of one output it is JᵀJ/n. A penalty's whole Hessian is part of
    it.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty, batch_size, backend: As for `Hessian`.
    """

    _is_gauss_newton = True
