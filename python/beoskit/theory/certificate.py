"""The bounds that stability puts on a network's weighted path norm."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import require_memory
from beoskit._base.devices import wide
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.memory import memory_limit
from beoskit._base.stability import stability_threshold
from beoskit.curvature.proof import bytes_to_prove, is_sharpness_below
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.network import Weights
from beoskit.problems.snapshot import Sample, Snapshot
from beoskit.theory.norms import neuron_table

if TYPE_CHECKING:
    import pandas as pd

# The tight bound can hold with equality, so λ must be far more accurate than usual.
_TOLERANCE = 1e-8
# A sharpness that equals the threshold is below the edge, and rounding should not say otherwise.
_ROUNDING = 1e-13
_MOST_ROWS_PROVED_UNASKED = 5000


@dataclass(frozen=True)
class Certificate:
    """The result of `certify`. In the bounds, λ and L are those of the half mean squared error."""

    sharpness: float
    """The largest eigenvalue of the chosen loss's Hessian, over all parameters."""
    threshold: float
    """As `stability_threshold` gives it: 2/η for plain gradient descent."""
    below_edge: bool
    """Whether the sharpness is at most the threshold."""
    proved: bool
    """Whether the Cholesky test decided `below_edge`, rather than the Lanczos estimate."""
    kinks: int
    """The (point, neuron) pairs with w_k·x_i = b_k, where the loss has no true Hessian."""
    weighted_path_norm: float
    """Σ |v_k| ‖w_k‖ g(u_k, t_k), which is at most `bound`."""
    bound: float
    """Proposition 17: `sharpness_term` + `residual_term`."""
    one_sided_path_norm: float
    """Σ |v_k| ‖w_k‖ g̃(u_k, t_k), between `weighted_path_norm` and `tight_bound`."""
    tight_bound: float
    """`sharpness_term` + `coupling_term`."""
    sharpness_term: float
    """(λ − c)/2, where c is 1 with an output bias and 0 without."""
    residual_term: float
    """(R + 1) sqrt(2L)."""
    coupling_term: float
    """max ‖G_k‖/2, with G_k the mean of r_i [x_i, −1] [neuron k is active at x_i]."""
    radius: float
    """R = max ‖x_i‖."""
    neurons: "pd.DataFrame" = field(repr=False, compare=False)
    """The table of `describe_neurons`, with each ‖G_k‖ in a further column, coupling."""


def certify(
    model: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    loss: str = "half_mse",
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    prove: bool | Literal["auto"] = "auto",
) -> Certificate:
    """Compare a network's sharpness with the threshold, and its path norms with their bounds.

    The work is in float64 and covers every parameter, frozen or not: the bounds are false for a
    part of the Hessian. `prove` runs the Cholesky test, which needs 24 n² bytes; "auto" runs it for
    up to 5,000 rows.

    >>> import beoskit as bk
    >>> c = bk.certify(bk.TwoLayerReLU([[1.0, 0.5]], [0.0], [1.0], 6.0), [[2, 2]], [9], lr=0.1)
    >>> round(c.sharpness, 6), c.below_edge, c.proved
    (19.0, True, True)
    >>> round(c.one_sided_path_norm, 6), round(c.tight_bound, 6)
    (9.0, 9.0)
    """
    threshold = stability_threshold(
        lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay
    )
    scale, weights = loss_scale(loss), Weights.of(model)
    if not weights.has_hidden_bias:
        raise InputError(
            "certify needs hidden biases: its bounds are false without them. "
            "Give the first Linear bias=True."
        )
    x = weights.inputs(x)
    x, y = wide(x), wide(weights.labels(y, x))
    proved = _will_prove(prove, x)
    trainable = (True, True, True, weights.has_output_bias)
    weights = replace(weights, theta=wide(weights.theta), trainable=trainable, adds_bias=False)

    snapshot = Snapshot(weights, Sample(x, y), 1.0)
    top = top_eigenpairs(snapshot, tol=_TOLERANCE).values.item()
    limit = threshold / scale * (1 + _ROUNDING)
    neurons = neuron_table(weights, x)
    neurons["coupling"] = torch.linalg.vector_norm(snapshot.curvature.coupling, dim=1).cpu().numpy()
    radius = torch.linalg.vector_norm(x, dim=1).max().item()
    sharpness_term = (top - weights.has_output_bias) / 2
    residual_term = (radius + 1) * snapshot.curvature.term_sizes.residual
    coupling_term = float(neurons.coupling.max()) / 2
    return Certificate(
        sharpness=scale * top,
        threshold=threshold,
        below_edge=is_sharpness_below(snapshot, limit) if proved else top <= limit,
        proved=proved,
        kinks=int(neurons.kinks.sum()),
        weighted_path_norm=float(neurons.weighted_size.sum()),
        bound=sharpness_term + residual_term,
        one_sided_path_norm=float(neurons.one_sided_size.sum()),
        tight_bound=sharpness_term + coupling_term,
        sharpness_term=sharpness_term,
        residual_term=residual_term,
        coupling_term=coupling_term,
        radius=radius,
        neurons=neurons,
    )


def _will_prove(prove: bool | str, x: Tensor) -> bool:
    needed = bytes_to_prove(len(x))
    if prove == "auto":
        return len(x) <= _MOST_ROWS_PROVED_UNASKED and needed <= memory_limit(x.device).size / 4
    if prove not in (True, False):
        raise InputError(f"prove must be True, False or 'auto', not {prove!r}.")
    if prove:
        require_memory(needed, f"A proof for {len(x):,} rows", "Pass prove=False.", x.device)
    return bool(prove)
