"""What `beoskit run` learns from a table, in which units, and with which network."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from beoskit._base.checks import one_of, whole_number
from beoskit._base.errors import InputError
from beoskit._base.names import quote_list
from beoskit._base.randomness import generator
from beoskit.experiments.classes import looks_like_classes, numbered_classes
from beoskit.experiments.patch_study import checked_image_shape
from beoskit.network import TwoLayerReLU
from beoskit.storage.saved import as_channels
from beoskit.tables.dataset import Dataset
from beoskit.tables.transform import Standardizer
from beoskit.two_layer.layout import Layout


@dataclass(frozen=True)
class Task:
    """A table's target as a network learns it."""

    y: Tensor
    """(n,) in the file's units, or (n, C) one-hot for over two classes."""
    classes: list[Any] | None
    patch: int | None
    """The side of a convolution's filters."""
    image_shape: tuple[int, ...] | None

    @classmethod
    def of(cls, data: Dataset, kind: str, patch: int | None, name: str) -> Self:
        """Set up "classification" or "regression". With "auto", the target's values decide."""
        if data.y is None:
            names = quote_list([column.name for column in data.columns or []])
            raise InputError(f"Choose the column to predict with --target: {names}.")
        shape = None if patch is None else checked_image_shape(name, data, patch)
        if one_of("--task", kind, ["auto", "classification", "regression"]) == "auto":
            kind = "classification" if looks_like_classes(data) else "regression"
        if kind == "regression":
            if len(data.classes or ()) > 2:
                raise InputError("The target is text, so --task regression has no numbers to fit.")
            return cls(data.y, None, patch, shape)
        numbers, classes = numbered_classes(data)
        if len(classes) > 2:
            return cls(nn.functional.one_hot(numbers).double(), classes, patch, shape)
        return cls(data.y if data.classes is None else numbers.double(), classes, patch, shape)

    @property
    def outputs(self) -> int:
        """The number of outputs that the network needs."""
        return self.y[0].numel()

    @property
    def note(self) -> str:
        """A sentence on how the target is learnt."""
        if self.classes is None:
            return "Took the target as a quantity. For classes, give --task classification."
        how = "one output" if self.outputs == 1 else "an output for each"
        other = (
            "" if isinstance(self.classes[0], str) else " For a quantity, give --task regression."
        )
        return f"Took the target as {len(self.classes):,} classes, with {how}.{other}"

    def transform(self, x: Tensor, rows: Tensor) -> Standardizer:
        """Fit the scaling to these rows. One-hot labels stay, and all pixels are scaled alike."""
        fitted = Standardizer.fit(x[rows], self.y[rows] if self.outputs == 1 else None)
        if self.patch is None:
            return fitted
        pixels = Standardizer.fit(x[rows].reshape(-1, 1))
        scale = pixels.x_scale * math.sqrt(self.inputs_of_neuron(x))
        return replace(
            fitted, x_shift=pixels.x_shift.repeat(x.shape[1]), x_scale=scale.repeat(x.shape[1])
        )

    def inputs_of_neuron(self, x: Tensor) -> int:
        """Return how many numbers of a row of features a neuron sees at once."""
        if self.patch is None:
            return x.shape[1]
        return int(as_channels(x[:1], self.image_shape).shape[1]) * self.patch**2

    def random_parts(self, dim: int, width: int, seed: int) -> list[Tensor]:
        """Draw w, b, v and β as `nn.Linear` would."""
        drawn = TwoLayerReLU.random(
            dim, whole_number("width", width), seed=seed, dtype=torch.float32
        )
        parts = [part.detach() for part in drawn.parameters()]
        if self.outputs > 1:
            outer = generator(seed, "outputs").uniform(-1, 1, (self.outputs, width + 1))
            last = torch.from_numpy(outer / math.sqrt(width)).float()
            parts[2:] = last[:, :-1], last[:, -1]
        return parts

    def network(self, w: Tensor, b: Tensor, v: Tensor, beta: Tensor) -> nn.Module:
        """Return a network with copies of these parameters, given w as a matrix."""
        w = w.nan_to_num()  # restored from a span, the weights of a run that diverged can overflow
        if self.patch is None and self.outputs == 1:
            return TwoLayerReLU(w, b, v, beta)
        layout = Layout(adds_bias=True, flattens=False, convolution={} if self.patch else None)
        w = w.reshape(len(w), -1, self.patch, self.patch) if self.patch else w
        parts = w, b, v.reshape(self.outputs, -1), beta.reshape(self.outputs)
        return layout.build([part.cpu() for part in parts])
