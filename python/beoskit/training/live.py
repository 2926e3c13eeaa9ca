"""Trains the user's own model object, on tensors that belong to the run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.randomness import restoring_generators
from beoskit.borrowing.formulas import plain_torch
from beoskit.borrowing.loading import copy_batch
from beoskit.borrowing.state import ModelState, borrowed
from beoskit.labelled.batches import Batch, map_arrays
from beoskit.labelled.losses import as_scalar
from beoskit.problems.labelled_objective import LabelledObjective
from beoskit.problems.survey import PassSurvey
from beoskit.training.copies import copy_model
from beoskit.two_layer.description import TwoLayer, describe_two_layer
from beoskit.two_layer.forward import KernelForward


class LiveModel:
    """The model during a run. Its other methods must be called within `in_use`."""

    def __init__(self, objective: LabelledObjective, batch: Batch) -> None:
        self._objective, self.model = objective, objective.model
        variables = objective._variables()
        network = describe_two_layer(self.model)
        self._two_layer = None
        if isinstance(network, TwoLayer) and KernelForward.serves(network):
            self._two_layer = KernelForward(network)
        self._survey = survey = PassSurvey(objective, variables, self._two_layer)
        survey.watch(batch)
        self.parameters, self.device = list(variables.values()), survey.device
        self.bytes_in_pass = survey.saved_bytes
        with borrowed(*survey.roots) as users, torch.inference_mode(False):
            self._state = users.copied()
        self._loan = ExitStack()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put the run's state into the model for a while, and run it as a plain loop would."""
        with self._loan:
            self._loan.enter_context(self._turn())
            yield

    @contextmanager
    def given_back(self) -> Iterator[None]:
        """Restore the user's own state for a while, as for a callback."""
        self._loan.close()
        try:
            yield
        finally:
            self._loan.enter_context(self._turn())

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Undo afterwards whatever forward passes do to the model and the random generators."""
        with restoring_generators(self.device), borrowed(*self._survey.roots) as state:
            state.copied(parameters=self._survey.writes_parameters).restore()
            yield

    def expect(self, x: Any) -> None:
        """Pack inputs that every step will have, if the kernels serve the model."""
        if self._two_layer and isinstance(x, Tensor):
            self._two_layer.expect(x)

    def outputs(self, x: Any) -> Tensor:
        """Run the model."""
        if self._two_layer and isinstance(x, Tensor):
            return self._two_layer(x)
        return self._objective.calls.outputs(copy_batch(x) if self._survey.writes_batch else x)

    def loss(self, outputs: Tensor, y: Any) -> Tensor:
        """Return the loss of these outputs."""
        y = map_arrays(Tensor.clone, y) if self._survey.writes_batch else y
        return self._objective.calls.score(outputs, y)

    def penalties(self) -> list[Tensor]:
        """Return the penalty, if there is one."""
        penalty = self._objective.penalty
        return [] if penalty is None else [as_scalar("penalty", penalty(self.model))]

    def tensors(self) -> dict[str, Tensor]:
        """Return the parameters and buffers themselves, by name."""
        return dict(self.model.named_parameters()) | dict(self.model.named_buffers())

    def load(self, values: dict[str, Tensor]) -> None:
        """Copy stored values into the parameters and buffers of those names."""
        own = self.tensors()
        for name, value in values.items():
            if own[name].shape == value.shape:
                own[name].detach().copy_(value)
            else:  # a buffer that the model resizes, such as a cache
                own[name].data = value.to(own[name].device)

    def model_copier(self) -> Callable[[], nn.Module]:
        """Return a function that copies the model, with any overflow replaced by finite values."""
        return partial(_network, self.model, ModelState.of(self.model).copied())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with borrowed(*self._survey.roots) as users, plain_torch(self.device):
            self._state.restore()
            self._survey.prepare(users, as_trained=True)
            try:
                yield
            finally:
                self._state = ModelState.of(*self._survey.roots)


def _network(model: nn.Module, state: ModelState) -> nn.Module:
    with borrowed(model, *state.values), torch.inference_mode(False):
        state.restore()
        network = copy_model(model)
    for part in network.parameters():
        part.detach().nan_to_num_()
    return network
