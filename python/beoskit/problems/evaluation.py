"""Runs the private copy of a model, its loss and its penalty on a user's batches."""

import inspect
import itertools
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from beoskit._base.devices import moved
from beoskit._base.errors import BeoskitWarning, InputError, ModelError
from beoskit.problems.batches import Batch
from beoskit.problems.containers import map_arrays
from beoskit.problems.graphs import Map, Parts, leaves
from beoskit.problems.losses import (
    Loss,
    Penalty,
    as_scalar,
    built_in_loss,
    is_alike,
    is_built_in,
    require_classes,
)
from beoskit.problems.model_copy import ModelCopy

_CONVERSIONS = ("to", "type_as", "view_as", "reshape_as")


@dataclass(frozen=True)
class Recipe:
    """The user's own objects. `trainable` holds the ids of parameters."""

    model: nn.Module
    trainable: Collection[int]
    loss: Loss
    penalty: Penalty | None
    aliases: Mapping[int, Tensor] = field(default_factory=dict)
    """If the model is itself a copy: its parameters, by the ids of those that closures may hold."""


class Handover(NamedTuple):
    """How data reaches the user's functions. With nothing set, it is just as it was given."""

    unpacks: bool = False
    """A dict or tuple of inputs becomes the model's arguments."""
    casts_integers: bool = False
    """Integer inputs get the model's dtype."""
    casts_floats: bool = False
    """So do floating inputs and labels."""
    reshapes_labels: bool = False
    """Floating labels get the outputs' shape, if only axes of length one differ."""


class Term(NamedTuple):
    """One part of the objective, loss(outputs(θ)), with its factor."""

    share: float
    outputs: Map
    loss: Map


