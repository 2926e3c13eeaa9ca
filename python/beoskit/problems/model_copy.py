"""A private copy of any model, into which any values of its parameters can be put."""

import copy
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from beoskit._base.arrays import convert
from beoskit._base.devices import exact_convolutions, like, without_autocast, without_cudnn
from beoskit._base.errors import InputError, ModelError
from beoskit._base.threads import PROCESS_STATE
from beoskit.problems.graphs import Parts
from beoskit.problems.stand_ins import StandIns


class ModelCopy:
    """Copies of a model and of any modules that go with it, such as its loss, all in `dtype`.

    `trainable` holds the ids of the model's parameters that make up `theta`. With a `dtype` of
    None, each tensor keeps its own, and its layout. `aliases` holds parameters by further ids that
    stand for them.
    """

    def __init__(
        self,
        model: nn.Module,
        others: list[Any],
        trainable: Collection[int],
        dtype: torch.dtype | None,
        aliases: Mapping[int, Tensor],
    ) -> None:
        everything = nn.ModuleList(
            [model, *(each for each in others if isinstance(each, nn.Module))]
        )
        # By the ids of the originals, which are kept so that no other object can take an id.
        self._originals = [*everything.parameters(), *everything.buffers()]
        with torch.inference_mode(False):
            self._tensors = {id(part): _copy_buffer(part, dtype) for part in everything.buffers()}
            for name, part in everything.named_parameters():
                values = _copy_parameter(name.partition(".")[2], part, dtype)
                self._tensors[id(part)] = nn.Parameter(values, id(part) in trainable)
                vars(self._tensors[id(part)]).update(vars(part))  # marks that an optimizer may read
            copies = _copy_modules(list(everything.modules())[1:], dict(self._tensors))
        self._tensors |= {alias: self._tensors[id(part)] for alias, part in aliases.items()}
        self.model: nn.Module = copies[id(model)]
        self.others = [copies[id(each)] if isinstance(each, nn.Module) else each for each in others]
        self.theta = tuple(part for part in self.model.parameters() if part.requires_grad)
        self.device, self.placed = self.theta[0].device, self.theta

        modules = [copies[id(each)] for each in everything.modules() if each is not everything]
        self._attributes = [(vars(each), dict(vars(each))) for each in modules]
        self._slots = [
            (table, name, part)
            for each in modules
            for table in (each._parameters, each._buffers)
            for name, part in table.items()
            if part is not None
        ]
        self._buffers = [self._tensors[id(part)] for part in everything.buffers()]
        self._is_recurrent = any(isinstance(each, nn.RNNBase) for each in modules)
        self.stand_ins = StandIns(self._tensors, (), once=True)

    def place(self, theta: Parts) -> None:
        """Give the copy these parameters, and undo whatever an earlier forward pass did to it.

        They stay in place, because a checkpointed layer runs again in the backward pass.
        """
        placed = {id(own): part for own, part in zip(self.theta, theta, strict=True)}
        placed |= {id(own): own.clone() for own in self._buffers}
        for attributes, first in self._attributes:
            attributes.clear()
            attributes.update(first)
        for table, name, own in self._slots:
            table[name] = placed.get(id(own), own)
        of_originals = {key: placed.get(id(own), own) for key, own in self._tensors.items()}
        self.stand_ins, self.placed = StandIns(placed | of_originals, theta), theta

    def is_original(self, tensor: Tensor) -> bool:
        """Say whether this is one of the user's own parameters."""
        return id(tensor) in self._tensors

    def split(self, vectors: Tensor) -> Parts:
        """Return views of a vector, or of each row of a matrix, shaped as `theta`."""
        parts = vectors.split([leaf.numel() for leaf in self.theta], -1)
        return tuple(
            part.view(vectors.shape[:-1] + leaf.shape)
            for part, leaf in zip(parts, self.theta, strict=True)
        )

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """Allow second derivatives, which fused attention and cuDNN's recurrent layers lack."""
        with (
            PROCESS_STATE,
            torch.inference_mode(False),
            torch.enable_grad(),
            without_autocast(self.device),
            sdpa_kernel(SDPBackend.MATH),
            without_cudnn(self.device) if self._is_recurrent else nullcontext(),
            exact_convolutions(self.device),
        ):
            yield


def copy_with(model: nn.Module, values: Mapping[str, Tensor]) -> nn.Module:
    """Return a copy of the model whose parameters and buffers are these, by name."""
    tensors: dict[int, Any] = {id(part): values[name] for name, part in model.named_buffers()}
    for name, part in model.named_parameters():
        tensors[id(part)] = nn.Parameter(values[name], part.requires_grad)
    copied: nn.Module = _copy_modules(list(model.modules()), tensors)[id(model)]
    return copied


def copy_at(model: nn.Module, theta: Tensor) -> nn.Module:
    """Return a copy of the model whose trainable parameters are those of this flat vector."""
    trainable = [part for part in model.parameters() if part.requires_grad]
    parts = theta.split([part.numel() for part in trainable])
    moved = {id(own): part.view_as(own) for own, part in zip(trainable, parts, strict=True)}
    named = [*model.named_parameters(), *model.named_buffers()]
    with torch.inference_mode(False):
        values = {name: like(moved.get(id(own), own), own).detach().clone() for name, own in named}
        return copy_with(model, values)


def _copy_parameter(name: str, part: Tensor, dtype: torch.dtype | None) -> Tensor:
    if isinstance(part, nn.UninitializedParameter):
        raise ModelError(f"The model's {name} is lazy. Call the model on a batch first.")
    if part.is_complex():
        raise InputError(
            f"The model's {name} is complex. Keep it as a real parameter with a last axis of 2, "
            "and call torch.view_as_complex on that in forward."
        )
    values = _copy_buffer(part, dtype)
    values = values.contiguous() if dtype else values
    convert(f"The model's {name}", part.detach(), values.dtype, part.device)  # which refuses NaN
    return values


def _copy_buffer(part: Tensor, dtype: torch.dtype | None) -> Tensor:
    return part.detach().to(dtype if dtype and part.is_floating_point() else part.dtype, copy=True)


def _copy_modules(modules: list[nn.Module], copies: dict[int, Any]) -> dict[int, Any]:
    """Add to `copies`, which is by id, a deep copy of each module that uses the tensors there."""
    if any(isinstance(each, torch.jit.ScriptModule) for each in modules):
        raise ModelError("A TorchScript module cannot be measured. Give the module it was made of.")
    copies |= {id(each): object.__new__(type(each)) for each in modules}
    for each in modules:
        private = copies[id(each)]
        vars(private).update(
            {name: _deep_copy(value, copies) for name, value in vars(each).items()}
        )
    for each in modules:
        _make_plain(copies[id(each)])
    return copies


def _deep_copy(value: Any, copies: dict[int, Any]) -> Any:
    known = len(copies)
    try:
        return copy.deepcopy(value, copies)
    except Exception:  # a lock, a file, or a tensor inside a graph
        while len(copies) > known:
            copies.popitem()
    if isinstance(value, Tensor):
        return value.detach()
    return copy.copy(value) if isinstance(value, list | dict) else value


def _make_plain(module: nn.Module) -> None:
    """Take out what changes no value, but has no second derivative or leads to the original."""
    attributes = vars(module)
    attributes.pop("_compiled_call_impl", None)
    if "_orig_mod" in module._modules:  # from torch.compile
        attributes["forward"] = module._modules["_orig_mod"]
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        attributes["forward"] = module.module
