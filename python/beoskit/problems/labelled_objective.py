"""The objective that `(model, x, y, loss=, penalty=)` stands for."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode

from beoskit._base.checks import require_module
from beoskit._base.devices import move_to
from beoskit._base.errors import BeoskitWarning, InputError, ModelError
from beoskit.labelled import losses
from beoskit.labelled.batches import (
    Batch,
    LabelledData,
    count_rows,
    first_rows,
    map_arrays,
    take_rows,
)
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
        self._is_built_in = losses.is_built_in(loss)
        self._has_users_loss = not self._is_built_in or penalty is not None
        if not (penalty is None or callable(penalty)):
            raise InputError(f"penalty must be a function, not {type(penalty).__name__}.")
        self._choice, self._ranks = None, Ranks(None, model)
        self._passed_checks = _passed.setdefault(model, set())
        self._converts: tuple[str, ...] = ()
        """The kinds of input that get the model's dtype."""
        self._reshapes_labels: bool | None = None
        self._unpacks: bool | None = None

    @property
    def _batches(self) -> list[Batch]:  # type: ignore[override]
        return self.data.batches

    def outputs(self, x: Any) -> Tensor:
        """Call the model on some inputs, which it may change."""
        first = next(self.model.parameters())

        def hand_over(part: Any) -> Any:
            if isinstance(part, PackedSequence):
                return part.to(first.device)._replace(data=hand_over(part.data))  # type: ignore[arg-type]
            kind = "floats" if part.is_floating_point() else "integers"
            return move_to(
                part, first.dtype if kind in self._converts else part.dtype, first.device
            )

        x = map_arrays(hand_over, x)
        if self._unpacks is None:
            self._unpacks = _takes_apart(self.model, x)
        if self._unpacks:
            result = self.model(**x) if isinstance(x, Mapping) else self.model(*x)
        else:
            result = self.model(x)
        if (outputs := losses.outputs_or_logits(result)) is None:
            raise InputError(
                f"The model returns a {type(result).__name__}, and no tensor or logits. "
                f"{losses.STATE_THE_LOSS}"
            )
        return outputs

    def score(self, outputs: Tensor, y: Any) -> Tensor:
        """Return the loss of one batch's outputs. The user's function may change the labels."""
        if self._is_built_in or isinstance(self.loss, str):
            return losses.built_in_loss(self.loss, outputs, y)
        losses.require_classes(self.loss, outputs)
        y = map_arrays(partial(_label_like, outputs), y)
        if _differs_in_shape_alone(y, outputs):
            if self._reshapes_labels is None:
                self._reshapes_labels = _needs_reshaping(self.loss, outputs, y)
            y = y.view_as(outputs) if self._reshapes_labels else y
        return losses.as_scalar("loss", self.loss(outputs.clone(), y))

    def _roots(self) -> list[object]:
        return [self.model, self.loss, self.penalty]

    def _evaluate(self, batch: Batch) -> ForwardPass:
        outputs = self.outputs(batch[0])
        value = self.score(outputs, batch[1])
        if self.penalty is None:
            return ForwardPass(value, outputs)
        return ForwardPass(value, outputs, losses.as_scalar("penalty", self.penalty(self.model)))

    def _first_pass(self, attempt: Callable[[], float]) -> float:
        """Convert the inputs only as far as the model needs: its floats, and then its integers."""
        errors = []
        for converts in [(), ("floats",), ("floats", "integers")][len(self._converts) :]:
            self._converts = converts
            try:
                return attempt()
            except ModelError as error:
                errors.append(error)
        self._converts = ()
        raise errors[-2:][0]  # a mismatch of floating dtypes is not the cause

    def _counted_batches(self) -> Sequence[Batch]:
        losses.check_labels(self.loss, labels := [y for _, y in self._batches])
        sizes = losses.batch_sizes(self.loss, labels)
        counted = [batch for batch, size in zip(self._batches, sizes, strict=True) if size > 0]
        return counted or self._batches

    def _terms(self, run: Run, once: Once) -> list[Term]:
        if len(self._batches) > 1:
            shares.refuse_batch_statistics(self.model)
            once("rows", partial(shares.refuse_mixed_rows, run, self._batches))
        factors = shares.find_shares(self.loss, self._batches, run, self.score)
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


def _takes_apart(model: nn.Module, x: Any) -> bool:
    """Say whether `forward` has a parameter for each item of a dict, tuple or list."""
    if isinstance(x, PackedSequence) or not isinstance(x, Mapping | tuple | list):
        return False
    parameters = inspect.signature(model.forward).parameters.values()
    named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if not named:  # a wrapper, which hands on whatever it is given
        inner = list(model.children())
        return len(inner) != 1 or _takes_apart(inner[0], x)
    if isinstance(x, Mapping):
        return (named[0] in x and len(named) > 1) or set(x) <= set(named)
    return len(x) <= len(named) and len(named) > 1


def _label_like(outputs: Tensor, y: Tensor) -> Tensor:
    """Give floating labels the outputs' dtype, unless that would round them to half precision."""
    converts = y.is_floating_point() and outputs.dtype in (torch.float32, torch.float64)
    return move_to(y, outputs.dtype if converts else y.dtype, outputs.device)


def _differs_in_shape_alone(y: Any, outputs: Tensor) -> bool:
    is_numbers = isinstance(y, Tensor) and y.is_floating_point()
    return is_numbers and y.shape != outputs.shape and losses.is_alike(y, outputs)


def _needs_reshaping(loss: Callable[..., Tensor], outputs: Tensor, y: Tensor) -> bool:
    """Say whether a loss refuses labels of shape (n,) for outputs of (n, 1), or broadcasts them."""
    shapes = f"y, of shape {tuple(y.shape)}, against outputs of shape {tuple(outputs.shape)}"
    copies = 2 if len(y) == 1 else 1  # one row would hide what other batches do
    watch = _BroadcastWatch(torch.cat([y] * copies))
    try:
        with watch, warnings.catch_warnings(action="ignore"):
            loss(torch.cat([torch.atleast_1d(outputs)] * copies), watch.labels)
    except (RuntimeError, ValueError):
        return True
    if watch.has_seen:
        message = f"The loss would broadcast {shapes}, so y was reshaped. Check your own loop too."
        warnings.warn(message, BeoskitWarning, stacklevel=2)
    return watch.has_seen


class _BroadcastWatch(TorchFunctionMode):
    """Sees whether the labels meet outputs of another shape: (n,) and (n, 1) give (n, n)."""

    def __init__(self, labels: Tensor) -> None:
        super().__init__()
        self.labels, self.has_seen = labels, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_conversion = getattr(func, "__name__", "") in ("to", "type_as", "view_as", "reshape_as")
        if any(each is self.labels for each in args) and not is_conversion:
            others = [each for each in args if isinstance(each, Tensor) and each.requires_grad]
            # (1, n) against (n,) gives n numbers, as it should.
            others = [
                each for each in others if each.shape[-self.labels.ndim :] != self.labels.shape
            ]
            self.has_seen |= any(_differs_in_shape_alone(self.labels, each) for each in others)
        return func(*args, **(kwargs or {}))
