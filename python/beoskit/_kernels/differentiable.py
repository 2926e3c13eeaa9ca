"""The two-layer network as torch operations that run on the kernels, to any order of derivative.

With the activation mask M held fixed, every derivative of Σ_k v_k relu(w_k·x − b_k) is made of
products M (s ⊙ [x, −1]). The derivative of such a product is another, with M transposed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.devices import is_autocast_on
from beoskit._base.errors import InputError
from beoskit._base.threads import cached_property
from beoskit._base.waiting import is_capturing
from beoskit._kernels import backends, ops
from beoskit._kernels.interface import Points
from beoskit._kernels.screen import Screen

# With fewer pairs of a point and a neuron, the kernels' calls cost more than they save.
_LEAST_PAIRS = {"cpu": 1 << 19, "cuda": 1 << 25}
# So does packing x and w, unless points and neurons both outnumber the features by this many.
_LEAST_SURPLUS = 64
# The kernels centre the data, so rows far larger than the rest would cost the rest their precision.
_MOST_MEAN_OVER_MEDIAN = 8

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def packed_for_training(x: Tensor, w: Tensor, b: Tensor, v: Tensor) -> Points | None:
    """Pack the rows that every step will see, or return None if the kernels do not serve."""
    if x.ndim != 2 or not _suits_kernels(x, w, b, v):
        return None
    points = ops.pack(_memory(x))
    return replace(points, screen=Screen()) if points.backend == "cpu" else points


def two_layer(
    x: Tensor, w: Tensor, b: Tensor, v: Tensor, beta: Tensor | None, points: Points | None = None
) -> Tensor:
    """Return relu(x wᵀ − b) v + β for (..., d) inputs, on the kernels wherever they serve.

    `points` is x, if that has been packed.
    """
    outputs: Tensor
    if points is not None or _suits_kernels(x, w, b, v):
        outputs = _HiddenSum.apply(x.reshape(-1, x.shape[-1]), w, b, v, points)  # type: ignore[no-untyped-call]
        outputs = outputs.reshape(x.shape[:-1])
    elif beta is not None and _suits_addmv(x, beta):
        return torch.addmv(beta, torch.addmm(b, x, w.t(), beta=-1).relu_(), v)
    else:
        outputs = torch.relu(x @ w.T - b) @ v
    return outputs if beta is None else outputs + beta


def wants_gradient(**constants: Any) -> bool:
    """Say whether a result should carry a gradient. Raise InputError if one would be lost.

    No derivative reaches `constants`, which are arrays or lists of them.
    """
    if private_api.is_transforming():
        raise InputError(
            "differentiable=True serves backward() and torch.autograd.grad, and neither torch.func "
            "nor forward mode. Use one of those two."
        )
    if not torch.is_grad_enabled():
        return False
    for name, value in constants.items():
        parts = value if isinstance(value, list) else [value]
        if any(isinstance(part, Tensor) and part.requires_grad for part in parts):
            raise InputError(
                f"{name} requires a gradient, and beoskit has no derivative in it. Detach it."
            )
    return True


def never_compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keep `torch.compile` out of a function. Torch's own decorator would load the compiler."""

    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        plain = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return plain(*arguments, **options)

    return call


def _suits_addmv(x: Tensor, beta: Tensor) -> bool:
    """Say whether the formula can be three operations, which is faster for a tiny network."""
    if torch.compiler.is_compiling():  # an older compiler cannot follow the test for autocast
        return False
    is_matrix = x.ndim == 2 and x.shape[0] > 1
    return is_matrix and beta.dtype == x.dtype and not is_autocast_on(x.device)


