"""A private copy of a model that is trained, and so keeps what each pass does to it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from beoskit._base.devices import without_autocast
from beoskit._base.errors import InputError
from beoskit._base.randomness import global_generators_kept
from beoskit.network import on_kernels
from beoskit.problems.batches import Batch
from beoskit.problems.choice import hooks_in_the_way
from beoskit.problems.evaluation import Evaluation, Recipe
from beoskit.problems.graphs import Parts, saved_bytes
from beoskit.problems.model_copy import ModelCopy
from beoskit.problems.problem import NOTHING_TO_TRAIN


class _LiveCopy(ModelCopy):
    def place(self, theta: Parts) -> None:
        """Leave it as it is: its own parameters are the only ones that it is run with."""


class LiveModel:
    """The model, its loss and its penalty, in their own dtypes. They are first tried on `batch`."""

    def __init__(self, recipe: Recipe, batch: Batch) -> None:
        if not recipe.trainable:
            raise InputError(NOTHING_TO_TRAIN)
        trial = Evaluation(recipe, None)
        self.device = trial.copy.device
        with global_generators_kept(self.device) as has_drawn, trial.copy.differentiable():
            trial.find_handover(batch)
            self.is_random = has_drawn()
            self.bytes_in_pass = saved_bytes(trial.term(batch).outputs, trial.copy.theta)
            """What a forward pass on that batch keeps for the backward one."""
        self._evaluation = Evaluation(recipe, None, _LiveCopy)
        self._evaluation.handover = trial.handover
        copy = self._evaluation.copy
        self.model, self.parameters = copy.model, list(copy.theta)
        self._two_layer = None if hooks_in_the_way(self.model) else on_kernels(self.model)
        pairs = zip(recipe.model.parameters(), self.model.parameters(), strict=True)
        self.aliases: dict[int, Tensor] = {id(original): own for original, own in pairs}

    def outputs(self, x: object) -> Tensor:
        """Run the model. A two-layer one has no code of the user's, and so needs no stand-ins."""
        return self._two_layer(x) if self._two_layer else self._evaluation.outputs((), x)

    def loss(self, outputs: Tensor, y: object) -> Tensor:
        """Return the loss of these outputs."""
        return self._evaluation.loss(outputs, y)

    def penalties(self) -> list[Tensor]:
        """Return the penalty, if there is one."""
        return [term.loss(())[0] for term in self._evaluation.penalty_terms()]

    def tensors(self) -> dict[str, Tensor]:
        """Return the parameters and buffers themselves, by name."""
        return dict(self.model.named_parameters()) | dict(self.model.named_buffers())

    def load(self, values: dict[str, Tensor]) -> None:
        """Set some of the `tensors`."""
        own = self.tensors()
        for name, value in values.items():
            if own[name].shape == value.shape:
                own[name].detach().copy_(value)
            else:  # a buffer that the model resizes, such as a cache
                own[name].data = value.to(own[name].device)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run it as a plain loop would, whatever mode the caller is in."""
        with torch.inference_mode(False), torch.enable_grad(), without_autocast(self.device):
            yield

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Put back the buffers, each layer's attributes and mode, and the random generators."""
        buffers = {name: part.clone() for name, part in self.model.named_buffers()}
        with self.attributes_kept(), global_generators_kept(self.device):
            yield
        self.load(buffers)

    @contextmanager
    def attributes_kept(self) -> Iterator[None]:
        """Put back each layer's attributes, among which is its mode."""
        before = [(vars(layer), dict(vars(layer))) for layer in self.model.modules()]
        try:
            yield
        finally:
            for attributes, first in before:
                attributes.clear()
                attributes.update(first)
