"""The Hessian of the training loss, and its Gauss-Newton part."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import one_of, whole_number
from beoskit._base.devices import moved
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._kernels.backends import choose_backend, using_backend
from beoskit.linalg.operator import SymmetricOperator
from beoskit.network import Weights, two_layer_parts
from beoskit.problems.autograd import AutogradSnapshot
from beoskit.problems.batches import read_batches
from beoskit.problems.losses import Loss, squared_error_name
from beoskit.problems.snapshot import Sample, Snapshot

_NOT_ON_KERNELS = "the kernels serve only plain two-layer ReLU networks with a squared error"


class Hessian(SymmetricOperator):
    """The Hessian of the loss on (x, y), with respect to the model's trainable parameters.

    `loss` is "mse" as in `nn.MSELoss`, "half_mse", "cross_entropy", or a function of a batch's
    outputs and labels that returns their mean loss. Without `y`, `x` is a DataLoader of (x, y)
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
        model: nn.Module,
        x: ArrayLike,
        y: ArrayLike = None,
        *,
        loss: Loss = "half_mse",
        batch_size: int | None = None,
        backend: str = "auto",
    ) -> None:
        one_of("backend", backend, ["auto", "autograd", "torch", "cpu", "cuda"])
        if batch_size is not None:
            whole_number("batch_size", batch_size)
        name, parts = squared_error_name(loss), two_layer_parts(model)
        place = None if name is None or parts is None else parts[0].device.type
        if backend not in ("auto", "autograd", place, place and "torch"):
            raise InputError(
                f"backend={backend!r} needs a two-layer ReLU model on that device, and a squared "
                "error. Use backend='auto'."
            )
        self._snapshot: Snapshot | AutogradSnapshot
        if name is not None and parts is not None and backend != "autograd":
            with using_backend("torch") if backend == "torch" else nullcontext():
                self._snapshot = self._on_kernels(model, x, y, name)
                choice = choose_backend(self._snapshot.device)
            self.backend: str = choice.name
            """What does the work: the kernels of "cpu", "cuda" or "torch", or else "autograd"."""
            self.backend_reason = choice.reason
            """Why that does it, in words."""
        else:
            self._snapshot = AutogradSnapshot(
                model, read_batches(x, y, batch_size), loss, self._is_gauss_newton
            )
            self.backend = "autograd"
            self.backend_reason = "it was asked for" if backend == "autograd" else _NOT_ON_KERNELS
        super().__init__(self._snapshot.shape[0], self._snapshot.dtype, self._snapshot.device)
        self._steps_ahead = self._snapshot._steps_ahead

    def diagonal(self) -> Tensor:
        """Return the exact diagonal, (P,). Only the kernels have it."""
        return moved(self._snapshot.diagonal(), self.dtype, self.device)

    def trace(self) -> float:
        """Return the exact trace. Only the kernels have it: see `estimate_trace` otherwise."""
        return self._snapshot.diagonal().sum().item()

    def _on_kernels(self, model: nn.Module, x: ArrayLike, y: ArrayLike, loss: str) -> Snapshot:
        if y is None:
            x, y = map(torch.cat, zip(*read_batches(x, y, None), strict=True))
        weights = Weights.of(model)
        x = weights.inputs(x)
        # Products read only the packed copy of x, but `diagonal` reads x itself.
        sample = Sample(x.clone(), weights.labels(y, x))
        return Snapshot(weights, sample, loss_scale(loss), gauss_newton=self._is_gauss_newton)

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

    It takes the same arguments. For the half mean squared error of one output it is JᵀJ/n.
    """

    _is_gauss_newton = True
