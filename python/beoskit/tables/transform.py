"""Brings a table in raw units to the scale that the theory assumes."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, as_tensor, as_vector, convert
from beoskit._base.devices import HOST, to_float64
from beoskit._base.names import column_names, with_columns
from beoskit.geometry.whitening import mean_and_spread


@dataclass(frozen=True)
class Standardizer:
    """The maps x ↦ (x − x_shift) / x_scale and y ↦ (y − y_shift) / y_scale, in float64.

    >>> scaled = Standardizer.fit([[0.0, 5.0], [4.0, 5.0]], [10.0, 30.0])
    >>> scaled.inputs([[4.0, 5.0]]).tolist(), scaled.predictions([1.0]).tolist()
    ([[1.0, 0.0]], [30.0])
    """

    x_shift: Tensor
    x_scale: Tensor
    y_shift: Tensor
    y_scale: Tensor
    feature_names: list[str] | None = None
    """The column names of the DataFrame that was fitted, by which later ones are matched."""

    @classmethod
    def fit(cls, x: ArrayLike, y: ArrayLike = None) -> Self:
        """Give every column mean 0 and the same variance, the rows RMS norm 1, and y variance 1.

        A constant column becomes zero, whatever other rows hold in it.

        Parameters:
            x: The (n, d) raw inputs.
            y: Their n raw labels. Without them, labels are left as they are.
        """
        names = column_names(x)
        x = convert("x", as_matrix("x", x), torch.float64, HOST)
        y = x.new_zeros(len(x)) if y is None else as_vector("y", y, len(x), "row of x")
        x_shift, x_spread = mean_and_spread(x)
        y_shift, y_spread = mean_and_spread(convert("y", y, torch.float64, HOST)[:, None])
        x_scale = x_spread * x_spread.count_nonzero().double().sqrt()
        y_scale = y_spread.where(y_spread > 0, 1)
        return cls(x_shift, x_scale.where(x_spread > 0, torch.inf), y_shift[0], y_scale[0], names)

    def inputs(self, x: ArrayLike) -> Tensor:
        """Map raw (n, d) inputs `x` to those that the network takes."""
        x = as_matrix("x", with_columns("x", x, self.feature_names), len(self.x_shift))
        rows = convert("x", x, torch.float64, x.device)
        return (rows - self.x_shift.to(rows.device)).div_(self.x_scale.to(rows.device))

    def labels(self, y: ArrayLike) -> Tensor:
        """Map raw labels `y` to those that the network fits."""
        return (to_float64(as_tensor("y", y)) - self.y_shift) / self.y_scale

    def predictions(self, outputs: ArrayLike) -> Tensor:
        """Map the network's `outputs` back to the units of the labels."""
        return to_float64(as_tensor("outputs", outputs)) * self.y_scale + self.y_shift
