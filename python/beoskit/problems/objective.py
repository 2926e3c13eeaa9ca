"""A loss that the user writes as a function of the model and a batch."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.checks import positive_number, require_module
from beoskit._base.errors import InputError, explain_errors
from beoskit._base.names import quote_list
from beoskit.borrowing.loading import read_batches
from beoskit.labelled.losses import as_scalar, outputs_or_logits
from beoskit.problems.ranks import Ranks

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

ParameterChoice: TypeAlias = str | Tensor | Iterable[str | Tensor]


class ForwardPass(NamedTuple):
    """The results of one forward pass through the user's model and loss."""

    loss: Tensor
    outputs: Tensor | None
    """The model's outputs, if they are known."""
    penalty: Tensor | None = None


class Term(NamedTuple):
    """A batch, with the factors of its loss and its penalty in the whole."""

    batch: Any
    share: float = 1
    penalty_share: float = 1

    def total(self, found: ForwardPass) -> Tensor:
        """Return this term's part of the objective."""
        total = self.share * found.loss if self.share else found.loss.new_zeros(())
        return total if found.penalty is None else total + self.penalty_share * found.penalty


Run: TypeAlias = Callable[[Any], ForwardPass]
Once: TypeAlias = Callable[[Hashable, Callable[[], None]], None]
"""Runs a named check, unless the model has passed it."""


class Objective:
    """The weighted mean of `loss(model, batch)` over some batches, for any measurement to take.

    Parameters:
        model: Any module. A measurement runs it as it is at that moment, and leaves it unchanged.
        batches: Any iterable, such as a DataLoader. It is read once, now, and copied.
        loss: Called as `loss(model, batch)`, and returns one number. The default is
            `model(**batch).loss`, as in Hugging Face.
        weight: Called as `weight(batch)`, and returns a number, such as the batch's tokens. By
            default all batches weigh the same.
        parameters: The parameters to measure: a block's name, a glob on names, tensors, which may
            lie outside the model, or a list of these. The default is all that require a gradient.
        group: A torch.distributed group. The mean is then over the batches of all its ranks, and
            every rank must make each measurement.

    >>> import beoskit as bk, torch
    >>> line = nn.Linear(1, 1)
    >>> batches = [torch.tensor([[1.0]]), torch.tensor([[3.0]])]
    >>> objective = bk.Objective(
    ...     line, batches, loss=lambda model, x: model(x).square().mean(), parameters="weight"
    ... )
    >>> f"{bk.sharpness(objective):.3f}"
    '10.000'
    """

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        *,
        loss: Callable[[Any, Any], Tensor] | None = None,
        weight: Callable[[Any], Any] | None = None,
        parameters: ParameterChoice | None = None,
        group: "ProcessGroup | None" = None,
    ) -> None:
        self.model = require_module(model)
        for name, function in {"loss": loss, "weight": weight}.items():
            if not (function is None or callable(function)):
                raise InputError(f"{name} must be a function, not {function!r}: see Objective.")
        self._loss, self._ranks = loss or _own_loss, Ranks(group, model)
        self._choice = None if parameters is None else _as_list(parameters)
        self._variables()
        self._batches: Sequence[Any] = read_batches(batches)
        if not self._batches and group is None:
            raise InputError("batches is empty. Give at least one.")
        self._weights = [_weigh(weight, batch) for batch in self._batches]
        self._passed_checks: set[Hashable] = set()
        self._has_users_loss = True

    def __repr__(self) -> str:
        count = sum(part.numel() for part in self._variables().values())
        name = type(self.model).__name__
        return f"Objective({name}, {len(self._batches):,} batches, {count:,} parameters)"

    # What follows is asked by `AutogradProblem`, and answered otherwise by `LabelledObjective`.

    def _variables(self, trained: Sequence[Tensor] = ()) -> dict[str, Tensor]:
        """Return the parameters by name: the chosen ones, or else those that are trained."""
        own = {name: part for name, part in self.model.named_parameters() if part.requires_grad}
        if self._choice is not None:
            given = [part for each in self._choice for part in _matches(self.model, each)]
        elif own and not set(own.values()) & set(trained):  # as with master copies of them
            return dict(own)
        else:
            given = [part for part in trained if part.requires_grad]
        if not given:
            raise InputError("The model has no trainable parameters. Unfreeze at least one.")
        names: dict[Tensor, str] = {part: name for name, part in own.items()}
        if self._choice is None or any(isinstance(each, str) for each in self._choice):
            places = {part: place for place, part in enumerate(names)}
            given.sort(key=lambda part: places.get(part, math.inf))
        unique = dict.fromkeys(given)
        return {names.get(part, f"parameters[{i}]"): part for i, part in enumerate(unique)}

    def _roots(self) -> list[object]:
        """Return the user's objects that a pass may change."""
        return [self.model, self._loss]

    def _evaluate(self, batch: Any) -> ForwardPass:
        calls = []

        def note(_: nn.Module, __: Any, result: Any) -> None:
            outputs = outputs_or_logits(result)
            calls.append((outputs, outputs is not None and outputs.grad_fn))

        with self.model.register_forward_hook(note):
            value = as_scalar("loss", self._loss(self.model, batch))
        outputs, node = calls[0] if len(calls) == 1 else (None, None)
        is_intact = outputs is not None and outputs.grad_fn is node and outputs.ndim > 0
        return ForwardPass(value, outputs if is_intact else None)

    def _first_pass(self, attempt: Callable[[], float]) -> float:
        """Run the model for the first time, by calling `attempt`."""
        return attempt()

    def _counted_batches(self) -> Sequence[Any]:
        """Return the batches that have a part in the loss."""
        return list(compress(self._batches, self._weights))

    def _terms(self, run: Run, once: Once) -> list[Term]:
        """Return this rank's batches with their shares of the loss. It may run the model."""
        return self._weighted(range(len(self._batches)))

    def _minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator[list[Term]]:
        """Yield up to `count` of the batches. In a group, each joins one of every rank's."""
        most = int(max(self._ranks.gather(len(self._batches))))
        for index in rng.permutation(most)[:count].tolist():
            yield self._weighted([index][: index < len(self._batches)], may_be_empty=True)

    def _small_batch(self, by_size: list[Any], run: Run) -> Any:
        """Choose the batch for checking derivatives, from batches sorted by size."""
        return by_size[0]

    def _needs_float64(self) -> bool:
        """Say whether float32 is known to lose the loss's digits."""
        return False

    def _weighted(self, chosen: Sequence[int], *, may_be_empty: bool = False) -> list[Term]:
        total = sum(self._ranks.gather(sum(self._weights[index] for index in chosen)))
        if total == 0 and not may_be_empty:
            raise InputError("No batch has a weight above zero, so there is no mean.")
        pairs = ((self._batches[index], self._weights[index]) for index in chosen)
        return [Term(batch, weight / total) for batch, weight in pairs if weight > 0]


