"""The two-layer ReLU network."""

import math
from dataclasses import dataclass
from typing import Self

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
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator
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
        seed: int = 0,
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
        outputs: Tensor = torch.relu(x.to(self.w) @ self.w.T - self.b) @ self.v
        return outputs if self.beta is None else outputs + self.beta

    def predict(self, x: ArrayLike) -> Tensor:
        """Map (n, d) to (n,) on the kernels: faster, with no n×K array and no gradient."""
        weights = Weights.of(self)
        return ops.predict(ops.pack(weights.inputs(x)), weights.theta).to(weights.theta.dtype)

    def extra_repr(self) -> str:
        """Describe the shape."""
        return f"dim={self.dim}, width={self.width}, output_bias={self.beta is not None}"


@dataclass(frozen=True)
class Weights:
    """A checked copy of a network's parameters, in the flat form that the kernels take."""

    theta: Tensor
    """w, b, v and β end to end; β is 0 where the network has none."""
    dim: int
    has_output_bias: bool
    trainable: tuple[bool, ...]
    """For each of w, b, v and β."""

    @classmethod
    def of(cls, network: nn.Module) -> Self:
        """Copy the network's present parameters."""
        if not isinstance(network, TwoLayerReLU):
            raise TypeError(
                f"The model must be a beoskit.TwoLayerReLU, not {type(network).__name__}. "
                "Build one from the weights: TwoLayerReLU(w, b, v, beta)."
            )
        beta = network.w.new_zeros(()) if network.beta is None else network.beta
        parts = {"w": network.w, "b": network.b, "v": network.v, "beta": beta}
        dtype, device = working_dtype(*parts.values()), network.w.device
        flat = [
            convert(f"The network's {name}", part.detach(), dtype, device).flatten()
            for name, part in parts.items()
        ]
        trainable = tuple(part.requires_grad for part in parts.values())
        return cls(torch.cat(flat), network.dim, network.beta is not None, trainable)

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
