"""The interface between the recorder and a model in training."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from beoskit.curvature.edge import Edge
from beoskit.curvature.norm_sharpness import NormBall
from beoskit.problems.choice import choose_problem
from beoskit.problems.objective import Objective
from beoskit.problems.problem import Problem
from beoskit.training.optimizers import Optimizers


class ModelInTraining(Protocol):
    """A model and its update rule, between two updates."""

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained, as the problem orders them."""

    def problem(self) -> Problem:
        """Return the loss on all the rows."""

    def edge(self) -> Edge:
        """Return the edge of the next update."""

    def plain_limit(self) -> float:
        """Return 2/η, the limit of plain descent at the present step size."""

    def why_no_limit(self) -> str | None:
        """Say why the edge is not known, if it is not."""

    def norm_ball(self) -> NormBall | None:
        """Return the unit ball of the norm in which the update is steepest, unless Euclidean."""


@dataclass
class TorchModelInTraining:
    """An objective, and the optimizers that train it, as far as those are known."""

    objective: Objective
    optimizers: Optimizers

    @property
    def trained(self) -> list[Tensor]:
        """The parameters that are measured."""
        return list(self.objective._variables(self.optimizers.parameters).values())

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained."""
        trained = self.trained
        return torch.cat([part.detach().flatten().to(trained[0].device) for part in trained])

    def problem(self) -> Problem:
        """Return the loss on all the rows."""
        return choose_problem(self.objective, trained=self.optimizers.parameters)

    def edge(self) -> Edge:
        """Return the edge of the next update."""
        return self.optimizers.edge(self.trained)

    def plain_limit(self) -> float:
        """Return 2/η, the limit of plain descent at the present step size."""
        return self.optimizers.plain_limit()

    def why_no_limit(self) -> str | None:
        """Say why the edge is not known, if it is not."""
        return self.optimizers.why_no_limit()

    def norm_ball(self) -> NormBall | None:
        """Return the spectral ball of the matrices that Muon trains, if there are any."""
        matrices, trained = self.optimizers.muon_parameters, self.trained
        free = [part in matrices for part in trained]
        return NormBall("spectral", [part.shape for part in trained], free) if any(free) else None
