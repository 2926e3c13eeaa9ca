"""What the recorder asks of a model in training."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer

from beoskit.curvature.edge import Edge
from beoskit.problems.choice import choose_problem
from beoskit.problems.objective import Objective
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
    """An objective, and the optimizer that trains it if that is known."""

    objective: Objective
    optimizer: Optimizer | None

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained."""
        return torch.cat([part.detach().flatten() for part in self._trained()])

    def problem(self) -> Problem:
        """Return the loss on all the rows."""
        return choose_problem(self.objective, trained=parameters_of(self.optimizer))

    def edge(self) -> Edge:
        """Return the edge of the next update."""
        return edge_of(self.optimizer, self._trained())

    def plain_limit(self) -> float:
        """Return 2/η."""
        return plain_limit(self.optimizer)

    def _trained(self) -> list[Tensor]:
        return list(self.objective._variables(parameters_of(self.optimizer)).values())
