"""Any model, loss and optimizer, one step at a time as in a plain loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.devices import HOST
from beoskit._base.errors import explain_errors
from beoskit._base.randomness import (
    generator_states,
    restoring_generators,
    seeded_states,
    set_generator_states,
)
from beoskit._base.threads import PROCESS_STATE
from beoskit.labelled.batches import Batch, LabelledData, arrays_in, count_rows, first_rows
from beoskit.labelled.losses import Loss, Penalty, check_labels
from beoskit.problems.labelled_objective import LabelledObjective
from beoskit.problems.shares import uses_batch_statistics
from beoskit.storage.trees import flatten_tree, unflatten_tree
from beoskit.training.attributes import attributes_of, describe_layers, set_attributes
from beoskit.training.driver import OptimizerDriver, OptimizerMaker
from beoskit.training.live import LiveModel
from beoskit.training.minibatches import Minibatches
from beoskit.training.optimizers import KNOWN_OPTIMIZERS, Optimizers
from beoskit.training.recorder import OTHER_UPDATE, Loop, Recorder, minibatch_size
from beoskit.training.scores import Scores
from beoskit.training.settings import TrainSettings
from beoskit.training.step_hooks import StepHooks
from beoskit.training.stepper import RunIdentity, Stepper, TrainingData
from beoskit.training.subject import TorchModelInTraining

# In minibatch training, measurements of all the rows take this many at a time, if the pass keeps
# no more than this many bytes. A training batch is known to fit, and is the least.
_ROWS_MEASURED_AT_ONCE, _BYTES_MEASURED_AT_ONCE = 4096, 1 << 28


@dataclass(frozen=True)
class Functions:
    """The functions that the user gave to `train`."""

    loss: Loss
    penalty: Penalty | None
    optimizer: OptimizerMaker | None


class TorchStepper(Stepper):
    """Trains a `LiveModel`, and gives the run its own states of the global generators."""

    most_steps = 1

    def __init__(
        self, model: nn.Module, arrays: TrainingData, functions: Functions, settings: TrainSettings
    ) -> None:
        self._settings, self._step = settings, 0
        data = LabelledData(arrays.x, arrays.y, None).in_batches(None)
        (self._whole,) = data.batches
        check_labels(functions.loss, [self._whole[1]])
        size = minibatch_size(settings.batch_size, count_rows(self._whole[1]))
        self._batches = Minibatches(self._whole, size, settings.seed)

        objective = LabelledObjective(model, data, functions.loss, functions.penalty)
        self._layers = describe_layers(model, functions.loss)
        first = first_rows(self._whole, size) if size else self._whole
        self._live = live = LiveModel(objective, first)
        at_once = size and _rows_at_once(size, live.bytes_in_pass)
        objective.data = data = data.in_batches(at_once)
        self._generators = seeded_states(live.device, settings.seed)
        with restoring_generators(live.device), live.in_use():
            if size is None:
                live.expect(self._whole[0])
            self._driver = OptimizerDriver(functions.optimizer, live.parameters, settings)
            self._scores = Scores(live, functions.loss, data, arrays, at_once)
            self.shared_rows = self._scores.shared_rows()

            optimizers, statistic = Optimizers(self._driver.optimizer), settings.statistic
            self.subject = TorchModelInTraining(objective, optimizers)
            # With batch statistics, several batches do not add up to any loss of all the rows.
            is_split = len(data.batches) > 1 and any(map(uses_batch_statistics, model.modules()))
            self.has_no_whole_loss = is_split
            statistic = "batch" if statistic == "auto" and is_split else statistic
            self.recorder = Recorder(statistic, Loop(size, settings.clip), **settings.accuracy)
            # A subclass or a wrapper may make other updates than its formula's.
            is_doubted = (
                type(self._driver.optimizer) not in KNOWN_OPTIMIZERS
                and not optimizers.why_no_limit()
            )
            self._hooks = StepHooks(optimizers) if is_doubted and settings.sharpness_every else None
            self.threshold = self.recorder.threshold(self.subject)
        self._driver.apply_warmup(0)

    def compute_gradients(self, rates: np.ndarray) -> np.ndarray:
        """Find the loss and the gradient of the next batch."""
        self._batch = self._batches.at(self._step)
        with explain_errors(f"The update after step {self._step} failed"):
            self._loss, norm = self._evaluate(self._batch)
        return np.array([[self._loss.item(), norm.item()]])

    def apply_updates(self, step: int) -> None:
        """Let the optimizer take its step."""
        if self._hooks:
            self._hooks.expect(replays=True)
        with explain_errors(f"The optimizer failed after step {self._step}"):
            self._driver.step(self._loss, lambda: self._evaluate(self._batch)[0])
        if self._hooks and not ((seen := self._hooks.take()) and seen.follows_formula()):
            self._forget_formula()
        self._step = step
        self._driver.apply_warmup(step)

    def errors(self) -> dict[str, float]:
        """Return mean squared errors, or for another loss that loss."""
        return self._scores.errors()

    def model_copier(self) -> Callable[[], nn.Module]:
        """Return a function that copies the model, with any overflow replaced by finite values."""
        return self._live.model_copier()

    def find_collapse(self) -> str | None:
        """Return a sentence if the network has become a constant."""
        return self._scores.find_collapse()

    def constant_loss(self) -> float:
        """Return the loss of the best constant, if that is known."""
        return self._scores.constant_loss()

    def identity(self) -> RunIdentity:
        """Return the arrays, settings and first values by which a checkpoint knows the run."""
        live = self._live
        with live.unchanged():
            loss, norm = self._evaluate(self._batches.at(0))
            probes = {"the loss": loss.item(), "the gradient's norm": norm.item()}
            probes["the penalty"] = sum(each.item() for each in live.penalties())
        arrays = {
            "the initial network": list(live.tensors().values()),
            "the training data": arrays_in(self._whole),
            **self._scores.arrays(),
        }
        return RunIdentity(self._driver.description(), arrays, probes, self._layers)

    def state(self) -> dict[str, Tensor]:
        """Return the model's tensors, the optimizer's state, and that of all that is random."""
        held = self._driver.held
        return {
            **{f"model.{name}": part for name, part in self._live.tensors().items()},
            **flatten_tree("optimizer", self._driver.optimizer.state_dict()),
            **flatten_tree("attributes", [attributes_of(each, held) for each in self._owners()]),
            **flatten_tree("generators", generator_states(self._live.device)),
            "is_other_update": torch.tensor(self.recorder.loop.fault is not None),
            "batch_order": self._batches.state(self._step),
        }

    def restore(self, step: int, state: dict[str, Tensor]) -> None:
        """Resume from the stored `state` of this step."""
        live, self._step = self._live, step
        live.load({name: state[f"model.{name}"] for name in live.tensors()})
        self._driver.restore(unflatten_tree("optimizer", state, live.device))
        if "attributes" in state:
            stored = unflatten_tree("attributes", state, live.device)
            for owner, values in zip(self._owners(), stored, strict=True):
                set_attributes(owner, values, self._driver.held)
        if state.get("is_other_update"):
            self._forget_formula()
        self._batches.restore(step, state["batch_order"])
        generators = unflatten_tree("generators", state, live.device)
        # A run that has moved to or from a card draws other numbers there.
        if len(generators["torch"]) == len(self._generators["torch"]):
            set_generator_states(live.device, generators)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Put the run's weights and generators in place of the user's. Other threads wait."""
        with PROCESS_STATE, self._generators_swapped(self._live.device), self._live.in_use():
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Give the user's model and generators back for a while.

        To set a card's generator makes cuDNN draw a new seed for the dropout of recurrent layers,
        so a model that has some leaves the run's in place there.
        """
        layers = self._live.model.modules()
        is_reseeded = any(isinstance(each, nn.RNNBase) and each.dropout > 0 for each in layers)
        device = HOST if is_reseeded else self._live.device
        with self._live.given_back(), self._generators_swapped(device):
            PROCESS_STATE.release()
            try:
                yield
            finally:
                PROCESS_STATE.acquire()

    @contextmanager
    def _generators_swapped(self, device: torch.device) -> Iterator[None]:
        """Exchange the generators of the host and of this device for those that are set aside."""

        def swap() -> None:
            aside, present = self._generators, generator_states(device)
            count = len(present["torch"])
            set_generator_states(device, aside | {"torch": aside["torch"][:count]})
            self._generators = present | {"torch": present["torch"] + aside["torch"][count:]}

        swap()
        try:
            yield
        finally:
            swap()

    def _forget_formula(self) -> None:
        self.recorder.loop.fault, self._hooks = OTHER_UPDATE, None
        self.threshold = self.recorder.threshold(self.subject)

    def _owners(self) -> list[object]:
        """Return what may keep a part of the run's state in plain attributes."""
        return [self._driver.optimizer, *self._live.model.modules()]

    def _evaluate(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Leave the clipped gradients in the parameters. Return the loss, and their norm before."""
        live, held = self._live, self._driver.held
        for part in live.parameters:
            part.grad = None
        with torch.enable_grad():  # an optimizer may call this without
            loss = live.loss(live.outputs(batch[0]), batch[1])
            loss = sum(live.penalties(), loss)
        loss.backward()
        if self._settings.clip < math.inf:
            return loss.detach(), nn.utils.clip_grad_norm_(held, self._settings.clip)
        return loss.detach(), _norm([part.grad for part in held if part.grad is not None])


def _rows_at_once(size: int, bytes_in_pass: int) -> int:
    fitting = size * _BYTES_MEASURED_AT_ONCE // max(bytes_in_pass, 1)
    return max(size, min(fitting, _ROWS_MEASURED_AT_ONCE))


def _norm(gradients: list[Tensor]) -> Tensor:
    dense = [each.coalesce().values() if each.is_sparse else each for each in gradients]
    norms = [torch.linalg.vector_norm(each) for each in dense] or [torch.zeros((), device=HOST)]
    total: Tensor = torch.stack(norms).norm()
    return total
