"""Calls a model on inputs, and a loss on outputs and labels, in the form that each takes."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode

from beoskit._base.devices import move_to
from beoskit._base.errors import BeoskitWarning, InputError, ModelError
from beoskit.labelled import losses
from beoskit.labelled.batches import map_arrays
from beoskit.labelled.losses import Loss


class LabelledCalls:
    """A model and a loss. The first calls settle how later batches are handed to them."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self.model, self.loss, self._is_built_in = model, loss, losses.is_built_in(loss)
        self._converts: tuple[str, ...] = ()
        """The kinds of input that get the model's dtype."""
        self._reshapes_labels: bool | None = None
        self._unpacks: bool | None = None

    def settle_dtypes(self, attempt: Callable[[], float]) -> float:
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
