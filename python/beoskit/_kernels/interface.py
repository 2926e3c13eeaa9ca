"""The bundles of tensors that the compiled backends take. See csrc/common/jobs.h.

A mask of shape (rows, inner) is an int64 tensor of shape (ceil(inner / 64), rows). `theta` is w, b,
v and beta end to end, with beta = 0 for a network that has none.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Points:
    """Data as given, and centred in the backend's own layout."""

    x: Tensor
    packed: Tensor


@dataclass(frozen=True)
class Curvature:
    """All that a Hessian-vector product needs."""

    points: Points
    theta: Tensor
    by_neuron: Tensor
    by_point: Tensor
    coupling: Tensor
    scale: float


@dataclass(frozen=True)
class Objective:
    """What gradient descent minimises, and over which of w, b, v and beta."""

    points: Points
    labels: Tensor
    trainable: tuple[bool, ...]
    scale: float
    clip: float


@dataclass(frozen=True)
class Halfspaces:
    """Results for Q hyperplanes. The second axis is the upper side, then the lower."""

    g: Tensor
    counts: Tensor | None = None
    margins: Tensor | None = None
    side_g: Tensor | None = None
    means: Tensor | None = None

    def __getitem__(self, index: Any) -> "Halfspaces":
        """Return views of some of the hyperplanes."""
        parts = {name: part[index] for name, part in vars(self).items() if part is not None}
        return Halfspaces(**parts)
