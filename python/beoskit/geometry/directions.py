"""Seeded streams of unit directions, which do not depend on how many are drawn at a time."""

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator
from beoskit._kernels import ops
from beoskit.geometry.whitening import Whitening, mean_and_spread

KINDS = ("uniform", "whitened", "data")


class DirectionStream:
    """Directions of one of the KINDS for the data `x`, drawn on the CPU for any device.

    For the points of a `RowSpan`, `outside` is the number of dimensions in their last column.
    """

    def __init__(self, x: Tensor, kind: str, seed: Seed, outside: int = 0) -> None:
        self._x = x
        self._kind = one_of("kind", kind, KINDS)
        self._rng = generator(seed, "directions")
        self._outside, self._outside_rng = outside, self._rng.spawn(1)[0]
        if kind == "uniform":
            return
        wide = x.cpu().double()
        if kind == "whitened":
            whitening = Whitening(wide)
            self._axes, rows = whitening.axes.contiguous(), whitening.raw_axes.contiguous()
        else:
            rows = wide - mean_and_spread(wide)[0]
        if not rows.any():
            raise InputError(f"Every row of x is the same, so it has no {kind} directions.")
        self._rows = (rows if kind == "whitened" else rows[rows.any(dim=1)]) / rows.abs().max()

    def draw(self, count: int) -> Tensor:
        """Return the next (count, d) directions, in the data's dtype and on its device."""
        if self._kind == "data":
            u = self._rows.numpy()[(self._rng.random(count) * len(self._rows)).astype(np.int64)]
        else:
            u = self._rng.standard_normal((count, self._x.shape[1]))
        if self._kind == "uniform" and self._outside:
            u[:, -1] = np.sqrt(self._outside_rng.chisquare(self._outside, count))
        if self._kind == "whitened":
            u = ops.combine(ops.combine(torch.from_numpy(u), self._axes), self._rows).numpy()
        u /= np.sqrt(np.einsum("qj,qj->q", u, u))[:, None]
        return torch.from_numpy(u).to(self._x.device, self._x.dtype)
