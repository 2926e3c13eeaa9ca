"""The two-layer ReLU network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from types import MethodType
from typing import Any, NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from beoskit._base.arrays import (
    ArrayLike,
    as_matrix,
    as_tensor,
    as_vector,
    convert,
    float_dtype,
    working_device,
    working_dtype,
)
from beoskit._base.checks import require_memory, whole_number
from beoskit._base.devices import like
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator
from beoskit._base.threads import PROCESS_STATE
from beoskit._kernels import ops
from beoskit._kernels.differentiable import two_layer


class TwoLayerReLU(nn.Module):
    """The network f(x) = Σ_k v_k relu(w_k·x − b_k) + β. Note the minus: `nn.Linear` adds its bias.

    `w` is (K, d), `b` and `v` are (K,), and `beta` is a number, or None for no output bias. They
    are copied, and become the module's parameters in that order.

    >>> net = TwoLayerReLU([[1.0, 0.0], [0.0, 2.0]], [0.0, 1.0], [1.0, -1.0], 0.5)
    >>> net([[3.0, 1.0], [-1.0, 0.0]]).tolist()
    [2.5, 0.5]
    """

    beta: nn.Parameter | None

    def __init__(self, w: ArrayLike, b: ArrayLike, v: ArrayLike, beta: ArrayLike = None) -> None:
        super().__init__()
        w = as_matrix("w", w)
        b = as_vector("b", b, len(w), "row of w")
        v = as_vector("v", v, len(w), "row of w")
        arrays = [w, b, v]
        if beta is not None:
            is_array = not isinstance(beta, int | float)
            beta = as_tensor("beta", beta)
            if beta.numel() != 1:
                raise InputError(f"beta must be one number or None, not {beta.numel()} numbers.")
            arrays += [beta] if is_array else []
        dtype, device = working_dtype(*arrays), working_device(*arrays)

        def parameter(name: str, value: Tensor) -> nn.Parameter:
            return nn.Parameter(convert(name, value, dtype, device).clone())

        self.w = parameter("w", w)
        self.b = parameter("b", b)
        self.v = parameter("v", v)
        self.register_parameter(
            "beta", None if beta is None else parameter("beta", beta.reshape(()))
        )

    @classmethod
    def random(
        cls,
        dim: int,
        width: int,
        *,
        seed: Seed | None = None,
        output_bias: bool = True,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Draw a network as `nn.Linear` would: w, b ~ U(±1/√dim) and v, β ~ U(±1/√width)."""
        dim, width = whole_number("dim", dim), whole_number("width", width)
        require_memory(16 * width * (dim + 2), f"A network of width {width:,}", "Lower the width.")
        rng = generator(seed, "network")

        def uniform(fan_in: int, *shape: int) -> Tensor:
            values = rng.uniform(-1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in), shape)
            return torch.from_numpy(values).to(float_dtype(dtype))

        w, b, v = uniform(dim, width, dim), uniform(dim, width), uniform(width, width)
        return cls(w, b, v, uniform(width, 1) if output_bias else None)

    @staticmethod
    def from_sequential(model: nn.Sequential) -> "TwoLayerReLU":
        """Copy a one-output `Sequential(Linear, ReLU, Linear)`. A missing b becomes a frozen 0."""
        return Weights.of(model).to_network()

    def to_sequential(self) -> nn.Sequential:
        """Return a copy as `Sequential(Linear, ReLU, Linear)`, which maps (n, d) to (n, 1)."""
        weights = Weights.of(self)
        w, b, v, beta = weights.split()
        # On the meta device, the layers draw nothing from the global generator.
        hidden = nn.Linear(self.dim, self.width, device="meta")
        output = nn.Linear(self.width, 1, bias=False, device="meta")
        parts = zip([w, -b, v[None], beta], weights.trainable, strict=True)
        hidden.weight, hidden.bias, output.weight, bias = (
            nn.Parameter(p.clone(), t) for p, t in parts
        )
        output.register_parameter("bias", bias if weights.has_output_bias else None)
        return nn.Sequential(hidden, nn.ReLU(), output)

    @property
    def dim(self) -> int:
        """The number of input features, d."""
        return self.w.shape[1]

    @property
    def width(self) -> int:
        """The number of neurons, K."""
        return self.w.shape[0]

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
            raise InputError(f"x has shape {tuple(x.shape)}; give it {self.dim} columns.")
        return two_layer(x, w, self.b, self.v, self.beta)

    def predict(self, x: ArrayLike) -> Tensor:
        """Map (n, d) to (n,) on the kernels, with checked inputs, no n×K array and no gradient."""
        weights = Weights.of(self)
        return like(ops.predict(ops.pack(weights.inputs(x)), weights.theta), weights.theta)

    def extra_repr(self) -> str:
        """Describe the shape."""
        return f"dim={self.dim}, width={self.width}, output_bias={self.beta is not None}"


