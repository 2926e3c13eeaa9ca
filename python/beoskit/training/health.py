"""Finds the ways in which a run ends with numbers that look fine and mean nothing."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from beoskit._kernels.interface import Points
from beoskit.geometry.halfspaces import measure_planes
from beoskit.network import Weights

# A few neurons may be enough for a rare class, so they are a sign only with a constant's loss.
_FEW_ACTIVATIONS_FOR_ROW = 0.05
NO_BETTER = 0.95
# The loss at the edge spikes, and comes back unaided. Where clipping holds it, it does not.
_RISE_IF_CLIPPED, _RISE = 2, 1000


def count_shared_rows(heldout: Tensor, x: Tensor) -> int:
    """Count the held-out inputs that equal a training input."""

    def as_records(rows: Tensor) -> np.ndarray:
        flat = rows.reshape(len(rows), x[0].numel()).cpu().to(x.dtype)
        flat = flat.float() if x.dtype == torch.bfloat16 else flat  # which NumPy lacks
        numbers: np.ndarray = np.ascontiguousarray(flat.numpy() + 0)  # which turns −0 into 0
        return numbers.view(f"V{numbers.itemsize * flat.shape[1]}")[:, 0]

    if heldout.shape[1:] != x.shape[1:]:
        return 0
    return int(np.isin(as_records(heldout), as_records(x)).sum())


def shared_rows_warning(shared: int, heldout: int) -> str:
    """Word a count of `count_shared_rows` that is not zero."""
    return (
        f"{shared:,} of the {heldout:,} held-out rows are also training rows, so the held-out "
        "error may be too low."
    )


def blow_up(history: Mapping[str, np.ndarray], constant_loss: float, clip: float) -> str | None:
    """Compare the last tenth of the run with the best before it, and with the best constant."""
    losses = history["loss"]
    first = len(losses) * 9 // 10
    least, late = losses[:first].min(initial=np.inf), np.median(losses[first:])
    is_clipped = (history["gradient_norm"][first:] > clip).any()
    usual = abs(max(least, constant_loss or losses[0]))
    if late <= (_RISE_IF_CLIPPED if is_clipped else _RISE) * usual:
        return None
    hidden = ", and only clipping keeps it finite" if is_clipped else ""
    return f"The loss has blown up from {least:.3g} to {late:.3g}{hidden}."


def dead_neurons(weights: Weights, points: Points, loss: float, constant_loss: float) -> str | None:
    """Say how a two-layer network with this loss has died, if it has."""
    if loss < NO_BETTER * constant_loss:
        return None
    w, b, _, _ = weights.split()
    counts = measure_planes(points, w, b).upper.count
    activations, rows = int(counts.sum()), len(points.x)
    if activations == 0:
        return "Every neuron is dead: no training row activates one, so the network is a constant."
    if activations < _FEW_ACTIVATIONS_FOR_ROW * rows and loss > NO_BETTER * constant_loss:
        return (
            f"The network is all but dead: at most {activations:,} of {rows:,} training rows "
            "activate a neuron, and it fits no better than a constant."
        )
    return None
