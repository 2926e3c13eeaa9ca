"""The Hessian and the Gauss-Newton matrix of any model, through autograd."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from beoskit._base.arrays import convert, working_dtype
from beoskit._base.errors import InputError
from beoskit.curvature.batches import Batch, model_inputs
from beoskit.curvature.objectives import Loss, batch_loss, batch_shares, squared_error_name
from beoskit.curvature.operator import SymmetricOperator

Parts = Sequence[Tensor]
_MOST_LABEL_OFFSET = 100


class AutogradSnapshot(SymmetricOperator):
    """Copies of a model's parameters, buffers and modes. The model itself is never changed.

    The graph of a single batch is built once. Several batches are taken to mean that memory is
    short, so each one's graph is built anew for each call.
    """

    def __init__(
        self, model: nn.Module, batches: list[Batch], loss: Loss, gauss_newton: bool
    ) -> None:
        trainable = [part for part in model.parameters() if part.requires_grad]
        if not trainable:
            raise InputError("The model has no trainable parameters. Unfreeze at least one.")
        self._sizes = [part.numel() for part in trainable]
        super().__init__(sum(self._sizes), working_dtype(*trainable), trainable[0].device)
        self._model, self._loss, self._gauss_newton = model, loss, gauss_newton
        cancels = self.device.type in ("cpu", "cuda") and _residuals_cancel(loss, batches[0][1])
        self._precision = torch.float64 if cancels else self.dtype
        self._modes = {part: part.training for part in model.modules()}
        self._batches = list(zip(batches, batch_shares(loss, [y for _, y in batches]), strict=True))
        if len(batches) > 1:
            _refuse_batch_statistics(model)
        with self._differentiable():
            self._parameters = {
                name: convert(f"The model's {name}", part.detach(), self._precision, part.device)
                .clone()
                .requires_grad_(part.requires_grad)
                for name, part in model.named_parameters()
            }
            self._buffers = {name: self._copy(part) for name, part in model.named_buffers()}
            first = self._first_graph(batches[0])
        self._kept = first if len(batches) == 1 else None

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        with self._differentiable():
            rows = rows.to(self._precision)
            total = torch.zeros_like(rows)
            for batch, share in self._batches:
                if share == 0:
                    continue
                multiply = self._kept or self._graph(batch)
                for vector, product in zip(rows, total, strict=True):
                    for sum_, part in zip(
                        product.split(self._sizes), multiply(vector), strict=True
                    ):
                        sum_.view_as(part).add_(part.detach(), alpha=share)
                del multiply  # before the next graph is built
            return total.to(self.dtype)

    def diagonal(self) -> Tensor:
        """Refuse: it would take a product for every parameter."""
        raise NotImplementedError(
            "The exact trace and diagonal exist only on the two-layer kernels. "
            "Use beoskit.estimate_trace(H)."
        )

    def _copy(self, tensor: Tensor) -> Tensor:
        return tensor.detach().to(
            self._precision if tensor.is_floating_point() else tensor.dtype, copy=True
        )

    @contextmanager
    def _differentiable(self) -> Iterator[None]:
        """Allow second derivatives, which fused attention and cuDNN's recurrent layers lack."""
        present = {part: part.training for part in self._modes}
        has_cudnn = torch.backends.cudnn.enabled
        try:
            for part, mode in self._modes.items():
                part.training = mode
            torch.backends.cudnn.enabled = has_cudnn and not any(
                isinstance(p, nn.RNNBase) for p in present
            )
            with torch.inference_mode(False), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                yield
        finally:
            torch.backends.cudnn.enabled = has_cudnn
            for part, mode in present.items():
                part.training = mode

    def _first_graph(self, batch: Batch) -> Callable[[Tensor], Parts]:
        gpus = [self.device] if self.device.type == "cuda" else []

        def states() -> list[Tensor]:
            return [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]

        with torch.random.fork_rng(gpus, device_type="cuda"):
            before = states()
            graph = self._graph(batch)
            if not all(map(torch.equal, before, states())):
                raise InputError(
                    "The model draws random numbers, as dropout does in training mode, so its loss "
                    "has no one Hessian. Call model.eval() first."
                )
        return graph

    def _graph(self, batch: Batch) -> Callable[[Tensor], Parts]:
        """Return the function that multiplies a vector by this batch's matrix."""
        x = model_inputs(
            self._model, batch[0], self._precision, self.device
        ).clone()  # it may be written to
        buffers = {name: part.clone() for name, part in self._buffers.items()}
        outputs = torch.func.functional_call(self._model, self._parameters | buffers, (x,))
        if not isinstance(outputs, Tensor):
            raise InputError(
                f"The model must return a tensor, not {type(outputs).__name__}. Wrap it."
            )
        loss = batch_loss(self._loss, outputs, batch[1].to(outputs.device).clone())
        leaves = [part for part in self._parameters.values() if part.requires_grad]

        def shaped(vector: Tensor) -> Parts:
            return [
                part.view_as(leaf)
                for part, leaf in zip(vector.split(self._sizes), leaves, strict=True)
            ]

        if not self._gauss_newton:
            gradient = _pull([loss], leaves, [torch.ones_like(loss)], keep=True)
            return lambda vector: _pull(gradient, leaves, shaped(vector))
        # J v is the derivative of Jᵀu with respect to u, along v.
        u = torch.zeros_like(outputs, requires_grad=True)
        pulled = _pull([outputs], leaves, [u], keep=True)
        slope = _pull([loss], [outputs], [torch.ones_like(loss)], keep=True)
        return lambda vector: _pull(
            [outputs], leaves, _pull(slope, [outputs], _pull(pulled, [u], shaped(vector)))
        )


def _pull(outputs: Parts, inputs: Parts, weights: Parts, *, keep: bool = False) -> Parts:
    """Return the vector-Jacobian product, with zeros where nothing depends on an input."""
    pairs = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
    if not pairs:
        return [torch.zeros_like(part) for part in inputs]
    varying, factors = zip(*pairs, strict=True)
    return torch.autograd.grad(
        varying, inputs, factors, retain_graph=True, create_graph=keep, materialize_grads=True
    )


def _residuals_cancel(loss: Loss, y: Tensor) -> bool:
    """Say whether labels are so far from zero, for their spread, that float32 loses f − y."""
    if squared_error_name(loss) is None:
        return False
    spread, mean = torch.std_mean(y.float(), correction=0)
    return bool(mean.abs() > _MOST_LABEL_OFFSET * spread)


def _refuse_batch_statistics(model: nn.Module) -> None:
    for name, part in model.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and (
            part.training or part.running_mean is None
        ):
            raise InputError(
                f"The layer {name!r} uses batch statistics, so the loss depends on how the rows "
                "are batched. Call model.eval() first, or give all the rows as one batch."
            )
