"""The one description of a two-layer network, and the one function that recognises it.

With J patches p_j in a row and C outputs, f(x) = Σ_k v_k mean_j relu(w_k·p_j − b_k) + β. The
paper's network has C = J = 1.
"""

from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module
from torch.nn.utils.parametrize import is_parametrized

from beoskit._base.arrays import ArrayLike, as_matrix, as_tensor, convert, working_dtype
from beoskit._base.checks import require_memory
from beoskit._base.devices import like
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
_BACKWARD_HOOKS = ("_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [
    f"_global{name}" for name in ("_forward_hooks", "_forward_pre_hooks", *_BACKWARD_HOOKS)
]


class PaperForm(nn.Module):
    """The base of `TwoLayerReLU`, by which it is recognised."""

    w: nn.Parameter
    b: nn.Parameter
    v: nn.Parameter
    beta: nn.Parameter | None

    def forward(self, x: ArrayLike) -> Tensor:
        """Map (..., d) to (...), with every order of derivative in the parameters and in x.

        A large batch runs on the kernels, which keep one bit for each point and neuron.
        """
        w = self.w
        if not isinstance(x, Tensor):
            x = convert("x", as_matrix("x", x), w.dtype, w.device)
        elif x.dtype != w.dtype or x.device != w.device:
            x = like(x, w)
        if x.ndim == 0 or x.shape[-1] != w.shape[1]:
            raise InputError(f"x has shape {tuple(x.shape)}; give it {w.shape[1]} columns.")
        return two_layer(x, w, self.b, self.v, self.beta)


class Parts(NamedTuple):
    """A network's four tensors."""

    w: Tensor
    b: Tensor | None
    v: Tensor
    beta: Tensor | None


@dataclass(frozen=True)
class TwoLayer:
    """A model that computes a two-layer network, and nothing else."""

    model: Any
    window: Window | None = None
    """That of a convolution. Without one, a row is its own only patch."""

    @property
    def parts(self) -> Parts:
        """The model's own parameters, as it holds them now."""
        if not self.adds_bias:
            return Parts(self.model.w, self.model.b, self.model.v, self.model.beta)
        hidden, output = self.model[int(self.flattens)], self.model[-1]
        return Parts(hidden.weight, hidden.bias, output.weight, output.bias)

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
        """C."""
        return len(self.parts.v) if self.adds_bias else 1

    @property
    def is_papers(self) -> bool:
        """Whether it is dense and has one output."""
        return self.window is None and self.outputs == 1

    @property
    def gradient_hooks(self) -> str | None:
        """Any hook that the kernels would pass by in a derivative, in words."""
        if any(getattr(every_module, hooks) for hooks in _GLOBAL_HOOKS):
            return "there is a global hook on every module"
        if any(getattr(each, hooks) for each in self.model.modules() for hooks in _BACKWARD_HOOKS):
            return "the model has backward hooks"
        parameters = self.model.parameters()
        if any(part._backward_hooks or part._post_accumulate_grad_hooks for part in parameters):
            return "a parameter has a hook"
        return None

    def numbers(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return w (K, m), the subtracted b (K,) and v (K, C), in the parameters' graph."""
        w, b, v, _ = self.parts
        b = w.new_zeros(len(w)) if b is None else -b if self.adds_bias else b
        return w.flatten(1), b, v.reshape(-1, len(w)).T

    def checked_numbers(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return copies of `numbers` in the working dtype, unless one is not finite."""
        with PROCESS_STATE:  # another thread may have borrowed the model
            numbers = self.numbers()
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
        """Say whether these are rows that a convolution has patches of."""
        assert self.window is not None
        w = self.parts.w
        return x.ndim == w.ndim and x.shape[1] == w.shape[1] and len(x) * self.window.count(x) > 0

    def points(self, x: Tensor) -> Tensor:
        """Return all that the neurons see of some `inputs`, as (nJ, m)."""
        if self.window is None:
            return x
        count = len(x) * self.window.count(x)
        needed = count * self.parts.w[0].numel() * x.element_size()
        require_memory(needed, f"Keeping {count:,} patches", "Use fewer rows.", x.device)
        return self.window.patches(x).flatten(0, 1)


def describe(model: nn.Module) -> TwoLayer | str:
    """Return the network that a model computes, or else why it is none."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    with PROCESS_STATE:  # another thread may have borrowed the model
        found = TwoLayer(model) if _computes(model, PaperForm) else _of_sequential(model)
        if isinstance(found, str):
            return found
        own = [part for part in found.parts if part is not None]
        if any(each._forward_hooks or each._forward_pre_hooks for each in model.modules()):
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
    if isinstance(found := describe(model), str):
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
    names = ("__call__", "_call_impl", "forward", "_conv_forward")
    return all(
        getattr(module, name, None) == MethodType(getattr(kind, name), module)
        for name in names
        if hasattr(kind, name)
    )
