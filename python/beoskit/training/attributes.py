"""The plain attributes of layers and optimizers, which their `state_dict` leaves out."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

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
            if is_public and _holds_only(value, _SCALARS):
                found[f"{name} of {title}"] = repr(value)
    return found


def plain_attributes(owner: object) -> dict[str, Any]:
    """Return the numbers, text, constant tensors and lists of them that an object holds."""
    kinds = (*_SCALARS, Tensor)
    return {name: value for name, value in vars(owner).items() if _holds_only(value, kinds)}


def set_attributes(owner: object, values: Mapping[str, Any]) -> None:
    """Do the reverse. Tensors and lists are changed in place, since others may share them."""
    attributes = vars(owner)
    for name, value in values.items():
        own = attributes.get(name)
        if isinstance(own, list) and isinstance(value, list):
            own[:] = value
        elif isinstance(own, Tensor) and isinstance(value, Tensor) and own.shape == value.shape:
            if not torch.equal(own, value.to(own)):
                own.copy_(value)
        else:
            attributes[name] = value


def _holds_only(value: Any, kinds: tuple[type, ...]) -> bool:
    """Leave out subclasses, such as a Parameter or an enum, which would not come back as such."""
    if type(value) in (list, tuple):
        return all(_holds_only(each, kinds) for each in value)
    if isinstance(value, Tensor) and (value.requires_grad or value.layout != torch.strided):
        return False
    return type(value) in kinds
