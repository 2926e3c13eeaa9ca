"""Scales a fit's neurons to the edge of stability, and proves the network stable."""

import torch
from torch import Tensor

from beoskit.curvature.proof import is_sharpness_below
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.network import TwoLayerReLU
from beoskit.problems.two_layer_hessian import PackedData, TwoLayerHessian
from beoskit.two_layer.weights import Weights

# A neuron's coupling ‖G_k‖ is about an eigenvalue, however small the neuron is.
_MOST_COUPLING = 0.9
_SECANT_STEPS, _TOLERANCE = 4, 1e-3
# Each is tried in turn, as the share by which to shrink the outputs.
_SHRINKINGS = (2e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.5, 0.9, 0.99)


def hessian_of(network: TwoLayerReLU, x: Tensor, y: Tensor) -> TwoLayerHessian:
    """Return the float64 Hessian of the half mean squared error, for the network as rounded."""
    exact = TwoLayerReLU(*(part.detach().double() for part in network.parameters()))
    return TwoLayerHessian(Weights.of(exact), PackedData(x, y), 1.0)


def constant_network(x: Tensor, y: Tensor, dtype: torch.dtype) -> TwoLayerReLU:
    """Return the best constant, with one dead neuron. Its sharpness is exactly 1."""
    return TwoLayerReLU(0 * x[:1], [1.0], [0.0], y.mean()).to(dtype)


def proved_network(
    hidden: Tensor, v: Tensor, x: Tensor, y: Tensor, limit: float, dtype: torch.dtype
) -> TwoLayerReLU:
    """Return the neurons w̃_k and v_k, times the best factor at which they are proved stable.

    A fit allows only roughly for the residuals' part of the Hessian, so that factor is near 1.
    """
    extended = torch.cat([x, -x.new_ones(len(x), 1)], 1)
    activations = (hidden @ extended.T).relu_()
    masks, centred = activations.sign(), y - y.mean()

    def scaled(factor: float) -> tuple[TwoLayerReLU, float]:
        """Return the network without neurons that are too strongly coupled, and its factor."""
        kept = v != 0
        while kept.any():
            outputs = (v * kept) @ activations
            varying = outputs - outputs.mean()
            closest = (varying @ centred / (varying @ varying)).nan_to_num(0).item()
            used = min(factor, max(closest, 0))
            coupling = (masks @ ((used * varying - centred)[:, None] * extended)).norm(dim=1)
            if not (strong := kept & (coupling > _MOST_COUPLING * limit * len(x))).any():
                w, beta = hidden[kept] * used**0.5, (y - used * outputs).mean()
                return TwoLayerReLU(w[:, :-1], w[:, -1], v[kept] * used**0.5, beta).to(dtype), used
            kept &= ~strong
        return constant_network(x, y, dtype), factor

    factor = 1.0
    for _ in range(_SECANT_STEPS):
        network, factor = scaled(factor)
        sharpness = top_eigenpairs(hessian_of(network, x, y), tol=_TOLERANCE).values.item()
        change = (limit - 1) / max(sharpness - 1, _TOLERANCE * (limit - 1))
        factor *= change
        if abs(change - 1) < _TOLERANCE:
            break
    for shrinking in _SHRINKINGS:
        network, factor = scaled(factor * (1 - shrinking))
        if is_sharpness_below(hessian_of(network, x, y), limit):
            return network
    return constant_network(x, y, dtype)
