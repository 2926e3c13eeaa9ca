"""Path norms and activation rates."""

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._kernels import ops
from beoskit.geometry.halfspaces import HalfspaceStats, measure_planes
from beoskit.network import Weights


def path_norm(network: nn.Module) -> float:
    """Return Σ_k |v_k| ‖w_k‖.

    >>> import beoskit as bk
    >>> bk.path_norm(bk.TwoLayerReLU([[3.0, 4.0]], [0.0], [-2.0]))
    10.0
    """
    return neuron_sizes(Weights.of(network)).sum().item()


def weighted_path_norm(network: nn.Module, x: ArrayLike) -> float:
    """Return Σ_k |v_k| ‖w_k‖ g(w_k/‖w_k‖, b_k/‖w_k‖), with the weight g of the data `x`.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.5], [0.5])
    >>> round(bk.weighted_path_norm(net, [[1.0], [-1.0]]), 6)
    0.088388
    """
    weights = Weights.of(network)
    return weigh_neurons(weights, neuron_stats(weights, weights.inputs(x)).g).sum().item()


def activation_rates(network: nn.Module, x: ArrayLike) -> Tensor:
    """Return, for each neuron, the share of the rows of `x` with w_k·x > b_k.

    >>> import beoskit as bk
    >>> bk.activation_rates(bk.TwoLayerReLU([[1.0]], [0.0], [1.0]), [[-1.0], [0.0], [1.0], [2.0]])
    tensor([0.5000], dtype=torch.float64)
    """
    weights = Weights.of(network)
    x = weights.inputs(x)
    return (neuron_stats(weights, x).upper.count.double() / len(x)).to(x.dtype)


def neuron_sizes(weights: Weights) -> Tensor:
    """Return each |v_k| ‖w_k‖ in float64."""
    w, _, v, _ = weights.split()
    sizes: Tensor = v.abs() * torch.linalg.vector_norm(w, dim=1, dtype=torch.float64)
    return sizes


def neuron_stats(weights: Weights, x: Tensor) -> HalfspaceStats:
    """Measure the neurons' hyperplanes. Where w_k = 0 the margin is left unnormalised."""
    w, b, _, _ = weights.split()
    return measure_planes(ops.pack(x), w, b)


def weigh_neurons(weights: Weights, g: Tensor) -> Tensor:
    """Return each neuron's term of a weighted path norm, for a weight from `neuron_stats`."""
    w, _, v, _ = weights.split()
    return torch.where(w.any(dim=1), neuron_sizes(weights), v.abs()) * g
