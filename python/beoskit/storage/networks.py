"""Stored networks."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from beoskit._base.errors import InputError
from beoskit.network import TwoLayerReLU, as_network
from beoskit.storage.saved import SavedNetwork
from beoskit.storage.tensor_files import read_tensors, write_tensors
from beoskit.tables.encoding import Column
from beoskit.tables.transform import Standardizer
from beoskit.two_layer.description import require_two_layer
from beoskit.two_layer.layout import Layout
from beoskit.two_layer.weights import Weights

_PARTS = ("w", "b", "v", "beta")


def save_network(
    path: str | PathLike[str], model: nn.Module | SavedNetwork, *, overwrite: bool = False
) -> None:
    """Write a two-layer ReLU network, dense or convolutional, as a safetensors file.

    Parameters:
        path: The file to write.
        model: The network, or a `SavedNetwork` that also says how to use it on a raw table.
        overwrite: Whether to replace a file that exists.
    """
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another path, or pass overwrite=True.")
    network = model if isinstance(model, SavedNetwork) else SavedNetwork(model)
    found = require_two_layer(network.network)
    found.checked_weights()  # which refuses NaN
    if found.is_dense_scalar:
        found = require_two_layer(as_network(Weights.of(found.model)))
    parameters = {n: part for n, part in zip(_PARTS, found.parts, strict=True) if part is not None}
    facts: dict[str, Any] = {
        "layout": None if found.is_dense_scalar else asdict(Layout.of(found)),
        "target_name": network.target_name,
        "columns": network.columns and list(map(asdict, network.columns)),
        "classes": network.classes,
        "image_shape": network.image_shape,
        "frozen": [name for name, parameter in parameters.items() if not parameter.requires_grad],
    }
    transform = {} if network.transform is None else dict(vars(network.transform))
    # The file has one list of names, which a network without its own takes from its transform.
    facts["feature_names"] = network.feature_names or transform.get("feature_names")
    transform.pop("feature_names", None)
    write_tensors(path, "network", {**parameters, **transform}, facts)


def load_network(path: str | PathLike[str]) -> SavedNetwork:
    """Read the network that `save_network` or a command wrote at `path`, onto the CPU."""
    tensors, facts = read_tensors(Path(path), "network")
    parts = [tensors.pop(name, None) for name in _PARTS]
    network = Layout(**facts["layout"]).build(parts) if facts["layout"] else TwoLayerReLU(*parts)
    for name, part in zip(_PARTS, require_two_layer(network).parts, strict=True):
        if part is not None:
            part.requires_grad_(name not in facts["frozen"])
    transform = Standardizer(**tensors, feature_names=facts["feature_names"]) if tensors else None
    return SavedNetwork(
        network,
        transform,
        facts["feature_names"],
        facts["target_name"],
        facts["columns"] and [Column(**column) for column in facts["columns"]],
        facts["classes"],
        facts["image_shape"] and tuple(facts["image_shape"]),
    )
