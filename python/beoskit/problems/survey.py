"""Watches one plain pass, to learn what a user's code runs, draws from and writes to."""

import operator
import pickle
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.modules import module as every_module
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from beoskit._base.arrays import convert
from beoskit._base.errors import InputError, ModelError, explain_errors
from beoskit._base.randomness import generator_states, restoring_generators
from beoskit._base.trees import leaves_of
from beoskit.borrowing.formulas import is_in_place, plain_torch
from beoskit.borrowing.loading import copy_batch
from beoskit.borrowing.state import ModelState, borrowed
from beoskit.problems import graphs
from beoskit.problems.objective import Objective
from beoskit.two_layer.forward import KernelForward

_SHARDING = {"FullyShardedDataParallel", "FSDPModule", "DTensor", "DeepSpeedEngine"}


class PassSurvey:
    """What the user's code does in one forward pass. The model is restored afterwards."""

    def __init__(
        self, objective: Objective, variables: dict[str, Tensor], forward: KernelForward | None
    ) -> None:
        self.objective, self.variables, self._forward = objective, variables, forward
        self.device = next(iter(variables.values())).device
        self.roots: list[object] = [*objective._roots(), *variables.values()]
        """All that a pass may change: also the modules and the trained tensors that it reaches."""
        self.random_layers: set[nn.Module] = set()
        """The layers that draw random numbers in training mode, as dropout does."""
        self.writes_parameters = self.writes_batch = self.has_penalty = False
        self.saved_bytes = 0
        """What the pass keeps for the backward one."""
        self._counts_bytes = True
        _refuse_unfit(objective.model, variables, has_group=objective._ranks.group is not None)

    def watch(self, batch: Any) -> float:
        """Repeat a pass until it shows no new random layer or write, and return its loss."""
        return self.objective._first_pass(lambda: self._watch(batch))

    def prepare(self, state: ModelState, *, as_trained: bool = False) -> None:
        """Bypass the wrappers that spread a model over devices.

        For a measurement, also switch its dropout off, and put it on the kernels if they serve it.
        """
        for layer in state.owners:
            if isinstance(layer, nn.DataParallel | DistributedDataParallel):
                vars(layer)["forward"] = layer.module
        if as_trained:
            return
        for layer in self.random_layers:
            layer.training = False
        if self._forward:  # as a method, whose cache no ModelState will enter
            vars(self.objective.model)["forward"] = self._forward.__call__

    def _watch(self, batch: Any) -> float:
        while True:
            known = len(self.random_layers)
            with (
                suppress(_ParameterWrite),
                explain_errors("The model or the loss failed on a batch"),
            ):
                try:
                    loss = self._pass(batch)
                except RuntimeError as error:
                    if not (self._counts_bytes and "saved tensor hooks" in str(error)):
                        raise
                    self._counts_bytes = False  # torch.func does not allow the hooks that count
                    continue
                if len(self.random_layers) == known:
                    return loss

    def _pass(self, batch: Any) -> float:
        with (
            restoring_generators(self.device),
            borrowed(*self.roots) as state,
            plain_torch(self.device),
        ):
            state.copied(parameters=self.writes_parameters).restore()
            self.prepare(state)
            parameters = {_address(t) for t in state.values if isinstance(t, nn.Parameter)}
            given = copy_batch(batch)
            with (
                self._following_calls(state),
                _WriteGuard(self, set() if self.writes_parameters else parameters),
                self._counting(parameters),
            ):
                found = self.objective._evaluate(given)
            pairs = zip(ModelState.of(batch).tensors, ModelState.of(given).tensors, strict=False)
            self.writes_batch = any(b.grad_fn or not torch.equal(a, b) for a, b in pairs)
            self.has_penalty = found.penalty is not None
            values = [value for value in (found.loss, found.penalty) if value is not None]
            self.roots += [t for t in graphs.leaves(values) if t not in state.gradients]
            return sum(value.item() for value in values)

    @contextmanager
    def _following_calls(self, state: ModelState) -> Iterator[None]:
        """Borrow each further module that is called, and note the layers that draw numbers."""
        thread, known = threading.get_ident(), set(map(id, state.owners))
        running: list[nn.Module] = []
        drawn = generator_states(self.device)

        def on_call(layer: nn.Module, _: Any, *result: Any) -> None:
            nonlocal drawn
            if threading.get_ident() != thread:
                return
            before, drawn = drawn, generator_states(self.device)
            if running and not _are_same(before, drawn):
                # Others of its class may be skipped at random, in this pass but not the next.
                alike = [each for each in state.owners if type(each) is type(running[-1])]
                self.random_layers |= {running[-1], *alike}
            if result:
                running.pop()
                return
            running.append(layer)
            if id(layer) not in known:
                _refuse_unfit(layer, {}, has_group=False)
                self.roots.append(layer)
                further = loans.enter_context(borrowed(layer))
                further.copied(parameters=False).restore()
                known.update(map(id, further.owners))

        with ExitStack() as loans, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*global hooks on modules")  # from torch.compile
            loans.enter_context(every_module.register_module_forward_pre_hook(on_call))
            loans.enter_context(every_module.register_module_forward_hook(on_call))
            yield

    def _counting(self, parameters: set[int]) -> AbstractContextManager[object]:
        def count(tensor: Tensor) -> Tensor:
            if _address(tensor) not in parameters:
                self.saved_bytes += tensor.numel() * tensor.element_size()
            return tensor.detach()

        self.saved_bytes = 0
        return saved_tensors_hooks(count, lambda t: t) if self._counts_bytes else nullcontext()


