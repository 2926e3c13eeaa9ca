"""Stored networks."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit.network import TwoLayerReLU, Weights
from beoskit.storage.tensor_files import read_tensors, write_tensors
from beoskit.tables.table import listed, normalise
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

        A DataFrame that has every feature's name, in any letter case, may have them in any order,
        and other columns. Otherwise columns are taken by position, with a warning if they have
        other names.
        """
        columns = [name for name in getattr(x, "columns", ()) if isinstance(name, str)]
        if self.feature_names and columns and (found := _match(self.feature_names, columns)):
            x = x[found]
        if self.transform is None:
            return self.network.predict(x)
        return self.transform.predictions(self.network.predict(self.transform.inputs(x)))


def _match(features: list[str], columns: list[str]) -> list[str] | None:
    """Return the column of each feature, or None if they are to be taken by position."""
    if features == columns:
        return None
    exact, alike = set(columns), defaultdict(list)
    for column in columns:
        alike[normalise(column)].append(column)
    found = [[name] if name in exact else alike[normalise(name)] for name in features]
    uses = Counter(column for matches in found for column in matches)
    missing = [
        name
        for name, matches in zip(features, found, strict=True)
        if [uses[column] for column in matches] != [1]
    ]
    if not missing:
        return [matches[0] for matches in found]
    fault = f"x has no single column for {listed(missing)}"
    if len(columns) != len(features) or any(
        matches and column not in matches for column, matches in zip(columns, found, strict=True)
    ):
        raise InputError(f"{fault}. Name its columns {listed(features)}.")
    message = f"{fault}, so its columns were taken by position, as {listed(features)}."
    warnings.warn(message, BeoskitWarning, stacklevel=3)
    return None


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
    facts = {
        "feature_names": network.feature_names,
        "target_name": network.target_name,
        "frozen": [name for name, parameter in parameters.items() if not parameter.requires_grad],
    }
    transform = {} if network.transform is None else vars(network.transform)
    write_tensors(path, "network", {**parameters, **transform}, facts)


def load_network(path: str | PathLike[str]) -> SavedNetwork:
    """Read a file that `save_network` or a command wrote, onto the CPU."""
    tensors, facts = read_tensors(Path(path), "network")
    network = TwoLayerReLU(*(tensors.pop(name, None) for name in ("w", "b", "v", "beta")))
    for name in facts["frozen"]:
        network.get_parameter(name).requires_grad_(False)
    transform = Standardizer(**tensors) if tensors else None
    return SavedNetwork(network, transform, facts["feature_names"], facts["target_name"])
