"""The networks that a sweep trains."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.checks import require_memory
from beoskit._base.randomness import generator
from beoskit.experiments.sweeps.cell import Cell

ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "tanh": nn.Tanh,
}
# A neuron is active on a row where its activation's slope is above this.
_LEAST_ACTIVE_SLOPE = 0.1


def initial_model(cell: Cell, outputs: int) -> nn.Sequential:
    """Draw the cell's multilayer perceptron. At the defaults it is `TwoLayerReLU.random`'s."""
    shapes = list(pairwise([cell.d, *[cell.width] * cell.hidden_layers, outputs]))
    require_memory(
        16 * sum((fan_in + 1) * fan_out for fan_in, fan_out in shapes),
        f"A network of width {cell.width:,}",
        "Lower the width.",
    )
    rng = generator(cell.seed, "network")
    *hidden, (last_weight, last_bias) = (_draw(cell, rng, *shape) for shape in shapes)
    model = nn.Sequential()
    for weight, bias in hidden:
        model.append(_linear(weight, -bias))  # a TwoLayerReLU subtracts the bias that it draws
        model.append(ACTIVATIONS[cell.activation]())
    return model.append(_linear(last_weight, last_bias))


@torch.enable_grad()
def count_activations(model: nn.Module, x: Tensor) -> Tensor:
    """Count for each hidden neuron of an `initial_model` the rows on which it is active."""
    counts = []
    for layer in model.children():
        inputs = x.detach().requires_grad_()
        x = layer(inputs)
        if not isinstance(layer, nn.Linear):
            (slopes,) = torch.autograd.grad(x.sum(), inputs)
            counts.append((slopes > _LEAST_ACTIVE_SLOPE).sum(0))
    return torch.cat(counts)


def _draw(
    cell: Cell, rng: np.random.Generator, fan_in: int, fan_out: int
) -> tuple[np.ndarray, np.ndarray]:
    if cell.init == "kaiming":
        weight, bias = rng.normal(0, math.sqrt(2 / fan_in), (fan_out, fan_in)), np.zeros(fan_out)
    else:
        bound = 1 / math.sqrt(fan_in)
        weight = rng.uniform(-bound, bound, (fan_out, fan_in))
        bias = rng.uniform(-bound, bound, fan_out)
    return cell.init_scale * weight, cell.init_scale * bias


def _linear(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    # On the meta device, the layer draws nothing from the global generator.
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = (nn.Parameter(torch.from_numpy(p).float()) for p in (weight, bias))
    return layer