class Evaluation:
    """A copy of a recipe in one dtype, or with None in the model's own."""

    def __init__(
        self, recipe: Recipe, dtype: torch.dtype | None, kind: type[ModelCopy] = ModelCopy
    ) -> None:
        others = [recipe.loss, recipe.penalty]
        self.copy = kind(recipe.model, others, recipe.trainable, dtype, recipe.aliases)
        self._loss, self._penalty = self.copy.others
        self._is_built_in = is_built_in(self._loss)
        self.dtype, self.handover = self.copy.theta[0].dtype, Handover()
        self.loss_reads_parameters = False

    def term(self, batch: Batch, share: float = 1) -> Term:
        """Return a batch's part."""
        x, y = batch
        return Term(
            share, lambda theta: (self.outputs(theta, x),), lambda found: (self.loss(found[0], y),)
        )

    def penalty_terms(self) -> list[Term]:
        """Return the penalty's part, if there is one. Its outputs are the parameters themselves."""

        def penalty(theta: Parts) -> Parts:
            self.copy.place(theta)
            with self.copy.stand_ins:
                return (as_scalar("penalty", self._penalty(self.copy.model)),)

        return [] if self._penalty is None else [Term(1, lambda theta: theta, penalty)]

    def outputs(self, theta: Parts, x: Any) -> Tensor:
        """Run the model with these trainable parameters. Call it within `copy.differentiable`."""
        x = self._handed_over(x, self.handover.casts_integers)
        self.copy.place(theta)
        with self.copy.stand_ins:
            if not self.handover.unpacks:
                outputs = self.copy.model(x)
            else:
                outputs = self.copy.model(**x) if isinstance(x, Mapping) else self.copy.model(*x)
        if not isinstance(outputs, Tensor):
            raise InputError(
                f"The model must return a tensor, not {type(outputs).__name__}. Wrap it."
            )
        return outputs

    def loss(self, outputs: Tensor, y: Any) -> Tensor:
        """Return a batch's loss, with the parameters that `outputs` last placed."""
        if self._is_built_in:
            return built_in_loss(self._loss, outputs, y)
        require_classes(self._loss, outputs)
        y = self._handed_over(y, False)
        if self.handover.reshapes_labels and _differs_in_shape_alone(y, outputs):
            y = y.view_as(outputs)
        stand_ins = self.copy.stand_ins
        stand_ins.has_met_parameters = False
        with stand_ins:
            value = self._loss(outputs, y)
        self.loss_reads_parameters |= stand_ins.has_met_parameters
        return as_scalar("loss", value)

    def find_handover(self, batch: Batch) -> None:
        """Settle on the first way that gives a gradient, and change the data only if none does."""
        errors = []
        for handover in self._handovers(batch[0]):
            self.handover = handover
            try:
                self._try(batch)
            except (InputError, MemoryError, torch.cuda.OutOfMemoryError):
                raise
            except Exception as error:  # the next way may suit the user's code
                errors.append((handover.casts_floats, error))
            else:
                return
        with explaining("The model or the loss failed on the first batch"):
            # A mismatch of floating dtypes would have been mended, so it is not the cause.
            raise next(error for casts_floats, error in errors if casts_floats)

    def _handovers(self, x: Any) -> Iterator[Handover]:
        unpackings = [False] if isinstance(x, Tensor) else [False, True]
        try:
            inspect.signature(self.copy.model.forward).bind(x)
        except TypeError:
            unpackings.reverse()
        choices = itertools.product(unpackings, *[[False, True]] * 3)
        return itertools.starmap(Handover, choices)

    def _try(self, batch: Batch) -> None:
        outputs, y = self.outputs(self.copy.theta, batch[0]), batch[1]
        may_broadcast = not (self._is_built_in or self.handover.reshapes_labels)
        if may_broadcast and _differs_in_shape_alone(y, outputs) and self._broadcasts(outputs, y):
            self.handover = self.handover._replace(reshapes_labels=True)
            warnings.warn(
                f"The loss would broadcast y, of shape {tuple(y.shape)}, against outputs of shape "
                f"{tuple(outputs.shape)}, so y was reshaped. Check that your own loop does so too.",
                BeoskitWarning,
                stacklevel=2,
            )
        value = self.loss(outputs, y)
        if value.requires_grad:
            torch.autograd.grad(value, self.copy.theta, allow_unused=True, retain_graph=True)
            self._refuse_originals(value)

    def _broadcasts(self, outputs: Tensor, y: Tensor) -> bool:
        if len(y) == 1:  # which would hide what other batches do
            outputs, y = torch.cat([torch.atleast_1d(outputs)] * 2), torch.cat([y, y])
        watch = _BroadcastWatch(self._handed_over(y, False))
        quietly = warnings.catch_warnings(action="ignore")
        with self.copy.stand_ins, watch, quietly, suppress(RuntimeError):
            self._loss(outputs, watch.labels)
        return watch.has_seen

    def _refuse_originals(self, value: Tensor) -> None:
        if any(map(self.copy.is_original, leaves([value]))):
            raise InputError(
                "The model or the loss hands a parameter to a custom Function through a closure, "
                "which beoskit's copy cannot follow. Take it from `self`, or use penalty=."
            )

    def _handed_over(self, tree: Any, casts_integers: bool) -> Any:
        def hand_over(part: Tensor) -> Tensor:
            casts = self.handover.casts_floats if part.is_floating_point() else casts_integers
            # The user's code may write to it.
            return moved(part, self.dtype if casts else part.dtype, self.copy.device).clone()

        return map_arrays(hand_over, tree)


@contextmanager
def explaining(context: str, remedy: str = "") -> Iterator[None]:
    """Turn torch's errors in a user's code into an `InputError` that says where they arose."""
    try:
        yield
    except (InputError, torch.cuda.OutOfMemoryError):
        raise
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ModelError(f"{context}: {cause}. {remedy}".strip()) from error


def _differs_in_shape_alone(y: Any, outputs: Tensor) -> bool:
    is_numbers = isinstance(y, Tensor) and y.is_floating_point()
    return is_numbers and y.shape != outputs.shape and is_alike(y, outputs)


class _BroadcastWatch(TorchFunctionMode):
    """Sees whether the labels meet outputs of another shape: (n,) and (n, 1) give (n, n)."""

    def __init__(self, labels: Tensor) -> None:
        super().__init__()
        self.labels, self.has_seen = labels, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(each is self.labels for each in args):
            others = [each for each in args if isinstance(each, Tensor) and each.requires_grad]
            is_reshaping = getattr(func, "__name__", "") in _CONVERSIONS
            shape = self.labels.shape
            # (1, n) against (n,) gives n numbers, as it should.
            others = [each for each in others if each.shape[-len(shape) :] != shape]
            self.has_seen |= not is_reshaping and any(
                _differs_in_shape_alone(self.labels, each) for each in others
            )
        return func(*args, **(kwargs or {}))
