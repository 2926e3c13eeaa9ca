"""A network with what it takes to use it on a user's raw table."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_tensor
from beoskit._base.errors import InputError
from beoskit._base.names import column_names, with_columns
from beoskit.network import TwoLayerReLU
from beoskit.tables.dataset import errors_naming_file
from beoskit.tables.encoding import Column, encode
from beoskit.tables.formats import read_table
from beoskit.tables.frames import frame_to_table
from beoskit.tables.images import as_images
from beoskit.tables.table import ReadOptions
from beoskit.tables.transform import Standardizer
from beoskit.two_layer.description import require_two_layer
from beoskit.two_layer.forward import KernelForward

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class SavedNetwork:
    """A network, with what it takes to use it on the table that it was trained on."""

    network: Any
    """A `TwoLayerReLU` if it is dense and has one output, and otherwise a `Sequential`."""
    transform: Standardizer | None = None
    feature_names: list[str] | None = None
    target_name: str | None = None
    columns: list[Column] | None = field(default=None, repr=False)
    """The `Dataset`'s columns, which say how a raw table becomes features."""
    classes: list[Any] | None = None
    """The class of each output. One output tells two classes apart."""
    image_shape: tuple[int, ...] | None = None
    """The shape that a row of features has for a convolution."""

    def predict(self, x: ArrayLike) -> Tensor:
        """Return predictions in the target's units, or (n, C) scores for over two classes.

        `x` is a raw table, as a DataFrame or the path of a file, or else an array of features. A
        table's columns are found by name, in any order and letter case, and it may have others. Its
        missing cells are filled in, and a new category is 0 in all of its column's features.
        """
        x = self._features(x)
        x = x if self.transform is None else self.transform.inputs(x)
        outputs = predict_outputs(self.network, as_channels(x, self.image_shape))
        outputs = outputs if self.image_shape is None else outputs.squeeze(1)
        return outputs if self.transform is None else self.transform.predictions(outputs)

    def classify(self, x: ArrayLike) -> list[Any]:
        """Return the class of each row of `x`, which is anything that `predict` takes."""
        if self.classes is None:
            raise InputError("The network was not trained on classes. Use predict.")
        return [self.classes[i] for i in class_numbers(self.predict(x), self.classes).tolist()]

    def _features(self, x: ArrayLike) -> ArrayLike:
        import pandas as pd  # noqa: PLC0415 - slow to import

        if isinstance(x, str | PathLike):
            with errors_naming_file(path := Path(x).expanduser()):
                table = read_table(path, ReadOptions())
            x = pd.DataFrame(dict(enumerate(table.columns)), table.rows).set_axis(
                table.names, axis=1
            )
        names = column_names(x)
        if names is None:
            return as_tensor("x", x).flatten(1) if np.ndim(x) > 2 and self.columns else x
        columns = self.columns or []
        one_hot = {name for each in columns if each.categories for name in each.feature_names}
        if not columns or one_hot & set(names):
            return with_columns("x", x, self.feature_names)
        table = frame_to_table(with_columns("x", x, [column.name for column in columns]))
        if len(table.names) != len(columns):
            raise InputError(f"x has {len(table.names)} columns where {len(columns)} are needed.")
        return encode(table, dict(enumerate(columns)))


def as_channels(x: ArrayLike, shape: tuple[int, ...] | None) -> ArrayLike:
    """Return rows of features as (n, channels, height, width), if they have an image's shape."""
    if shape is None:
        return x
    rows = as_tensor("x", x).cpu().numpy()
    if (
        rows.ndim != 2
        or (images := as_images(rows, shape)) is None
        or rows.shape[1] != np.prod(shape)
    ):
        raise InputError(f"x has shape {rows.shape}, but each row must be an image of {shape}.")
    return torch.from_numpy(images).movedim(-1, 1)


@torch.no_grad()
def predict_outputs(model: nn.Module, x: ArrayLike) -> Tensor:
    """Return a two-layer network's outputs, without gradients."""
    if isinstance(model, TwoLayerReLU):
        return model.predict(x)
    network = require_two_layer(model)
    x = network.inputs(x, network.parts.w.dtype)
    forward = KernelForward(network) if network.window else model
    return torch.cat([forward(rows) for rows in x.split(_ROWS_AT_ONCE)])


def class_numbers(predictions: Tensor, classes: list[Any]) -> Tensor:
    """Return each row's place among the classes. Two classes of text are 0 and 1."""
    if predictions.numel() > len(predictions):
        return predictions.argmax(1)
    middle = 0.5 if isinstance(classes[0], str) else (classes[0] + classes[1]) / 2
    return (predictions.flatten() > middle).long()
