"""Copies of a user's model, which `train` and the flows return."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.devices import cast_like
from beoskit.borrowing.state import ModelState, borrowed, replacement_tensor


def copy_at(model: nn.Module, variables: Sequence[Tensor], theta: Tensor) -> nn.Module:
    """Return a copy of the model in which these parameters are the parts of a flat vector."""
    parts = theta.detach().split([part.numel() for part in variables])
    with borrowed(model) as state, torch.inference_mode(False):
        for own, part in zip(variables, parts, strict=True):
            if own in state.values:
                own.data = cast_like(part, own).view(own.shape).clone()
        return copy_model(model)


def copy_model(model: nn.Module) -> nn.Module:
    """Return a deep copy that keeps tied memory and hooks, and shares what cannot be copied."""
    values = ModelState.of(model).copied().values
    copies: dict[int, Any] = {
        id(tensor): replacement_tensor(tensor, own) for tensor, own in values.items()
    }
    layers = list(model.modules())
    copies |= {id(layer): object.__new__(type(layer)) for layer in layers}
    for layer in layers:
        attributes = vars(copies[id(layer)])
        attributes.update({name: _deep_copy(value, copies) for name, value in vars(layer).items()})
        private_api.remove_compilation(copies[id(layer)])
    copied: nn.Module = copies[id(model)]
    return copied


def _deep_copy(value: Any, copies: dict[int, Any]) -> Any:
    known = len(copies)
    try:
        return copy.deepcopy(value, copies)
    except Exception:  # a lock or a file
        while len(copies) > known:
            copies.popitem()
    return copy.copy(value) if isinstance(value, list | dict) else value
