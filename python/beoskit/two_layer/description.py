"""The one description of a two-layer network, and the one function that recognises it.

With J patches p_j in a row and C outputs, f(x) = Σ_k v_k mean_j relu(w_k·p_j − b_k) + β. The
paper's network has C = J = 1.
"""

from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from beoskit._base import private_api
from beoskit._base.arrays import ArrayLike, as_matrix, as_tensor, convert, working_dtype
from beoskit._base.checks import require_memory, require_module
from beoskit._base.devices import cast_like
from beoskit._base.errors import InputError
from beoskit._base.threads import PROCESS_STATE
from beoskit._kernels.differentiable import two_layer
from beoskit.two_layer.window import Window

_DENSE = (nn.Linear, nn.ReLU, nn.Linear)
_FORMS = [
    _DENSE,
    (nn.Flatten, *_DENSE),
    (nn.Conv1d, nn.ReLU, nn.AdaptiveAvgPool1d, nn.Flatten, nn.Linear),
    (nn.Conv2d, nn.ReLU, nn.AdaptiveAvgPool2d, nn.Flatten, nn.Linear),
]
_FORM_NAMES = (
    "a TwoLayerReLU or a Sequential(Linear, ReLU, Linear) or a Sequential(Conv1d or Conv2d, ReLU, "
    "AdaptiveAvgPool(1), Flatten, Linear)"
)


class TwoLayerBase(nn.Module):
    """The base of `TwoLayerReLU`, by which it is recognised."""

    w: nn.Parameter
    b: nn.Parameter
    v: nn.Parameter
    beta: nn.Parameter | None

    def forward(self, x: ArrayLike) -> Tensor:
        """Map `x` from (..., d) to (...), with every order of derivative.

        A large batch runs on the kernels, which keep one bit for each point and neuron.
        """
        w = self.w
        if not isinstance(x, Tensor):
            x = convert("x", as_matrix("x", x), w.dtype, w.device)
        elif x.dtype != w.dtype or x.device != w.device:
            x = cast_like(x, w)
        if x.ndim == 0 or x.shape[-1] != w.shape[1]:
            raise InputError(f"x has shape {tuple(x.shape)}; give it {w.shape[1]} columns.")
        return two_layer(x, w, self.b, self.v, self.beta)


class TwoLayerParameters(NamedTuple):
    """The parameters of a two-layer network. A missing bias is None."""

    w: Tensor
    b: Tensor | None
    v: Tensor
    beta: Tensor | None


