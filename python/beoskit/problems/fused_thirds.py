"""Third derivatives of a two-layer network's squared error, on the kernels.

With the mask held fixed, f is bilinear in w̃ = [w, b] and v, and so has no third derivative. Then

    ∇(aᵀHb) = mean of f″[a, b] ∇f + f′[a] f″[b, ·] + f′[b] f″[a, ·]

Each f′[a] and f″[a, b] is a mask product to the points, and the means are mask products back.
"""

import itertools

import torch
from torch import Tensor

from beoskit._base.devices import cast_like
from beoskit._kernels import ops
from beoskit._kernels.interface import Curvature
from beoskit.two_layer.weights import Weights


def fused_third_derivatives(weights: Weights, curvature: Curvature, rows: Tensor) -> Tensor:
    """Return `Problem.third_derivatives`, in the precision that the Hessian was found to need."""

    def by_neuron(flat: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        w, b, v, beta = weights.split(flat)
        return torch.cat([w, b[:, None]], 1), v[:, None], beta

    w, v, _ = by_neuron(curvature.theta)
    moves = []
    for row in weights.from_model_vectors(cast_like(rows, w)):
        d_w, d_v, d_beta = by_neuron(row)
        first = _to_points(curvature, v * d_w + d_v * w) + d_beta
        moves.append((d_w, d_v, _to_neurons(curvature, first)))

    found = []
    pairs = itertools.combinations_with_replacement(moves, 2)
    for (a_w, a_v, a_means), (b_w, b_v, b_means) in pairs:
        second = _to_points(curvature, a_v * b_w + b_v * a_w)
        means = _to_neurons(curvature, second)
        inner = v * means + b_v * a_means + a_v * b_means
        outer = (w * means + b_w * a_means + a_w * b_means).sum(1)
        found.append(torch.cat([inner[:, :-1].flatten(), inner[:, -1], outer, second.mean()[None]]))
    return cast_like(weights.to_model_vectors(curvature.scale * torch.stack(found)), rows)


def _to_points(curvature: Curvature, rows: Tensor) -> Tensor:
    """Return for each point the sum of rows[k]·[x, −1] over the neurons that it activates."""
    sums = ops.mask_product(ops.pack(rows), curvature.by_point, rows.new_ones(len(rows)))
    return (sums[:, :-2] * curvature.points.x).sum(1) - sums[:, -2]


def _to_neurons(curvature: Curvature, values: Tensor) -> Tensor:
    """Return for each neuron the mean of values[i] [x, −1], with zero where it is inactive."""
    return ops.mask_product(curvature.points, curvature.by_neuron, values / len(values))
