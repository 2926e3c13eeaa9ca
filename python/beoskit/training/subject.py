"""What the recorder asks of a model in training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from beoskit.curvature.edge import Edge
from beoskit.problems.batches import Data
from beoskit.problems.choice import choose_problem, trainable_parameters
from beoskit.problems.losses import Loss, Penalty
from beoskit.problems.problem import Problem
from beoskit.training.optimizers import edge_of, parameters_of, plain_limit


class Subject(Protocol):
    """A model and its update rule, between two updates."""

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained, as the problem orders them."""

    def problem(self) -> Problem:
        """Return the loss on all the rows."""

    def edge(self) -> Edge:
        """Return the edge of the next update."""

    def plain_limit(self) -> float:
        """Return 2/η."""


@dataclass
class TorchSubject:
    """A module, and the optimizer that trains it if that is known. See `Recipe` for `aliases`."""

    model: nn.Module
    data: Data
    loss: Loss
    penalty: Penalty | None
    optimizer: Optimizer | None
    aliases: Mapping[int, Tensor] = field(default_factory=dict)

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained."""
        return torch.cat([part.detach().flatten() for part in self._trained()])

    def problem(self) -> Problem:
        """Return the loss on all the rows."""
        held = parameters_of(self.optimizer)
        return choose_problem(
            self.model, self.data, self.loss, self.penalty, trained=held, aliases=self.aliases
        )

    def edge(self) -> Edge:
        """Return the edge of the next update."""
        return edge_of(self.optimizer, self._trained())

    def plain_limit(self) -> float:
        """Return 2/η."""
        return plain_limit(self.optimizer)

    def _trained(self) -> list[Tensor]:
        return trainable_parameters(self.model, parameters_of(self.optimizer))
