"""Finds the ways in which a run ends with numbers that look fine and mean nothing."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import cast_like

_NO_BETTER = 0.95
_NEARLY_ALL = 0.9
# Equal rows may leave a matrix product with different roundings.
_ROUNDINGS_IN_CONSTANT = 16
# Outputs count as one if they differ by less than these shares of the labels' spread and of their
# own at the start.
_OF_LABELS, _OF_START = 0.01, 0.1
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
    """Return the warning for held-out rows that are also training rows."""
    return (
        f"{shared:,} of the {heldout:,} held-out rows are also training rows, so the held-out "
        "error may be too low."
    )


def find_blow_up(
    history: Mapping[str, np.ndarray], constant_loss: float, clip: float
) -> str | None:
    """Return a sentence if the late loss is far above both its best and a constant's."""
    losses = history["loss"]
    first = len(losses) * 9 // 10
    least, late = losses[:first].min(initial=np.inf), np.median(losses[first:])
    is_clipped = (history["gradient_norm"][first:] > clip).any()
    usual = abs(max(least, constant_loss or losses[0]))
    if late <= (_RISE_IF_CLIPPED if is_clipped else _RISE) * usual:
        return None
    hidden = ", and only clipping keeps it finite" if is_clipped else ""
    return f"The loss has blown up from {least:.3g} to {late:.3g}{hidden}."


def output_spread(outputs: Tensor) -> float:
    """Return how far from the median output nearly all rows lie, or 0 if that is only rounding."""
    rows, usual = _rows_and_median(outputs)
    distances = (rows - usual).abs().amax(1)
    spread = distances.kthvalue(math.ceil(_NEARLY_ALL * len(rows))).values
    rounding = _ROUNDINGS_IN_CONSTANT * torch.finfo(outputs.dtype).eps * usual.abs().max()
    return 0.0 if spread <= rounding else spread.item()


def find_collapse(
    first_spread: float, outputs: Tensor, y: Any, loss: Callable[[Tensor, Any], Tensor]
) -> str | None:
    """Return a sentence if training has made the model a constant, and otherwise None."""
    of_labels = y.cpu().double().std(correction=0).item() if isinstance(y, Tensor) else 1.0
    allowed = min(_OF_LABELS * of_labels, _OF_START * first_spread)
    if first_spread == 0 or len(outputs) == 1 or not output_spread(outputs) <= allowed:
        return None
    # The few other rows may be what matters, as with a rare class.
    rows, usual = _rows_and_median(outputs)
    one_output = cast_like(usual.repeat(len(rows)).view(outputs.shape), outputs)
    own, constant = loss(outputs, y).item(), loss(one_output, y).item()
    if constant - own > (1 - _NO_BETTER) * abs(constant):
        return None
    return (
        "The network has become a constant, as when its neurons die: nearly all training rows get "
        "the same output."
    )


def _rows_and_median(outputs: Tensor) -> tuple[Tensor, Tensor]:
    rows = outputs.reshape(len(outputs), -1).cpu().double()  # a card has no deterministic median
    return rows, rows.median(0).values