class _ParameterWrite(BaseException):
    """Ends a pass before it writes to the user's own memory. The next works on a copy."""


class _WriteGuard(TorchFunctionMode):
    def __init__(self, survey: PassSurvey, addresses: set[int]) -> None:
        super().__init__()
        self._survey, self._addresses = survey, addresses

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        written = [kwargs.get("out"), args[0] if args and is_in_place(func) else None]
        written += args[1:2] if kwargs.get("max_norm") is not None else ()  # an embedding's
        for each in leaves_of(written):
            if isinstance(each, Tensor) and _address(each) in self._addresses:
                self._survey.writes_parameters = True
                raise _ParameterWrite
        return func(*args, **kwargs)


def _address(tensor: Tensor) -> int:
    with suppress(RuntimeError):  # it has no plain memory
        return tensor.untyped_storage().data_ptr() or -id(tensor)
    return -id(tensor)


def _are_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare two `generator_states`."""
    others = (pickle.dumps(each | {"torch": None}) for each in (first, second))
    return all(map(torch.equal, first["torch"], second["torch"])) and operator.eq(*others)


def _refuse_unfit(model: nn.Module, variables: dict[str, Tensor], *, has_group: bool) -> None:
    layers = list(model.modules())
    kinds = set(map(type, [*layers, *model.parameters()]))
    if any(base.__name__ in _SHARDING for kind in kinds for base in kind.__mro__):
        raise InputError(
            "The model is sharded, as by FSDP, and so has no second derivative. Load its full "
            "state_dict into a plain copy, and measure that with Objective's group=."
        )
    if not has_group and any(isinstance(each, DistributedDataParallel) for each in layers):
        raise InputError(
            "The model is distributed, and this rank may hold only a shard of the data. On every "
            "rank, measure bk.Objective(distributed_model, batches, loss=..., "
            "group=torch.distributed.group.WORLD). For this rank's data alone, give model.module."
        )
    if any(isinstance(each, nn.SyncBatchNorm) and each.training for each in layers):
        raise InputError("SyncBatchNorm has no second derivative. Call eval() on those layers.")
    if any(isinstance(each, torch.jit.ScriptModule) for each in layers) and variables:
        raise ModelError("A TorchScript module cannot be measured. Give the module it was made of.")
    for name, part in (dict(model.named_parameters()) | variables).items():
        if nn.parameter.is_lazy(part):
            raise ModelError(f"The model's {name} is lazy. Call the model on a batch first.")
        if part.is_inference():
            raise InputError(f"The model's {name} was made in inference mode. Make it outside.")
        if name in variables and part.is_complex():
            raise InputError(
                f"The model's {name} is complex. Keep it as a real parameter with a last axis of "
                "2, and call torch.view_as_complex on that in forward."
            )
        if name in variables:
            convert(f"The model's {name}", part.detach(), part.dtype, part.device)  # refuses NaN
