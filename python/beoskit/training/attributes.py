"""The plain attributes of layers and optimizers, which their `state_dict` leaves out."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.errors import InputError

_CONSTANTS = (Tensor, torch.dtype, torch.device, torch.Size, Enum, frozenset, set, bytes, type(np))
_SCALARS = (bool, int, float, str, type(None))
# These may differ without any effect. Where they have one, the loss at the start shows it.
_NOT_SETTINGS = ("training", "inplace")


def describe_layers(model: nn.Module, loss: object) -> dict[str, str]:
    """Return each layer's class and settings, and the loss's, by what a message calls them."""
    layers = {f"layer {name!r}": layer for name, layer in model.named_modules() if name}
    found = {"the number of layers": str(len(layers))}
    layers |= {"the model": model} | ({"the loss": loss} if isinstance(loss, nn.Module) else {})
    for title, layer in layers.items():
        found[title] = type(layer).__name__
        for name, value in vars(layer).items():
            is_public = not name.startswith("_") and name not in _NOT_SETTINGS
            if is_public and _holds_only_scalars(value):
                found[f"{name} of {title}"] = repr(value)
    return found


def attributes_of(owner: object, held: Sequence[Tensor]) -> dict[str, Any]:
    """Return what a layer or an optimizer holds, as a tree that a checkpoint can store.

    Each node is a pair of a kind and its content. A layer's objects, such as its configuration, are
    left out. An optimizer's are entered, and any that cannot be stored raises InputError.
    """
    places, seen = {id(part): place for place, part in enumerate(held)}, {id(owner)}
    is_layer = isinstance(owner, nn.Module)

    def outline(value: Any) -> tuple[str, Any]:
        if id(value) in places:
            return "parameter", places[id(value)]
        if type(value) in (*_SCALARS, np.ndarray) or isinstance(value, np.generic):
            return "value", value
        if type(value) is Tensor and not value.requires_grad:
            return "value", value
        if isinstance(value, torch.Generator):
            return "generator", value.get_state()
        if isinstance(value, list | deque) or type(value) is tuple:
            kind = (
                "tuple" if type(value) is tuple else "deque" if isinstance(value, deque) else "list"
            )
            return kind, list(map(outline, value))
        if isinstance(value, dict):
            return "dict", [(outline(key), outline(item)) for key, item in value.items()]
        if is_layer or id(value) in seen or callable(value) or isinstance(value, _CONSTANTS):
            return "own", None
        if not hasattr(value, "__dict__"):
            raise InputError(
                f"The optimizer keeps a {type(value).__name__}, which a checkpoint cannot hold. "
                "Keep numbers, tensors and containers of them, or train without checkpoint."
            )
        seen.add(id(value))
        return "object", {name: outline(item) for name, item in vars(value).items()}

    stored = () if is_layer else ("state", "param_groups", "defaults")
    return {
        name: outline(value)
        for name, value in vars(owner).items()
        if name not in stored and name not in private_api.MODULE_REGISTRIES and "hook" not in name
    }


def set_attributes(owner: object, values: Mapping[str, Any], held: Sequence[Tensor]) -> None:
    """Restore what `attributes_of` returned, in place, since other objects may share it."""

    def merged(own: Any, node: tuple[str, Any]) -> Any:
        kind, content = node
        if kind in ("list", "deque", "tuple"):
            items = list(
                map(merged, chain(own if isinstance(own, Iterable) else (), repeat(None)), content)
            )
            if not isinstance(own, list | deque):
                return {"list": list, "deque": deque, "tuple": tuple}[kind](items)
            own.clear()
            own.extend(items)
        elif kind == "dict":
            own = own if isinstance(own, dict) else {}
            keys = [merged(None, key) for key, _ in content if key[0] != "own"]
            items = [item for key, item in content if key[0] != "own"]
            own.update({k: merged(own.get(k), item) for k, item in zip(keys, items, strict=True)})
        elif kind in ("object", "generator") and own is None:
            raise InputError(
                "The run has made an object that cannot be made again from its checkpoint."
            )
        elif kind == "object":
            set_attributes(own, content, held)
        elif kind == "generator":
            own.set_state(content)
        elif kind == "parameter":
            return held[content]
        elif kind == "value":
            is_alike = type(own) is type(content) is Tensor and own.shape == content.shape
            if not is_alike:
                return content
            if not torch.equal(own, content.to(own)):
                own.copy_(content)
        return own

    attributes = vars(owner)
    for name, node in values.items():
        if node[0] != "own":
            attributes[name] = merged(attributes.get(name), node)


def _holds_only_scalars(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_holds_only_scalars, value))
    return type(value) in _SCALARS
