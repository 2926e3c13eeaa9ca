"""The two-layer ReLU network."""

import math
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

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
from beoskit._kernels import ops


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
        seed: Seed = 0,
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
        """Map (n, d) to (n,) with ordinary torch operations, which autograd can follow."""
        if not isinstance(x, Tensor):
            x = convert("x", as_matrix("x", x), self.w.dtype, self.w.device)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"x has shape {tuple(x.shape)}; give it {self.dim} columns.")
        outputs: Tensor = torch.relu(like(x, self.w) @ self.w.T - self.b) @ self.v
        return outputs if self.beta is None else outputs + self.beta

    def predict(self, x: ArrayLike) -> Tensor:
        """Map (n, d) to (n,) on the kernels: faster, with no n×K array and no gradient."""
        weights = Weights.of(self)
        return like(ops.predict(ops.pack(weights.inputs(x)), weights.theta), weights.theta)

    def extra_repr(self) -> str:
        """Describe the shape."""
        return f"dim={self.dim}, width={self.width}, output_bias={self.beta is not None}"


def two_layer_parts(model: nn.Module) -> tuple[Tensor, Tensor | None, Tensor, Tensor | None] | None:
    """Return the model's own w, b, v and β, or None unless the kernels compute just what it does.

    A subclass's `forward`, a hook, a parametrisation or a shared parameter could change that.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    if any(part._forward_hooks or part._forward_pre_hooks for part in model.modules()):
        return None
    forwards = [getattr(part.forward, "__func__", None) for part in model.modules()]
    layers = [nn.Sequential.forward, nn.Linear.forward, nn.ReLU.forward, nn.Linear.forward]
    parts: Any
    if forwards == [TwoLayerReLU.forward]:
        parts = (model.w, model.b, model.v, model.beta)
    elif forwards == layers and len(cast(nn.Sequential, model)) == 3:
        hidden, _, output = model.children()
        parts = (hidden.weight, hidden.bias, output.weight, output.bias)
    else:
        return None
    is_plain = [id(part) for part in parts if part is not None] == list(map(id, model.parameters()))
    return parts if is_plain and parts[2].numel() == len(parts[0]) else None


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

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        """Copy the model's present parameters."""
        layout = two_layer_parts(model)
        if layout is None:
            raise TypeError(
                "The model must be a beoskit.TwoLayerReLU or a plain one-output "
                f"Sequential(Linear, ReLU, Linear), not this {type(model).__name__}."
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
        weights = cls(theta, w.shape[1], adds_bias, b is not None, beta is not None, trainable)
        if adds_bias:
            weights.split()[1].neg_()
        return weights

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.theta) // (self.dim + 2)

    def split(self, flat: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return views of w, b, v and β, in `theta` or in a vector laid out like it."""
        flat = self.theta if flat is None else flat
        w, b, v, beta = flat.split([self.width * self.dim, self.width, self.width, 1])
        return w.view(self.width, self.dim), b, v, beta

    def to_network(self) -> TwoLayerReLU:
        """Return a new network with these parameters, frozen as they are here."""
        w, b, v, beta = self.split()
        network = TwoLayerReLU(w, b, v, beta if self.has_output_bias else None)
        for parameter, trainable in zip(network.parameters(), self.trainable, strict=False):
            parameter.requires_grad_(trainable)
        return network

    def inputs(self, x: ArrayLike, name: str = "x") -> Tensor:
        """Return `x` as (n, d) inputs to this network."""
        return convert(name, as_matrix(name, x, self.dim), self.theta.dtype, self.theta.device)

    def labels(self, y: ArrayLike, x: Tensor, name: str = "y") -> Tensor:
        """Return `y` as the (n,) labels of the inputs `x`."""
        return convert(name, as_vector(name, y, len(x), "row of x"), x.dtype, x.device)
