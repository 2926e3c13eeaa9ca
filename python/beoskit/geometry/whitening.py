"""Coordinates in which data has no units and no preferred direction."""

import numpy as np
import torch
from torch import Tensor

# Variances below this share of the largest are rounding, even that of float32 data.
_LEAST_VARIANCE = 1e-12


def mean_and_spread(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and standard deviation of each float64 column."""
    # Relative to the first row, a constant column is exactly zero; relative to its range, no
    # square overflows. NumPy's sums, unlike torch's, do not depend on the number of threads.
    offsets = (columns - columns[0]).cpu().numpy()
    ranges = np.abs(offsets).max(axis=0)
    offsets /= ranges + (ranges == 0)
    mean, spread = offsets.mean(axis=0) * ranges, offsets.std(axis=0) * ranges
    return columns[0] + columns.new_tensor(mean), columns.new_tensor(spread)


def principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the variances of centred (n, d) rows along their r axes, and those as (d, r) columns.

    No matrix larger than the rows is formed.
    """
    if len(rows) >= rows.shape[1]:
        variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    else:
        axes, lengths, _ = torch.linalg.svd(rows.T, full_matrices=False)
        variances = lengths.square() / len(rows)
    kept = variances > _LEAST_VARIANCE * variances.max()
    return variances[kept], axes[:, kept]


class Whitening:
    """Standardises the columns of float64 data, then multiplies by a symmetric matrix.

    Unlike principal axes, which may flip or turn, that matrix changes little when the data does.
    It is kept as two (d, rank) factors.
    """

    def __init__(self, x: Tensor) -> None:
        self.mean, spread = mean_and_spread(x)
        self.scale = spread.where(spread > 0, 1)
        variances, axes = principal_axes(self._standardised(x))
        self.axes = axes
        """Orthonormal columns that span the standardised data."""
        self._stretched = (axes * variances.rsqrt()).T

    @property
    def raw_axes(self) -> Tensor:
        """The `raw_directions` of the axes, as rows."""
        raw: Tensor = self._stretched / self.scale
        return raw

    def points(self, x: Tensor) -> Tensor:
        """Map points to whitened coordinates."""
        whitened: Tensor = self._standardised(x) @ self.axes @ self._stretched
        return whitened

    def raw_directions(self, u: Tensor) -> Tensor:
        """Map directions in whitened coordinates to those that order the raw points alike."""
        raw: Tensor = u @ self.axes @ self.raw_axes
        return raw

    def off_the_span(self, x: Tensor) -> Tensor:
        """Return the part of each standardised point that is outside the data's affine span."""
        standard = self._standardised(x)
        outside: Tensor = standard - standard @ self.axes @ self.axes.T
        return outside

    def _standardised(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.scale
