"""The bundles of tensors that every backend takes. See csrc/common/jobs.h.

A mask of shape (rows, inner) is an int64 tensor of shape (ceil(inner / 64), rows). `theta` is w, b,
v and beta end to end, with beta = 0 for a network that has none. Where the data's device lacks
float64, the tensors that are always float64 are on the host.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from beoskit._base.threads import cached_property
from beoskit._kernels.screen import Screen

WORD_BITS = 64


@dataclass(frozen=True)
class Points:
    """The data as given, with a centred copy in the backend's own layout."""

    x: Tensor
    packed: Tensor
    backend: str | None = None
    """The backend that packed them, and so the only one that can work on them."""
    screen: Screen | None = None
    """The cache that `project` keeps for rows that it will see at every step of a run."""


class TermSizes(NamedTuple):
    """How large the terms of a Hessian are. See csrc/common/term_sizes.h."""

    v_squares: float
    z_squares: float
    products: float
    weight: float
    radius: float
    residual: float


@dataclass(frozen=True)
class Curvature:
    """All that a Hessian-vector product needs."""

    points: Points
    theta: Tensor
    by_neuron: Tensor
    by_point: Tensor
    coupling: Tensor
    sizes: Tensor
    scale: float

    @cached_property
    def term_sizes(self) -> TermSizes:
        """`sizes` as Python numbers. On a card, reading them waits for it."""
        return TermSizes(*self.sizes.tolist())


@dataclass(frozen=True)
class StepRule:
    """How a gradient becomes a step: it is clipped, and then used as `torch.optim.SGD` would."""

    clip: float = math.inf
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0


@dataclass(frozen=True)
class DescentJob:
    """The data, the loss's scale, the trainable parts of w, b, v and β, and the update rule."""

    points: Points
    labels: Tensor
    trainable: tuple[bool, ...]
    scale: float
    rule: StepRule
    screen: Screen = field(default_factory=Screen, init=False, repr=False)


@dataclass(frozen=True)
class Halfspaces:
    """Results for (Q, T) hyperplanes. Their next axis is the upper side, then the lower."""

    g: Tensor
    counts: Tensor | None = None
    margins: Tensor | None = None
    side_g: Tensor | None = None
    means: Tensor | None = None

    def __getitem__(self, index: Any) -> "Halfspaces":
        """Return some of the hyperplanes."""
        parts = {name: part[index] for name, part in vars(self).items() if part is not None}
        return Halfspaces(**parts)

    def parts(self) -> list[Tensor]:
        """Return the tensors that are present."""
        return [part for part in vars(self).values() if part is not None]
