"""A run's errors on held-out data and clean labels, measured in evaluation mode."""

from typing import Any

import torch
from torch import Tensor

from beoskit._base.errors import InputError, explain_errors
from beoskit.borrowing.loading import copy_batch
from beoskit.labelled.batches import Batch, LabelledData, arrays_in, join
from beoskit.labelled.losses import Loss, built_in_loss, check_labels, squared_error_name
from beoskit.training.health import count_shared_rows, find_collapse, output_spread
from beoskit.training.live import LiveModel
from beoskit.training.stepper import TrainingData

_FAILED = "The model failed in evaluation mode"


class Scores:
    """Runs the model on `at_once` rows at a time, and scores all the outputs together."""

    def __init__(
        self,
        live: LiveModel,
        loss: Loss,
        data: LabelledData,
        arrays: TrainingData,
        at_once: int | None,
    ) -> None:
        self._live, self._loss, self._training = live, loss, data.batches
        self._sets: dict[str, list[Batch]] = {}
        if arrays.heldout is not None:
            self._add("heldout", "heldout", *arrays.heldout, at_once)
        if arrays.clean_labels is not None:
            self._add("clean", "clean_labels", join(data.batches)[0], arrays.clean_labels, at_once)
        with explain_errors(_FAILED), self._live.unchanged():
            self._first_spread = output_spread(self._outputs(self._training[:1]))

    def errors(self) -> dict[str, float]:
        """Return the mean squared errors if the loss is one, and else the loss."""
        found = {}
        for name, batches in self._sets.items():
            with explain_errors(f"The {name} data does not suit the model"), self._live.unchanged():
                outputs, y = self._outputs(batches), _labels(batches)
                if squared_error_name(self._loss):
                    found[f"{name}_mse"] = built_in_loss("mse", outputs, y).item()
                else:
                    found[f"{name}_loss"] = self._live.loss(outputs, y).item()
        return found

    def find_collapse(self) -> str | None:
        """Return a sentence if training has made the model a constant."""
        first = self._training[:1]
        with explain_errors(_FAILED), self._live.unchanged():
            outputs = self._outputs(first)
            return find_collapse(self._first_spread, outputs, _labels(first), self._live.loss)

    def constant_loss(self) -> float:
        """Return the squared error of the mean label, or 0 for another loss."""
        if not squared_error_name(self._loss):
            return 0.0
        y = _labels(self._training).cpu().double()
        return built_in_loss(self._loss, y.mean(0).expand_as(y), y).item()

    def shared_rows(self) -> tuple[int, int]:
        """Count the held-out inputs that are training inputs, and all of them."""
        if "heldout" not in self._sets:
            return 0, 0
        heldout, x = join(self._sets["heldout"])[0], join(self._training)[0]
        if not (isinstance(x, Tensor) and isinstance(heldout, Tensor)):
            return 0, 0
        return count_shared_rows(heldout, x), len(heldout)

    def arrays(self) -> dict[str, list[Tensor]]:
        """Return the data that is scored, for a checkpoint's `RunIdentity`."""
        heldout, clean = (self._sets.get(name) for name in ("heldout", "clean"))
        return {
            "the held-out data": arrays_in(join(heldout)) if heldout else [],
            "clean_labels": arrays_in(_labels(clean)) if clean else [],
        }

    def _add(self, name: str, argument: str, x: Any, y: Any, at_once: int | None) -> None:
        try:
            self._sets[name] = LabelledData(x, y, at_once).batches
            check_labels(self._loss, [y for _, y in self._sets[name]])
        except InputError as error:
            raise type(error)(f"In {argument}: {error}") from None

    def _outputs(self, batches: list[Batch]) -> Tensor:
        """Return the outputs in evaluation mode. Call it within the model's `unchanged`."""
        self._live.model.eval()
        found = (self._live.outputs(copy_batch(x)).detach() for x, _ in batches)
        return torch.cat(list(map(torch.atleast_1d, found)))


def _labels(batches: list[Batch]) -> Any:
    return join([((), y) for _, y in batches])[1]
