"""Runs forward passes through the user's model, each from the same state."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.arrays import working_dtype
from beoskit._base.checks import require_memory
from beoskit._base.devices import cast_like, float64_device
from beoskit._base.errors import InputError
from beoskit._base.randomness import restoring_generators
from beoskit._base.threads import PROCESS_STATE
from beoskit.borrowing.formulas import CorrectedOperations, plain_torch, twice_differentiable
from beoskit.borrowing.loading import copy_batch
from beoskit.borrowing.state import ModelState, borrowed, is_narrower
from beoskit.problems.graphs import Parts
from beoskit.problems.objective import ForwardPass
from beoskit.problems.survey import PassSurvey


class ModelRunner:
    """Runs the model as it is now, without dropout and in at least float32.

    It uses the parameters' own memory, unless `copies` is set.
    """

    def __init__(self, survey: PassSurvey, *, copies: bool) -> None:
        self.survey, self.device = survey, survey.device
        self.model, self.ranks = survey.objective.model, survey.objective._ranks
        self.variables = tuple(survey.variables.values())
        self.size = sum(part.numel() for part in self.variables)
        self.dtype = self.precision = working_dtype(*self.variables)
        """The dtype of results, and that of the passes, which may be wider."""
        self.twins: dict[Tensor, Tensor] = {}
        self._least_dtype: torch.dtype | None = None
        self._placed: ModelState | None = None
        self._is_borrowed = False
        self._dropouts = [layer for layer in survey.random_layers if layer.training]
        with borrowed(*survey.roots) as users, torch.inference_mode(False):
            survey.prepare(users)
            self.state = ModelState.of(*survey.roots)
            _refuse_shared_memory(survey.variables, self.state)
            if any(is_narrower(t.dtype, torch.float32) for t in self.model.parameters()):
                self._widen(torch.float32)
            self.state = self.state.copied(parameters=copies)
        self._is_recurrent = any(isinstance(each, nn.RNNBase) for each in users.owners)

    @property
    def values(self) -> Parts:
        """The values of the measured parameters. Never write to them."""
        return tuple(self.state.values[part] for part in self.variables)

    def can_widen(self) -> bool:
        """Say whether the passes are in float32, on a device that has float64."""
        return self.precision != torch.float64 and float64_device(self.device) == self.device

    def in_float64(self) -> "ModelRunner":
        """Return a runner of the same model in float64."""
        wide = copy.copy(self)
        wide.precision, wide._placed, wide._is_borrowed = torch.float64, None, False
        with torch.inference_mode(False):
            wide._widen(torch.float64)
        return wide

    def parts_of(self, vectors: Tensor) -> Parts:
        """Return a vector, or the rows of a matrix, with the variables' shapes and dtypes."""
        return tuple(map(cast_like, self._views(vectors), self.variables))

    def add_to(self, vectors: Tensor, parts: Parts) -> None:
        """Add a tensor for each variable to a vector, or to the rows of a matrix."""
        for total, part in zip(self._views(vectors), parts, strict=True):
            total.add_(cast_like(part.detach(), total))

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Prepare the model for passes, and restore it afterwards. It may be nested."""
        with PROCESS_STATE:
            if self._is_borrowed:
                yield
                return
            with (
                restoring_generators(self.device),
                borrowed(*self.survey.roots, *self.state.values),
                plain_torch(self.device),
                twice_differentiable(self.device, is_recurrent=self._is_recurrent),
            ):
                try:
                    self._is_borrowed = True
                    yield
                finally:
                    self._is_borrowed, self._placed = False, None

    def run(
        self, batch: Any, values: Parts | None = None, *, order: int = 2, dropout: bool = False
    ) -> ForwardPass:
        """Run the model on a batch, at these parameter values, with derivatives up to `order`."""
        state = self.state
        if values is not None:
            moved = dict(zip(self.variables, values, strict=True))
            state = replace(state, values=state.values | moved)
        self.place(state.copied(parameters=self.survey.writes_parameters))
        for layer in self._dropouts if dropout else ():
            layer.training = True
        batch = copy_batch(batch, self._least_dtype or torch.float32)
        with self.formulas(order):
            return self.survey.objective._evaluate(batch)

    def formulas(self, order: int) -> CorrectedOperations:
        """Return the mode in which the user's code runs."""
        return CorrectedOperations(order, self.device.type, self._least_dtype, self.twins)

    def present_state(self) -> ModelState:
        """Return the state that the last pass has left, which its graph needs."""
        self._placed = replace(ModelState.of(*self.survey.roots, *self.state.values), generators=[])
        return self._placed

    def place(self, state: ModelState) -> None:
        """Restore the model to a state, unless it is in that state already."""
        if state is not self._placed:
            self._placed = None
            state.restore()
            self._placed = state

    def _views(self, vectors: Tensor) -> Iterator[Tensor]:
        parts = vectors.split([part.numel() for part in self.variables], -1)
        return map(Tensor.view, parts, (vectors.shape[:-1] + part.shape for part in self.variables))

    def _widen(self, dtype: torch.dtype) -> None:
        narrow = [each for each in self.state.values.values() if is_narrower(each.dtype, dtype)]
        needed = sum(each.numel() for each in narrow) * dtype.itemsize
        remedy = "Measure a smaller model, or use a device with more memory."
        require_memory(needed, f"A copy of the model in {dtype}", remedy, self.device)
        self.state, twins = self.state.widened(dtype)
        self.twins = {old: twins.get(new, new) for old, new in self.twins.items()} | twins
        self.variables = tuple(twins.get(part, part) for part in self.variables)
        self._least_dtype = dtype


def _refuse_shared_memory(variables: dict[str, Tensor], state: ModelState) -> None:
    """Raise InputError if two parameters share memory: autograd takes them as independent."""
    names = {part: name for name, part in variables.items()}
    if strange := [name for part, name in names.items() if part not in state.values]:
        raise InputError(f"{strange[0]} is not a plain dense tensor. Freeze it, or convert it.")
    spans = []
    for part in state.values:
        length = 1 + sum(
            (size - 1) * step for size, step in zip(part.shape, part.stride(), strict=True)
        )
        if (part in names or isinstance(part, nn.Parameter)) and length == part.numel():
            spans.append((part.data_ptr(), part.data_ptr() + part.nbytes, part))
    spans.sort(key=lambda span: span[0])
    for (_, end, first), (start, _, second) in itertools.pairwise(spans):
        if start < end and (name := names.get(first) or names.get(second)):
            raise InputError(
                f"{name} shares its memory with another parameter, so autograd's Hessian is not "
                "that of training. Keep one Parameter, and use it twice: take w.t() in forward."
            )