class Parts(NamedTuple):
    """A two-layer model's own parameters."""

    w: Tensor
    b: Tensor | None
    v: Tensor
    beta: Tensor | None


def two_layer_parts(model: nn.Module) -> Parts | str:
    """Return the model's parameters if the kernels compute just what it does, and else why not."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    layers: list[Any] = list(model) if _computes(model, nn.Sequential) else []  # type: ignore[call-overload]
    if layers and _computes(layers[0], nn.Flatten) and _flattens_rows(layers[0]):
        del layers[0]
    if _computes(model, TwoLayerReLU):
        network = cast(TwoLayerReLU, model)
        parts = Parts(network.w, network.b, network.v, network.beta)
    elif len(layers) == 3 and all(map(_computes, layers, [nn.Linear, nn.ReLU, nn.Linear])):
        if any(map(is_parametrized, layers)):
            return "a layer has a parametrisation"
        parts = Parts(layers[0].weight, layers[0].bias, layers[2].weight, layers[2].bias)
    else:
        return "it is not a TwoLayerReLU or a Sequential(Linear, ReLU, Linear)"

    if any(part._forward_hooks or part._forward_pre_hooks for part in model.modules()):
        return "it has hooks"
    own = [part for part in parts if part is not None]
    if list(map(id, own)) != list(map(id, model.parameters())):
        return "it has shared or further parameters"
    if any(type(part) not in (nn.Parameter, Tensor) for part in model.parameters()):
        return "its parameters are of a tensor subclass"
    if len({part.data_ptr() for part in own}) < len(own) and parts.w.data_ptr():
        return "its parameters share memory"
    if parts.v.numel() != len(parts.w):
        return "it has more than one output"
    return "its parameters are complex" if parts.w.is_complex() else parts


def on_kernels(model: nn.Module) -> Callable[[Any], Tensor] | None:
    """Return a function that computes a two-layer model on the kernels, or None for any other."""
    parts = two_layer_parts(model)
    if isinstance(parts, str):
        return None
    if not isinstance(model, nn.Sequential):
        return model
    w, bias, v, beta = parts
    flattens = isinstance(model[0], nn.Flatten)

    def forward(x: Tensor) -> Tensor:
        b = w.new_zeros(len(w)) if bias is None else -bias
        return two_layer(like(x.flatten(1) if flattens else x, w), w, b, v[0], beta)[..., None]

    return forward


def _computes(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Say whether calling the module runs `kind`'s own code on it, and nothing else."""
    return all(
        getattr(module, name) == MethodType(getattr(kind, name), module)
        for name in ("__call__", "_call_impl", "forward")
    )


def _flattens_rows(layer: nn.Flatten) -> bool:
    return (layer.start_dim, layer.end_dim) == (1, -1)


