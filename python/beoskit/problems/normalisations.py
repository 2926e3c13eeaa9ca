"""Normalising layers as their formulas, for third derivatives.

Torch's second derivative of these takes the mean and the variance from the forward pass as plain
numbers. That is right, but a further derivative of it misses their part, without an error.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from beoskit.problems.graphs import Map, Parts, gradient_of


def plain_gradient_of(loss: Map, model: Map) -> Map:
    """Return `gradient_of`, with layer, batch and instance norms made of simple operations."""
    return gradient_of(_with_formulas(loss), _with_formulas(model))


def _with_formulas(function: Map) -> Map:
    def plain(point: Parts) -> Parts:
        with _PlainNorms():
            return function(point)

    return plain


class _PlainNorms(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _FORMULAS.get(func, func)(*args, **(kwargs or {}))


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


def _by_channel(original: Callable[..., Tensor], row_axes: list[int]) -> Callable[..., Tensor]:
    """Return the formula of batch or of instance normalisation. Neither updates its statistics."""

    def formula(
        x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **options: Any
    ) -> Tensor:
        if not (options.get("training") or options.get("use_input_stats")):
            return original(x, running_mean, running_var, **options)
        x = _standardised(x, [*row_axes, *range(2, x.ndim)], options["eps"])
        return _affine(x.movedim(1, -1), options["weight"], options["bias"]).movedim(-1, 1)

    return formula


_FORMULAS: dict[Any, Callable[..., Tensor]] = {
    functional.layer_norm: _layer_norm,
    functional.batch_norm: _by_channel(functional.batch_norm, [0]),
    functional.instance_norm: _by_channel(functional.instance_norm, []),
}
