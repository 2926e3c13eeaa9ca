"""Stored networks."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.errors import InputError
from beoskit._base.names import with_columns
from beoskit.network import TwoLayerReLU, as_network
from beoskit.storage.tensor_files import read_tensors, write_tensors
from beoskit.tables.transform import Standardizer
from beoskit.two_layer.description import require_two_layer
from beoskit.two_layer.forward import KernelForward
from beoskit.two_layer.layout import Layout
from beoskit.two_layer.weights import Weights

_PARTS = ("w", "b", "v", "beta")
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class SavedNetwork:
    """A network, with what it takes to use it on the table that it was trained on."""

    network: Any
    """A `TwoLayerReLU` if it is dense and has one output, and otherwise a `Sequential`."""
    transform: Standardizer | None = None
    feature_names: list[str] | None = None
    target_name: str | None = None

    def predict(self, x: ArrayLike) -> Tensor:
        """Map raw inputs to predictions in the target's units.

        A DataFrame's columns are found by name, in any order and letter case, and it may have
        others. An array's are taken by position.
        """
        x = with_columns("x", x, self.feature_names)
        if self.transform is None:
            return _outputs(self.network, x)
        return self.transform.predictions(_outputs(self.network, self.transform.inputs(x)))


@torch.no_grad()
def _outputs(model: nn.Module, x: ArrayLike) -> Tensor:
    if isinstance(model, TwoLayerReLU):
        return model.predict(x)
    network = require_two_layer(model)
    x = network.inputs(x, network.parts.w.dtype)
    forward = KernelForward(network) if network.window else model
    return torch.cat([forward(rows) for rows in x.split(_ROWS_AT_ONCE)])


def save_network(
    path: str | PathLike[str], model: nn.Module | SavedNetwork, *, overwrite: bool = False
) -> None:
    """Write a two-layer network, dense or convolutional, as a safetensors file."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another path, or pass overwrite=True.")
    network = model if isinstance(model, SavedNetwork) else SavedNetwork(model)
    found = require_two_layer(network.network)
    found.checked_numbers()  # which refuses NaN
    if found.is_papers:
        found = require_two_layer(as_network(Weights.of(found.model)))
    parameters = {n: part for n, part in zip(_PARTS, found.parts, strict=True) if part is not None}
    facts: dict[str, Any] = {
        "layout": None if found.is_papers else asdict(Layout.of(found)),
        "target_name": network.target_name,
        "frozen": [name for name, parameter in parameters.items() if not parameter.requires_grad],
    }
    transform = {} if network.transform is None else dict(vars(network.transform))
    # The file has one list of names, which a network without its own takes from its transform.
    facts["feature_names"] = network.feature_names or transform.get("feature_names")
    transform.pop("feature_names", None)
    write_tensors(path, "network", {**parameters, **transform}, facts)


def load_network(path: str | PathLike[str]) -> SavedNetwork:
    """Read a file that `save_network` or a command wrote, onto the CPU."""
    tensors, facts = read_tensors(Path(path), "network")
    parts = [tensors.pop(name, None) for name in _PARTS]
    network = Layout(**facts["layout"]).build(parts) if facts["layout"] else TwoLayerReLU(*parts)
    for name, part in zip(_PARTS, require_two_layer(network).parts, strict=True):
        if part is not None:
            part.requires_grad_(name not in facts["frozen"])
    transform = Standardizer(**tensors, feature_names=facts["feature_names"]) if tensors else None
    return SavedNetwork(network, transform, facts["feature_names"], facts["target_name"])