@dataclass(frozen=True)
class TwoLayer:
    """The description of a model that computes a two-layer ReLU network, and nothing else."""

    model: Any
    window: Window | None = None
    """A convolution's settings, or None for a dense network."""

    @property
    def parts(self) -> TwoLayerParameters:
        """The model's own parameters, as it holds them now."""
        if not self.adds_bias:
            return TwoLayerParameters(self.model.w, self.model.b, self.model.v, self.model.beta)
        hidden, output = self.model[int(self.flattens)], self.model[-1]
        return TwoLayerParameters(hidden.weight, hidden.bias, output.weight, output.bias)

    @property
    def adds_bias(self) -> bool:
        """Whether the model's own parameter is −b, as in `nn.Linear`."""
        return isinstance(self.model, nn.Sequential)

    @property
    def flattens(self) -> bool:
        """Whether the model begins with `nn.Flatten`."""
        return self.adds_bias and isinstance(self.model[0], nn.Flatten)

    @property
    def outputs(self) -> int:
        """The number of outputs."""
        return len(self.parts.v) if self.adds_bias else 1

    @property
    def is_dense_scalar(self) -> bool:
        """Whether the network is the paper's: dense, with one output."""
        return self.window is None and self.outputs == 1

    @property
    def gradient_hooks(self) -> str | None:
        """A description of any hook that the kernels' derivatives would skip, or None."""
        if private_api.has_global_hooks():
            return "there is a global hook on every module"
        if any(map(private_api.has_backward_hooks, self.model.modules())):
            return "the model has backward hooks"
        for part in self.model.parameters():
            if private_api.gradient_hooks(part) or private_api.has_accumulation_hooks(part):
                return "a parameter has a hook"
        return None

    def weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return w (K, m), the subtracted b (K,) and v (K, C), in the parameters' graph."""
        w, b, v, _ = self.parts
        b = w.new_zeros(len(w)) if b is None else -b if self.adds_bias else b
        return w.flatten(1), b, v.reshape(-1, len(w)).T

    def checked_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return copies of `weights` in the working dtype. Raise InputError for a NaN or Inf."""
        with PROCESS_STATE:  # another thread may have borrowed the model
            numbers = self.weights()
            dtype, device = working_dtype(*numbers), numbers[0].device
            named = zip("wbv", numbers, strict=True)
            w, b, v = (convert(f"The network's {n}", p, dtype, device).clone() for n, p in named)
        return w, b, v

    def inputs(self, x: ArrayLike, dtype: torch.dtype) -> Tensor:
        """Return checked inputs on the model's device: (n, m), or images for a convolution."""
        x, w = as_tensor("x", x), self.parts.w
        if self.window is None:
            x = as_matrix("x", x.flatten(1) if self.flattens and x.ndim > 2 else x, w.shape[1])
        elif not self.takes(x):
            axes = ("length",) if w.ndim == 3 else ("height", "width")
            raise InputError(
                f"x has shape {tuple(x.shape)} where (rows, {w.shape[1]}, {', '.join(axes)}) is "
                f"needed, with room for a patch of {self.window.size}."
            )
        return convert("x", x, dtype, w.device)

    def takes(self, x: Tensor) -> bool:
        """Say whether `x` is a batch of images that the convolution fits."""
        assert self.window is not None
        w = self.parts.w
        return x.ndim == w.ndim and x.shape[1] == w.shape[1] and len(x) * self.window.count(x) > 0

    def points(self, x: Tensor) -> Tensor:
        """Return what the neurons see of some `inputs`: the rows, or all their patches."""
        if self.window is None:
            return x
        count = len(x) * self.window.count(x)
        needed = count * self.parts.w[0].numel() * x.element_size()
        require_memory(needed, f"Keeping {count:,} patches", "Use fewer rows.", x.device)
        return self.window.patches(x).flatten(0, 1)


def describe_two_layer(model: nn.Module) -> TwoLayer | str:
    """Return the description of a two-layer model, or a sentence on why it is not one."""
    require_module(model)
    with PROCESS_STATE:  # another thread may have borrowed the model
        found = TwoLayer(model) if _computes(model, TwoLayerBase) else _of_sequential(model)
        if isinstance(found, str):
            return found
        own = [part for part in found.parts if part is not None]
        if any(map(private_api.has_forward_hooks, model.modules())):
            return "it has hooks"
        if list(map(id, own)) != list(map(id, model.parameters())):
            return "it has shared or further parameters"
        if any(type(part) not in (nn.Parameter, Tensor) for part in own):
            return "its parameters are of a tensor subclass"
        if len({part.data_ptr() for part in own}) < len(own) and own[0].data_ptr():
            return "its parameters share memory"
        if found.parts.v.shape[-1] != len(own[0]):
            return "its layers do not fit each other"
        return "its parameters are complex" if own[0].is_complex() else found


def require_two_layer(model: nn.Module) -> TwoLayer:
    """Return a model's description, or raise InputError."""
    if isinstance(found := describe_two_layer(model), str):
        kind = type(model).__name__
        raise InputError(f"The model must be a plain two-layer network, not this {kind}: {found}.")
    return found


def _of_sequential(model: Any) -> TwoLayer | str:
    layers = list(model) if _computes(model, nn.Sequential) else []
    if not any(len(form) == len(layers) and all(map(_computes, layers, form)) for form in _FORMS):
        return f"it is not {_FORM_NAMES}"
    if any(map(is_parametrized, layers)):
        return "a layer has a parametrisation"
    if any((f.start_dim, f.end_dim) != (1, -1) for f in layers if isinstance(f, nn.Flatten)):
        return "its Flatten does not make one vector of each row"
    first = layers[0]
    if not isinstance(first, nn.Conv1d | nn.Conv2d):
        return TwoLayer(model)
    if first.groups != 1:
        return "its convolution has groups"
    if layers[2].output_size not in (1, (1,), (1, 1), [1], [1, 1]):
        return "it does not pool each filter to one number"
    return TwoLayer(model, Window.of(first))


def _computes(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Say whether calling the module runs `kind`'s own code on it, and nothing else."""
    return all(
        getattr(module, name, None) == MethodType(getattr(kind, name), module)
        for name in private_api.CALL_METHODS
        if hasattr(kind, name)
    )
