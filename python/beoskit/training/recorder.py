"""Measures how near the edge a model is, for both `train` and the monitor."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from beoskit._base.checks import one_of, positive_number, whole_number
from beoskit._base.devices import like
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.threads import cached_property
from beoskit.curvature.batch_sharpness import mean_over_batches
from beoskit.curvature.critical import critical_step
from beoskit.curvature.edge import Edge, over
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.problem import Problem
from beoskit.training.last_update import LastUpdate
from beoskit.training.optimizers import ascends, has_formula
from beoskit.training.subject import Subject

STATISTICS = ("auto", "sharpness", "batch", "critical")
_BATCHES = 16


def is_due(steps: np.ndarray, every: int) -> np.ndarray:
    """Say which steps are measured.

    At the edge of stability a run oscillates with period 2. An odd stride meets both phases; an
    even one would see only one, so it takes the following step too.
    """
    due: np.ndarray = steps % every <= (1 if every % 2 == 0 else 0)
    return due


def minibatch_size(name: str, size: int | None, rows: float) -> int | None:
    """Return the checked size of a training batch, or None if that is all the rows."""
    return None if size is None or whole_number(name, size) >= rows else int(size)


@dataclass
class _Point:
    """A problem at the model's own vector. Each thing is worked out once, if it is asked for."""

    problem: Problem

    @cached_property
    def hessian(self) -> SymmetricOperator:
        return self.problem.hessian()

    @cached_property
    def slope(self) -> tuple[float, Tensor]:
        return self.problem.value_and_gradient()

    @property
    def loss(self) -> float:
        return self.slope[0] if "slope" in vars(self) else self.problem.value()


class Recorder:
    """Chooses the statistic that governs an optimizer, and measures it.

    `batch_size` is that of training, or None for all the rows. With no `optimizer`, the subject's
    edge is that of SGD, or unknown.
    """

    def __init__(
        self,
        statistic: str,
        optimizer: Optimizer | None,
        *,
        batch_size: int | None,
        sam_radius: float | None = None,
        top_k: int,
        tol: float,
        seed: int,
    ) -> None:
        is_known = optimizer is None or has_formula(optimizer)
        self._statistic = one_of("statistic", statistic, STATISTICS)
        if statistic == "auto":
            self._statistic = "critical" if not is_known else "batch" if batch_size else "sharpness"
        if self._statistic == "batch" and batch_size is None:
            raise InputError("statistic='batch' needs training in batches of fewer than all rows.")
        self._radius = positive_number("sam_radius", sam_radius or 0, or_zero=True)
        if self._radius and (optimizer is None or not is_known):
            raise InputError(
                "sam_radius needs the optimizer that SAM is built on: SGD, RMSprop, Adam or AdamW."
            )
        self._ascends = ascends(optimizer)
        if self._ascends:
            message = "There is no edge ratio with maximize=True. Minimise the negative instead."
            warnings.warn(message, BeoskitWarning, stacklevel=3)
        self._batch_size, self._tol, self._seed = batch_size, positive_number("tol", tol), seed
        ranks = range(2, whole_number("top_k", top_k) + 1)
        names = ["sharpness", *(f"eigenvalue_{rank}" for rank in ranks)]
        self.eigenvalue_columns = names if statistic in ("auto", "sharpness") else []
        self._update = LastUpdate(optimizer)

    @property
    def follows_updates(self) -> bool:
        """Whether `note` must be called before the update that leads to a measurement."""
        return self._statistic == "critical"

    def note(self, subject: Subject) -> None:
        """Keep the parameters that the next update leaves, and its step size."""
        if self.follows_updates:
            self._update.expect(subject)

    def threshold(self, subject: Subject) -> float:
        """Return the limit on the statistic, as far as that is known without measuring."""
        if self._statistic == "critical":
            return subject.plain_limit()
        edge = subject.edge()
        return edge.limit - edge.decay

    def measure(self, subject: Subject, step: int, *, with_loss: bool = False) -> dict[str, float]:
        """Return some columns of the history. It raises `NotFiniteError` for a diverged model."""
        point, edge = _Point(subject.problem()), replace(subject.edge(), sam_radius=self._radius)
        return self._row(subject, point, edge, step, with_loss)

    def state(self) -> dict[str, Tensor]:
        """Return what later measurements depend on."""
        return self._update.state()

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from a `state`."""
        self._update.restore(state)

    def _row(
        self, subject: Subject, point: _Point, edge: Edge, step: int, with_loss: bool
    ) -> dict[str, float]:
        row = {"threshold": edge.limit - edge.decay}
        if names := self.eigenvalue_columns:
            row |= zip(names, self._top_values(point.hessian, len(names), step), strict=True)
        if self._statistic == "critical":
            row |= self._critical(point, subject)
        elif self._statistic == "batch":
            row |= self._batch(point, edge, step)
        else:
            row |= self._full_batch(point, edge, step, row["sharpness"])
        if math.isnan(row["threshold"]):  # nothing is known of the optimizer's limit
            row = {name: value for name, value in row.items() if name not in self._needs_limit}
        if self._ascends:
            row.pop("edge_ratio", None)
        return row | {"loss": point.loss} if with_loss else row

    @property
    def _needs_limit(self) -> tuple[str, str]:
        return "threshold", "critical_sharpness" if self.follows_updates else "edge_ratio"

    def _top_values(self, operator: SymmetricOperator, k: int, step: int) -> list[float]:
        """Search afresh: to check the last step's eigenvectors would take as many products."""
        return top_eigenpairs(operator, k, tol=self._tol, seed=self._seed + step).values.tolist()

    def _full_batch(
        self, point: _Point, edge: Edge, step: int, sharpness: float
    ) -> dict[str, float]:
        if edge.inverse is None:
            norm = point.slope[1].norm().item() if edge.sam_radius else math.nan
            return {"threshold": edge.threshold(norm), "edge_ratio": edge.ratio(sharpness, norm)}
        value = math.nan
        if edge.inverse.any():
            (value,) = self._top_values(edge.governing(point.hessian, point.slope[1])[0], 1, step)
        return {"preconditioned_sharpness": value, "edge_ratio": value / edge.limit}

    def _batch(self, point: _Point, edge: Edge, step: int) -> dict[str, float]:
        found = mean_over_batches(
            point.problem, edge, self._batch_size, _BATCHES, self._seed + step
        )
        return {
            "batch_sharpness": found.value,
            "batch_sharpness_error": found.standard_error,
            "edge_ratio": (found.value + edge.decay) / edge.limit,
        }

    def _critical(self, point: _Point, subject: Subject) -> dict[str, float]:
        """Search along the last update, from where it began. It has a length of 1."""
        theta, ratio = point.problem.theta, math.nan
        before, limit = self._update.origin, self._update.plain_limit(subject)
        if before is not None and len(before) == len(theta):
            before = like(before, theta)
            ratio = over(1, critical_step(point.problem, before, before - theta, 1, self._tol)[0])
        return {"critical_sharpness": ratio * limit, "threshold": limit, "edge_ratio": ratio}