@dataclass(frozen=True)
class Weights:
    """A checked copy of a network's parameters, in the flat form that the kernels take."""

    theta: Tensor
    """w, b, v and β end to end; β is 0 where the network has none."""
    dim: int
    adds_bias: bool
    """Whether the model's own parameter is −b, as in `nn.Linear`."""
    has_hidden_bias: bool
    has_output_bias: bool
    trainable: tuple[bool, ...]
    """For each of w, b, v and β."""
    flattens: bool
    """Whether the model begins with `nn.Flatten`."""

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        """Copy the model's present parameters."""
        with PROCESS_STATE:  # another thread may have borrowed the model
            return cls._of(model)

    @classmethod
    def _of(cls, model: nn.Module) -> Self:
        layout = two_layer_parts(model)
        if isinstance(layout, str):
            raise InputError(
                "The model must be a beoskit.TwoLayerReLU or a plain one-output "
                f"Sequential(Linear, ReLU, Linear), not this {type(model).__name__}: {layout}."
            )
        w, b, v, beta = layout
        parts = {
            "w": w,
            "b": w.new_zeros(len(w)) if b is None else b,
            "v": v,
            "beta": w.new_zeros(()) if beta is None else beta,
        }
        dtype = working_dtype(*parts.values())
        theta = torch.cat([part.detach().to(w.device, dtype).flatten() for part in parts.values()])
        if not math.isfinite(theta.sum()):
            for name, part in parts.items():
                convert(f"The network's {name}", part.detach(), dtype, w.device)
        trainable = tuple(part.requires_grad for part in parts.values())
        adds_bias = isinstance(model, nn.Sequential)
        flattens = isinstance(next(model.children(), None), nn.Flatten)
        weights = cls(
            theta, w.shape[1], adds_bias, b is not None, beta is not None, trainable, flattens
        )
        if adds_bias:
            weights.split()[1].neg_()
        return weights

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.theta) // (self.dim + 2)

    def split(self, flat: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return views of w, b, v and β, in `theta` or in a vector laid out like it."""
        w, b, v, beta = self._parts(self.theta if flat is None else flat)
        return w.view(self.width, self.dim), b, v, beta

    def from_model_vectors(self, vectors: Tensor, frozen: Tensor | None = None) -> Tensor:
        """Lay out (..., P) vectors of the model's trainable parameters like `theta`.

        The other entries are those of `frozen`, or zero. It may return `vectors` itself.
        """
        if all(self.trainable) and not self.adds_bias:
            return vectors
        shape = (*vectors.shape[:-1], len(self.theta))
        full = vectors.new_zeros(shape) if frozen is None else frozen.expand(shape).clone()
        own = self._trainable_parts(full)
        for part, given in zip(own, vectors.split([p.shape[-1] for p in own], -1), strict=True):
            part.copy_(given)
        return self._negate_bias(full)

    def to_model_vectors(self, full: Tensor, *, signed: bool = True) -> Tensor:
        """Do the reverse. It may write to `full`."""
        full = self._negate_bias(full) if signed else full
        return full if all(self.trainable) else torch.cat(self._trainable_parts(full), -1)

    def _parts(self, full: Tensor) -> tuple[Tensor, ...]:
        parts: tuple[Tensor, ...] = full.split_with_sizes(
            [self.width * self.dim, self.width, self.width, 1], -1
        )
        return parts

    def _trainable_parts(self, full: Tensor) -> list[Tensor]:
        return list(compress(self._parts(full), self.trainable))

    def _negate_bias(self, full: Tensor) -> Tensor:
        if self.adds_bias and self.trainable[1]:
            self._parts(full)[1].neg_()
        return full

    def to_network(self) -> TwoLayerReLU:
        """Return a new network with these parameters, frozen as they are here."""
        w, b, v, beta = self.split()
        network = TwoLayerReLU(w, b, v, beta if self.has_output_bias else None)
        for parameter, trainable in zip(network.parameters(), self.trainable, strict=False):
            parameter.requires_grad_(trainable)
        return network

    def inputs(self, x: ArrayLike, name: str = "x") -> Tensor:
        """Return `x` as (n, d) inputs to this network."""
        x = as_tensor(name, x)
        x = x.flatten(1) if self.flattens and x.ndim > 2 else x
        return convert(name, as_matrix(name, x, self.dim), self.theta.dtype, self.theta.device)

    def labels(self, y: ArrayLike, x: Tensor, name: str = "y") -> Tensor:
        """Return `y` as the (n,) labels of the inputs `x`."""
        return convert(name, as_vector(name, y, len(x), "row of x"), x.dtype, x.device)
