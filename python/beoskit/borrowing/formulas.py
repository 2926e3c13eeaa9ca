"""The settings of torch under which a user's model has right derivatives of higher order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from beoskit._base import private_api
from beoskit._base.devices import exact_convolutions, without_autocast, without_cudnn
from beoskit._base.trees import map_leaves
from beoskit.borrowing.state import is_narrower, widen


@contextmanager
def plain_torch(device: torch.device) -> Iterator[None]:
    """Run a model as a plain loop would, whatever mode the caller is in, and uncompiled."""
    may_compile = private_api.is_compiler_loaded()
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        without_autocast(device),
        torch.compiler.set_stance("force_eager") if may_compile else nullcontext(),
    ):
        yield


@contextmanager
def twice_differentiable(device: torch.device, *, is_recurrent: bool) -> Iterator[None]:
    """Avoid fused attention and cuDNN's recurrent layers, which have no second derivative."""
    with (
        sdpa_kernel(SDPBackend.MATH),
        without_cudnn(device) if is_recurrent else nullcontext(),
        exact_convolutions(device),
    ):
        yield


class CorrectedOperations(TorchFunctionMode):
    """Replaces the operations for which torch's derivative of this order is missing or wrong.

    It switches off any autocast that the user's code enters. With a `dtype`, the code keeps to at
    least that precision, and a tensor that it holds outside the model gives way to its twin.
    """

    def __init__(
        self, order: int, device: str, dtype: torch.dtype | None, twins: Mapping[Tensor, Tensor]
    ) -> None:
        super().__init__()
        self._formulas = {old: new for old, (least, new) in _formulas().items() if order >= least}
        self._device = device if torch.amp.is_autocast_available(device) else "cpu"
        self._dtype, self._twins = dtype, twins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_autocast_enabled(self._device):
            torch.set_autocast_enabled(self._device, False)
        if self._dtype and func in (Tensor.half, Tensor.bfloat16, Tensor.float):
            return args[0].to(self._dtype)
        if self._dtype and not is_in_place(func):
            args, kwargs = map_leaves(self._widened, (args, kwargs))
        return self._formulas.get(func, func)(*args, **kwargs)

    def _widened(self, value: Any) -> Any:
        assert self._dtype is not None
        if isinstance(value, Tensor):
            return widen(self._twins.get(value, value), self._dtype)
        if isinstance(value, torch.dtype) and is_narrower(value, self._dtype):
            return self._dtype
        return value


def is_in_place(func: Any) -> bool:
    """Say whether one of torch's functions writes to its first argument."""
    name = getattr(func, "__name__", "")
    return name in ("__setitem__", "__set__") or (name.endswith("_") and not name.endswith("__"))


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _hardsigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    outputs = functional.relu6(x + 3) / 6
    return x.copy_(outputs) if inplace else outputs


def _dense_embedding(*arguments: Any, **options: Any) -> Tensor:
    options["sparse"] = False
    return functional.embedding(*arguments, **options)


def _standardised(x: Tensor, axes: list[int], eps: float) -> Tensor:
    centred = x - x.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _affine(_standardised(x, list(range(-len(normalized_shape), 0)), eps), weight, bias)


def _channel_norm(
    original: Callable[..., Tensor],
    row_axes: list[int],
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    **options: Any,
) -> Tensor:
    if not (options.get("training") or options.get("use_input_stats")):
        return original(x, running_mean, running_var, **options)
    x = _standardised(x, [*row_axes, *range(2, x.ndim)], options["eps"])
    return _affine(x.movedim(1, -1), options["weight"], options["bias"]).movedim(-1, 1)


@cache
def _formulas() -> dict[Any, tuple[int, Callable[..., Tensor]]]:
    """Return each operation's formula, with the order from which torch's own derivative is wrong.

    Torch's second derivative of a norm takes the mean and the variance as constants, so its third
    misses their part.
    """
    return {
        functional.embedding: (1, _dense_embedding),
        private_api.fused_weight_norm(): (2, _weight_norm),
        functional.hardsigmoid: (2, _hardsigmoid),
        functional.layer_norm: (3, _layer_norm),
        functional.batch_norm: (3, partial(_channel_norm, functional.batch_norm, [0])),
        functional.instance_norm: (3, partial(_channel_norm, functional.instance_norm, [])),
    }