def _own_loss(model: nn.Module, batch: Any) -> Any:
    remedy = (
        "Give Objective a loss=, such as lambda model, batch: criterion(model(batch[0]), batch[1])."
    )
    if not isinstance(batch, Mapping):
        raise InputError(f"The default loss needs dicts, not a {type(batch).__name__}. {remedy}")
    device = next(model.parameters()).device
    result = model(**{k: v.to(device) if isinstance(v, Tensor) else v for k, v in batch.items()})
    value = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
    if value is None:
        raise InputError(f"The model returned no loss. Put its labels in each batch, or: {remedy}")
    return value


def _weigh(weight: Callable[[Any], Any] | None, batch: Any) -> float:
    with explain_errors("weight failed on a batch"):
        return 1 if weight is None else positive_number("A weight", 1 * weight(batch), or_zero=True)


def _as_list(choice: ParameterChoice) -> list[str | Tensor]:
    is_one = isinstance(choice, str | Tensor) or not isinstance(choice, Iterable)
    items: list[Any] = [choice] if is_one else list(choice)
    for item in items:
        if not isinstance(item, str | Tensor):
            raise InputError(f"parameters must be names or tensors, not a {type(item).__name__}.")
    return items


def _matches(model: nn.Module, choice: str | Tensor) -> list[Tensor]:
    """Return the trainable parameters that one item of `parameters` stands for."""
    if isinstance(choice, Tensor):
        if not choice.is_leaf:
            raise InputError("parameters has a tensor that is computed from others. Give those.")
        return [choice] if choice.requires_grad else []
    named = dict(model.named_parameters(remove_duplicate=False))
    found = [
        part
        for name, part in named.items()
        for form in (name, private_api.uncompiled_name(name).removeprefix("module."))
        if fnmatchcase(form, choice) or fnmatchcase(form, f"{choice}.*")
    ]
    if not any(part.requires_grad for part in found):
        fault = "only frozen parameters" if found else "no parameter"
        trainable = quote_list([name for name, part in named.items() if part.requires_grad])
        raise InputError(f"{choice!r} matches {fault}. The trainable ones are {trainable}.")
    return [part for part in found if part.requires_grad]