def _suits_kernels(x: Tensor, w: Tensor, b: Tensor, v: Tensor) -> bool:
    width, dim = w.shape
    is_traced = torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    if width < dim + _LEAST_SURPLUS or torch.compiler.is_compiling() or is_traced:
        return False
    rows = x.numel() // dim
    if rows < dim + _LEAST_SURPLUS or rows * width < _LEAST_PAIRS.get(x.device.type, math.inf):
        return False
    if not are_ordinary_tensors(x, w, b, v) or is_autocast_on(x.device):
        return False
    if is_capturing(x.device) or not backends.is_compiled(x.device):
        return False
    lengths = torch.linalg.vector_norm(x.detach(), dim=-1)
    total = w.detach().sum() + b.detach().sum() + v.detach().sum()
    mean, median, total = torch.stack([lengths.mean(), lengths.median(), total]).tolist()
    return math.isfinite(mean + total) and bool(mean <= _MOST_MEAN_OVER_MEDIAN * median)


def are_ordinary_tensors(*tensors: Tensor) -> bool:
    """Say whether these are ordinary dense tensors, outside any transform or tracer."""
    is_followed = private_api.is_transforming() or private_api.has_dispatch_mode()
    first = tensors[0]
    return (
        not is_followed
        and first.dtype in (torch.float32, torch.float64)
        and all(
            type(each) in (Tensor, nn.Parameter)
            and (each.dtype, each.device, each.layout) == (first.dtype, first.device, torch.strided)
            and private_api.has_storage(each)
            for each in tensors
        )
    )


@dataclass
class _Mask:
    words: Tensor
    inner: int

    @cached_property
    def transposed(self) -> "_Mask":
        return _Mask(ops.transpose(self.words, self.inner), self.words.shape[1])

    def product(self, x: Tensor, s: Tensor, points: Points | None = None) -> Tensor:
        """Return M (s ⊙ [x, −1]). `points` is x, if it has been packed."""
        if are_ordinary_tensors(x, s):
            product: Tensor = _MaskProduct.apply(x, s, self, points)  # type: ignore[no-untyped-call]
            return product
        # As under a vmap of a backward pass.
        rows = s[:, None] * nn.functional.pad(x, (0, 1), value=-1)
        return ops.unpack(self.words, self.inner).to(x.dtype) @ rows


def _memory(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_neg().contiguous()


class _HiddenSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w: Tensor, b: Tensor, v: Tensor, points: Points | None
    ) -> Tensor:
        ctx.save_for_backward(x, w, b, v)
        ctx.points = points or ops.pack(_memory(x))
        ctx.theta = torch.cat([w.flatten(), b, v, v.new_zeros(1)])
        outputs, words = ops.project(ctx.points, ctx.theta)
        ctx.mask = _Mask(words, len(x))
        return outputs.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, s: Tensor) -> tuple[Tensor | None, ...]:
        x, w, b, v = ctx.saved_tensors
        d_x = d_w = d_b = d_v = None
        if ctx.needs_input_grad[0]:
            d_x = s[:, None] * ctx.mask.transposed.product(w, v)[:, :-1]
        is_last_derivative = not torch.is_grad_enabled()
        if is_last_derivative and are_ordinary_tensors(x, s):
            flat = ops.gradient(ctx.points, ctx.theta, ctx.mask.words, _memory(s * len(s)))
            d_w, d_b, d_v, _ = flat.split_with_sizes([w.numel(), len(b), len(v), 1])
            d_w = d_w.view(w.shape)
        elif any(ctx.needs_input_grad[1:]):
            first, last = ctx.mask.product(x, s, ctx.points).split([x.shape[1], 1], 1)
            d_w, d_b, d_v = v[:, None] * first, v * last[:, 0], (w * first).sum(1) + b * last[:, 0]
        return d_x, d_w, d_b, d_v, None


class _MaskProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, s: Tensor, mask: _Mask, points: Points | None) -> Tensor:
        ctx.save_for_backward(x, s)
        ctx.mask = mask
        return ops.mask_product(points or ops.pack(_memory(x)), mask.words, _memory(s))

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        x, s = ctx.saved_tensors
        ones = torch.ones(len(slopes), dtype=s.dtype, device=s.device)
        pulled = ctx.mask.transposed.product(slopes, ones)
        first, last = pulled[:, :-2], pulled[:, -2]
        d_x = s[:, None] * first if ctx.needs_input_grad[0] else None
        return d_x, (first * x).sum(1) - last, None, None
