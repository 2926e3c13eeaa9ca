"""Lemmas 23 and 25, which carry the theory from one ball to a mixture of them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from beoskit._base.arrays import (
    ArrayLike,
    as_data,
    as_labels,
    as_matrix,
    as_vector,
    convert,
    working_dtype,
)
from beoskit._base.devices import cast_like, to_float64
from beoskit.geometry.halfspaces import halfspace_weight
from beoskit.network import TwoLayerReLU, as_network
from beoskit.two_layer.weights import Weights


def project_network(
    model: nn.Module, basis: ArrayLike, *, centre: ArrayLike = None
) -> TwoLayerReLU:
    """Return the network with each w_k projected on a subspace V (Lemma 23).

    It equals the model on V, and is constant at right angles to V.

    Parameters:
        model: A dense two-layer ReLU network with one output.
        basis: Rows that span V.
        centre: A point of V, if that is an affine subspace.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0, 2.0]], [0.0], [1.0])
    >>> flat = bk.project_network(net, [[3.0, 0.0]], centre=[0.0, 1.0])
    >>> flat.w.tolist(), flat.b.tolist()
    ([[1.0, 0.0]], [-2.0])
    """
    weights = Weights.of(model)
    w, b, _, _ = weights.split()
    given = as_matrix("basis", basis, weights.dim)
    rows = torch.nn.functional.normalize(
        convert("basis", given, torch.float64, w.device), eps=1e-300
    )
    rounding = max(rows.shape) * torch.finfo(working_dtype(given)).eps
    projected = to_float64(w) @ torch.linalg.pinv(rows, rtol=rounding) @ rows
    if centre is not None:
        centre = as_vector("centre", centre, weights.dim, "feature")
        shift = (to_float64(w) - projected) @ convert("centre", centre, torch.float64, w.device)
        b.copy_(cast_like(to_float64(b) - shift, b))
    w.copy_(cast_like(projected, w))
    return as_network(weights)


@dataclass(frozen=True)
class LocalWeights:
    """The result of `local_weights`, for J components."""

    components: Tensor
    """(J,), the distinct labels in ascending order."""
    shares: Tensor
    """(J,), each component's share π_j of the rows."""
    g: Tensor
    """The weight of all the data."""
    local: Tensor
    """The weight g_j of each component alone, with a first axis of J."""
    floor: Tensor
    """The largest π_j² g_j/√2. For data in the unit ball, `g` is at least this."""


def local_weights(x: ArrayLike, labels: ArrayLike, u: ArrayLike, t: ArrayLike) -> LocalWeights:
    """Set the weight g of a mixture's data beside those of its components (Lemma 25).

    Parameters:
        x: The (n, d) data. Outside the unit ball the lemma can fail.
        labels: The number of each row's component.
        u, t: The directions and thresholds, as for `halfspace_weight`.
    """
    x = as_data("x", x)
    labels = as_labels("labels", labels, x)
    components, counts = labels.unique(return_counts=True)
    g = halfspace_weight(x, u, t)
    local = torch.stack([halfspace_weight(x[labels == label], u, t) for label in components])
    shares = cast_like(counts, g) / len(x)
    floor = (local.movedim(0, -1) * shares.square()).amax(-1) / math.sqrt(2)
    return LocalWeights(components, shares, g, local, floor)
