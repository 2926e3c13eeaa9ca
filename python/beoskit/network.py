"""The two-layer ReLU network."""

import math
from typing import Self, cast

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
from beoskit._base.devices import cast_like
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator
from beoskit._kernels import ops
from beoskit.two_layer.description import TwoLayerBase
from beoskit.two_layer.layout import Layout
from beoskit.two_layer.weights import Weights


class TwoLayerReLU(TwoLayerBase):
    """The network f(x) = Σ_k v_k relu(w_k·x − b_k) + β. Note the minus: `nn.Linear` adds its bias.

    The arrays are copied, and become the module's parameters in this order.

    Parameters:
        w: The (K, d) weights of the K neurons.
        b: Their (K,) biases, which are subtracted.
        v: The (K,) output weights.
        beta: The output bias, or None for a network without one.

    >>> net = TwoLayerReLU([[1.0, 0.0], [0.0, 2.0]], [0.0, 1.0], [1.0, -1.0], 0.5)
    >>> net([[3.0, 1.0], [-1.0, 0.0]]).tolist()
    [2.5, 0.5]
    """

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
        """Draw a network as `nn.Linear` would: w, b ~ U(±1/√dim) and v, β ~ U(±1/√width).

        Parameters:
            dim: The number of features.
            width: The number of neurons.
            seed: A number or a generator. The default advances torch's global generator.
            output_bias: Whether the network has β.
            dtype: float32 or float64. The default is torch's.
        """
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
        """Copy a one-output `model` of the form `Sequential(Linear, ReLU, Linear)`.

        A missing hidden bias becomes a frozen 0.
        """
        return as_network(Weights.of(model))

    def to_sequential(self) -> nn.Sequential:
        """Return a copy as `Sequential(Linear, ReLU, Linear)`, which maps (n, d) to (n, 1)."""
        weights = Weights.of(self)
        w, b, v, beta = weights.split()
        parts = [w, -b, v[None], beta if weights.has_output_bias else None]
        model = Layout(adds_bias=True, flattens=False, convolution=None).build(parts)
        for parameter, trainable in zip(model.parameters(), weights.trainable, strict=False):
            parameter.requires_grad_(trainable)
        return cast(nn.Sequential, model)

    @property
    def dim(self) -> int:
        """The number of input features, d."""
        return self.w.shape[1]

    @property
    def width(self) -> int:
        """The number of neurons, K."""
        return self.w.shape[0]

    def predict(self, x: ArrayLike) -> Tensor:
        """Return the (n,) outputs for (n, d) inputs `x`, with no gradient and little memory."""
        weights = Weights.of(self)
        return cast_like(ops.predict(ops.pack(weights.inputs(x)), weights.theta), weights.theta)

    def extra_repr(self) -> str:
        """Describe the shape."""
        return f"dim={self.dim}, width={self.width}, output_bias={self.beta is not None}"


def as_network(weights: Weights) -> TwoLayerReLU:
    """Return a new network with these parameters, frozen as they are there."""
    w, b, v, beta = weights.split()
    network = TwoLayerReLU(w, b, v, beta if weights.has_output_bias else None)
    for parameter, trainable in zip(network.parameters(), weights.trainable, strict=False):
        parameter.requires_grad_(trainable)
    return network
