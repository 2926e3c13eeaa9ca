"""Measures how near the edge a model is, for both `train` and the monitor."""

import math
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.threads import cached_property
from beoskit.curvature.batch_sharpness import mean_over_batches
from beoskit.curvature.critical import critical_step
from beoskit.curvature.edge import Edge, safe_divide
from beoskit.curvature.norm_sharpness import maximise_curvature
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.problem import Problem
from beoskit.training.bounce import RecentParameters
from beoskit.training.subject import ModelInTraining

STATISTICS = ("auto", "sharpness", "batch", "critical")
_BATCHES = 16
_NORM_STARTS, _NORM_TOLERANCE = 2, 0.01
OTHER_UPDATE = (
    "The update was not the one that torch's own class makes of that gradient, as with a subclass "
    "or a loop that changes the weights itself."
)


def is_due(steps: np.ndarray, every: int) -> np.ndarray:
    """Say which steps are measured.

    At the edge of stability a run oscillates with period 2. An odd stride meets both phases; an
    even one would see only one, so it takes the following step too.
    """
    due: np.ndarray = steps % every <= (1 if every % 2 == 0 else 0)
    return due


def minibatch_size(size: int | None, rows: float) -> int | None:
    """Return the size of a training batch, or None if that is all the rows."""
    return None if size is None or size >= rows else size


@dataclass
class Loop:
    """What a training loop does besides its optimizer's rule, as far as that is known."""

    batch_size: int | None = None
    """None for all the rows."""
    clip: float = math.inf
    sam_radius: float = 0.0
    fault: str | None = None
    """Why its updates are not those that the optimizer's formula assumes."""
    plain_limit: float | None = None
    """2/η of the last update."""


@dataclass
class Derivatives:
    """The Hessian, loss and gradient at the present parameters, each computed on first use."""

    problem: Problem

    @cached_property
    def hessian(self) -> SymmetricOperator:
        """The Hessian."""
        return self.problem.hessian()

    @cached_property
    def slope(self) -> tuple[float, Tensor]:
        """The loss and its gradient."""
        return self.problem.value_and_gradient()

    @cached_property
    def loss(self) -> float:
        """The loss, from a forward pass unless the gradient is known."""
        return self.slope[0] if "slope" in vars(self) else self.problem.value()


class Recorder:
    """Chooses the statistic that governs a loop, and measures it."""

    def __init__(self, statistic: str, loop: Loop, *, top_k: int, tol: float, seed: int) -> None:
        self.statistic, self.loop = one_of("statistic", statistic, STATISTICS), loop
        if statistic == "batch" and loop.batch_size is None:
            raise InputError("statistic='batch' needs training in batches of fewer than all rows.")
        self._tol, self._seed, self.trail = tol, seed, RecentParameters()
        ranks = range(2, top_k + 1)
        names = ["sharpness", *(f"eigenvalue_{rank}" for rank in ranks)]
        self.eigenvalue_columns = names if statistic in ("auto", "sharpness") else []

    def why_no_ratio(self, subject: ModelInTraining) -> str | None:
        """Say why a measurement has no edge ratio, if it has none."""
        if self.statistic == "critical":
            return (
                "Critical sharpness is no margin of stability: on any plateau it is at its limit."
            )
        if self.statistic == "sharpness" and self.loop.batch_size:
            return "The sharpness of all the rows does not govern minibatches. Leave out statistic."
        return subject.why_no_limit() or self.loop.fault

    def threshold(self, subject: ModelInTraining) -> float:
        """Return the limit on the statistic, as far as that is known without measuring."""
        if self.statistic == "critical":
            return subject.plain_limit()
        edge = Edge() if self.why_no_ratio(subject) else subject.edge()
        return edge.limit - edge.decay

    def measure(self, subject: ModelInTraining, point: Derivatives, step: int) -> dict[str, float]:
        """Return some columns of the history. It raises `NotFiniteError` for a diverged model."""
        row: dict[str, float] = {}
        if names := self.eigenvalue_columns:
            row |= zip(names, self._top_values(point.hessian, len(names), step), strict=True)
        if self.statistic == "critical":
            row |= self._critical(point, subject, step)
        elif not self.why_no_ratio(subject):
            edge = replace(subject.edge(), sam_radius=self.loop.sam_radius, clip=self.loop.clip)
            row["threshold"] = edge.limit - edge.decay
            row |= (
                self._batch(point, edge, step)
                if self.loop.batch_size
                else self._full_batch(point, edge, step, row["sharpness"])
            )
        elif self.statistic == "batch":
            row |= self._batch(point, Edge(), step)
            del row["edge_ratio"]
        if self.statistic == "auto" and (ball := subject.norm_ball()):
            found = maximise_curvature(
                point.hessian,
                point.slope[1],
                ball,
                _NORM_STARTS,
                _NORM_TOLERANCE,
                self._seed + step,
            )
            row["norm_sharpness"] = found.value
        vars(point).pop("hessian", None)  # its memory is free for what the caller measures next
        return row

    def _top_values(self, operator: SymmetricOperator, k: int, step: int) -> list[float]:
        """Find the top eigenvalues afresh. To check the last step's vectors would cost as much."""
        return top_eigenpairs(operator, k, tol=self._tol, seed=self._seed + step).values.tolist()

    def _full_batch(
        self, point: Derivatives, edge: Edge, step: int, sharpness: float
    ) -> dict[str, float]:
        if edge.inverse is None:
            norm = point.slope[1].norm().item() if edge.needs_gradient else math.nan
            return {"threshold": edge.threshold(norm), "edge_ratio": edge.ratio(sharpness, norm)}
        value = math.nan
        if edge.inverse.any():
            (value,) = self._top_values(edge.governing(point.hessian, point.slope[1])[0], 1, step)
        return {"preconditioned_sharpness": value, "edge_ratio": value / edge.limit}

    def _batch(self, point: Derivatives, edge: Edge, step: int) -> dict[str, float]:
        size, seed = self.loop.batch_size, self._seed + step
        found = mean_over_batches(point.problem, edge, size, _BATCHES, seed)
        return {
            "batch_sharpness": found.value,
            "batch_sharpness_error": found.standard_error,
            "edge_ratio": (found.value + edge.decay) / edge.limit,
        }

    def _critical(
        self, point: Derivatives, subject: ModelInTraining, step: int
    ) -> dict[str, float]:
        """Measure critical sharpness along the last update, from where that update began."""
        theta, ratio = point.problem.theta, math.nan
        limit = self.loop.plain_limit or subject.plain_limit()
        for before in self.trail.before(step, theta)[-1:]:
            ratio = safe_divide(
                1, critical_step(point.problem, before, before - theta, 1, self._tol)[0]
            )
        return (
            {} if math.isnan(limit) else {"critical_sharpness": ratio * limit, "threshold": limit}
        )
