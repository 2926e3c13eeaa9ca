"""The bounds that stability puts on a network's weighted path norm."""

import math
from dataclasses import dataclass, replace

import torch
from torch import nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import positive_number
from beoskit._base.losses import loss_scale
from beoskit.curvature.eigen import top_eigenpairs
from beoskit.curvature.hessian import Hessian
from beoskit.curvature.snapshot import Sample, Snapshot
from beoskit.network import Weights
from beoskit.theory.norms import neuron_stats, weigh_neurons

# The tight bound can hold with equality, so λ must be far more accurate than usual.
_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Certificate:
    """The result of `certify`. In the bounds, λ and L are those of the half mean squared error."""

    sharpness: float
    """The largest eigenvalue of the chosen loss's Hessian, over all parameters."""
    threshold: float
    """2/η."""
    below_edge: bool
    """Whether the sharpness is at most the threshold."""
    proved: bool
    """Whether `below_edge` was proved, rather than read off the Lanczos estimate."""
    kinks: int
    """The (point, neuron) pairs with w_k·x_i = b_k, where the loss has no true Hessian."""
    weighted_path_norm: float
    """Σ |v_k| ‖w_k‖ g(u_k, t_k), which is at most `bound`."""
    bound: float
    """(λ − c)/2 + (R + 1) sqrt(2L), with R = max ‖x_i‖, and c = 1 if there is an output bias."""
    one_sided_path_norm: float
    """Σ |v_k| ‖w_k‖ g̃(u_k, t_k), between `weighted_path_norm` and `tight_bound`."""
    tight_bound: float
    """(λ − c + max ‖G_k‖)/2, with G_k the mean of r_i [x_i, −1] [neuron k is active at x_i]."""


def certify(
    network: nn.Module, x: ArrayLike, y: ArrayLike, *, lr: float, loss: str = "half_mse"
) -> Certificate:
    """Compare a network's sharpness with 2/lr, and its path norms with what that sharpness allows.

    The work is in float64 and covers every parameter, frozen or not: the bounds are false for a
    part of the Hessian.

    >>> import beoskit as bk
    >>> c = bk.certify(bk.TwoLayerReLU([[1.0, 0.5]], [0.0], [1.0], 6.0), [[2, 2]], [9], lr=0.1)
    >>> round(c.sharpness, 6), c.below_edge
    (19.0, True)
    >>> round(c.one_sided_path_norm, 6), round(c.tight_bound, 6)
    (9.0, 9.0)
    """
    threshold, scale = 2 / positive_number("lr", lr), loss_scale(loss)
    weights = Weights.of(network)
    x = weights.inputs(x)
    x, y = x.double(), weights.labels(y, x).double()
    trainable = (True, True, True, weights.has_output_bias)
    weights = replace(weights, theta=weights.theta.double(), trainable=trainable)

    snapshot = Snapshot(weights, Sample(x, y), 1.0)
    top = top_eigenpairs(Hessian._of(snapshot), tol=_TOLERANCE).values.item()
    sharpness_term = (top - weights.has_output_bias) / 2
    radius = torch.linalg.vector_norm(x, dim=1).max().item()
    rms_residual = math.sqrt(snapshot.residuals.square().mean().item())
    coupling = torch.linalg.vector_norm(snapshot.coupling, dim=1).max().item()

    stats = neuron_stats(weights, x)
    return Certificate(
        sharpness=scale * top,
        threshold=threshold,
        below_edge=scale * top <= threshold,
        proved=False,
        kinks=int((len(x) - stats.upper.count - stats.lower.count).sum()),
        weighted_path_norm=weigh_neurons(weights, stats.g).sum().item(),
        bound=sharpness_term + (radius + 1) * rms_residual,
        one_sided_path_norm=weigh_neurons(weights, stats.upper.g).sum().item(),
        tight_bound=sharpness_term + coupling / 2,
    )
