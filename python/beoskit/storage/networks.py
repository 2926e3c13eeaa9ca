"""Stored networks."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.errors import InputError
from beoskit._base.names import with_columns
from beoskit.network import TwoLayerReLU, Weights
from beoskit.storage.tensor_files import read_tensors, write_tensors
from beoskit.tables.transform import Standardizer


@dataclass(frozen=True)
class SavedNetwork:
    """A network, with what it takes to use it on the table that it was trained on."""

    network: TwoLayerReLU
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
            return self.network.predict(x)
        return self.transform.predictions(self.network.predict(self.transform.inputs(x)))


def save_network(
    path: str | PathLike[str], model: nn.Module | SavedNetwork, *, overwrite: bool = False
) -> None:
    """Write a network as a safetensors file."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another path, or pass overwrite=True.")
    network = (
        model if isinstance(model, SavedNetwork) else SavedNetwork(Weights.of(model).to_network())
    )
    parameters = dict(network.network.named_parameters())
    facts: dict[str, Any] = {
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
    network = TwoLayerReLU(*(tensors.pop(name, None) for name in ("w", "b", "v", "beta")))
    for name in facts["frozen"]:
        network.get_parameter(name).requires_grad_(False)
    transform = Standardizer(**tensors, feature_names=facts["feature_names"]) if tensors else None
    return SavedNetwork(network, transform, facts["feature_names"], facts["target_name"])
