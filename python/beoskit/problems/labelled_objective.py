"""The objective that `(model, x, y, loss=, penalty=)` stands for."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.checks import require_module
from beoskit._base.errors import InputError
from beoskit.labelled import losses
from beoskit.labelled.batches import Batch, LabelledData, count_rows, first_rows, take_rows
from beoskit.labelled.calls import LabelledCalls
from beoskit.labelled.losses import Loss, Penalty
from beoskit.problems import shares
from beoskit.problems.objective import ForwardPass, Objective, Once, Run, Term
from beoskit.problems.problem import random_rows
from beoskit.problems.ranks import Ranks

_MOST_LABEL_OFFSET = 100
# Few rows cross few kinks.
_CHECKED_ROWS = 8
_passed: "WeakKeyDictionary[nn.Module, set[Hashable]]" = WeakKeyDictionary()


class LabelledObjective(Objective):
    """The loss of all the rows at once, however they are batched, plus a penalty."""

    def __init__(
        self, model: nn.Module, data: LabelledData, loss: Loss, penalty: Penalty | None
    ) -> None:
        self.model, self.data, self.loss, self.penalty = require_module(model), data, loss, penalty
        self.calls = LabelledCalls(model, loss)
        self._has_users_loss = not losses.is_built_in(loss) or penalty is not None
        if not (penalty is None or callable(penalty)):
            raise InputError(f"penalty must be a function, not {type(penalty).__name__}.")
        self._choice, self._ranks = None, Ranks(None, model)
        self._passed_checks = _passed.setdefault(model, set())

    @property
    def _batches(self) -> list[Batch]:  # type: ignore[override]
        return self.data.batches

    def _roots(self) -> list[object]:
        return [self.model, self.loss, self.penalty]

    def _evaluate(self, batch: Batch) -> ForwardPass:
        outputs = self.calls.outputs(batch[0])
        value = self.calls.score(outputs, batch[1])
        if self.penalty is None:
            return ForwardPass(value, outputs)
        return ForwardPass(value, outputs, losses.as_scalar("penalty", self.penalty(self.model)))

    def _first_pass(self, attempt: Callable[[], float]) -> float:
        return self.calls.settle_dtypes(attempt)

    def _counted_batches(self) -> Sequence[Batch]:
        losses.check_labels(self.loss, labels := [y for _, y in self._batches])
        sizes = losses.batch_sizes(self.loss, labels)
        counted = [batch for batch, size in zip(self._batches, sizes, strict=True) if size > 0]
        return counted or self._batches

    def _terms(self, run: Run, once: Once) -> list[Term]:
        if len(self._batches) > 1:
            shares.refuse_batch_statistics(self.model)
            once("rows", partial(shares.refuse_mixed_rows, run, self._batches))
        factors = shares.find_shares(self.loss, self._batches, run, self.calls.score)
        rows = [count_rows(y) for _, y in self._batches]
        terms = map(Term, self._batches, factors, (each / sum(rows) for each in rows))
        return [term for term in terms if term.share or self.penalty is not None]

    def _minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator[list[Term]]:
        for rows in random_rows(sum(count_rows(y) for _, y in self._batches), size, count, rng):
            batch = take_rows(self._batches, rows)
            yield [Term(batch, float(losses.batch_sizes(self.loss, [batch[1]])[0] > 0))]

    def _small_batch(self, by_size: list[Batch], run: Run) -> Batch:
        small = first_rows(batch := by_size[-1], _CHECKED_ROWS)
        with suppress(RuntimeError, ValueError, IndexError):  # it takes only whole batches
            return small if run(small).loss.isfinite() else batch
        return batch

    def _needs_float64(self) -> bool:
        """Say whether labels are so far from zero, for their spread, that float32 loses f − y."""
        y = self._batches[0][1]
        if losses.squared_error_name(self.loss) is None or not isinstance(y, Tensor):
            return False
        spread, mean = torch.std_mean(y.float(), correction=0)
        return bool(mean.abs() > _MOST_LABEL_OFFSET * spread)


def as_objective(
    model: nn.Module | Objective,
    x: Any,
    y: Any,
    loss: Loss,
    penalty: Penalty | None,
    batch_size: int | None,
) -> Objective:
    """Return the objective that a measurement's arguments give."""
    if not isinstance(model, Objective):
        return LabelledObjective(model, LabelledData(x, y, batch_size), loss, penalty)
    given = {"x": x, "y": y, "penalty": penalty, "batch_size": batch_size}
    given["loss"] = None if isinstance(loss, str) and loss == "half_mse" else loss
    if names := [name for name, value in given.items() if value is not None]:
        raise InputError(f"An Objective has its own batches and loss. Leave out {names[0]}.")
    return model
