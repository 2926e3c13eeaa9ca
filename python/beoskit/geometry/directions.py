"""Seeded streams of unit directions, drawn where the data is."""

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import one_of
from beoskit._base.devices import HOST, cast_like
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator, seed_number
from beoskit._kernels import ops
from beoskit.geometry.whitening import Whitening, mean_and_spread

KINDS = ("uniform", "whitened", "data")
# Float32's normal numbers are sometimes zero, and so could be all of a short row.
_LEAST_DIM_FOR_FLOAT32 = 4


class _HostDraws:
    """Float64 numbers that do not depend on how many are drawn at a time."""

    device = HOST

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def normal(self, count: int, dim: int, _: torch.dtype) -> Tensor:
        return torch.from_numpy(self._rng.standard_normal((count, dim)))

    def indices(self, count: int, end: int) -> Tensor:
        return torch.from_numpy((self._rng.random(count) * end).astype(np.int64))

    def lengths(self, u: Tensor) -> Tensor:
        """Unlike torch, NumPy adds up a row in the same way however many there are."""
        return torch.from_numpy(np.sqrt(np.einsum("qj,qj->q", u.numpy(), u.numpy())))


class _CardDraws:
    """Numbers from a private generator on a card."""

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self.device = device
        self._rng = torch.Generator(device).manual_seed(seed_number(rng))

    def normal(self, count: int, dim: int, dtype: torch.dtype) -> Tensor:
        dtype = dtype if dim >= _LEAST_DIM_FOR_FLOAT32 else torch.float64
        return torch.randn(count, dim, generator=self._rng, dtype=dtype, device=self.device)

    def indices(self, count: int, end: int) -> Tensor:
        return torch.randint(end, (count,), generator=self._rng, device=self.device)

    def lengths(self, u: Tensor) -> Tensor:
        lengths: Tensor = torch.linalg.vector_norm(u, dim=1)
        return lengths


class DirectionStream:
    """Directions of one of the KINDS for the data `x`.

    A CUDA card draws its own, and they depend on how many are drawn at a time. For the points of a
    `RowSpan`, `outside` is the number of dimensions in their last column.
    """

    def __init__(self, x: Tensor, kind: str, seed: Seed, outside: int = 0) -> None:
        self._x = x
        self._kind = one_of("kind", kind, KINDS)
        rng = generator(seed, "directions")
        self._draws = _CardDraws(rng, x.device) if x.is_cuda else _HostDraws(rng)
        self._outside, self._outside_rng = outside, rng.spawn(1)[0]
        if kind == "uniform":
            return
        wide = x.cpu().double()
        if kind == "whitened":
            whitening = Whitening(wide)
            self._axes = whitening.axes.contiguous().to(self._draws.device)
            rows = whitening.raw_axes
        else:
            rows = wide - mean_and_spread(wide)[0]
        if not rows.any():
            raise InputError(f"Every row of x is the same, so it has no {kind} directions.")
        rows = (rows if kind == "whitened" else rows[rows.any(dim=1)]) / rows.abs().max()
        self._rows = rows.contiguous().to(self._draws.device)

    def draw(self, count: int) -> Tensor:
        """Return the next (count, d) directions, in the data's dtype and on its device."""
        if self._kind == "data":
            u = self._rows[self._draws.indices(count, len(self._rows))]
        elif self._kind == "whitened":
            u = self._draws.normal(count, self._x.shape[1], torch.float64)
            u = ops.combine(ops.combine(u, self._axes), self._rows)
        else:
            u = self._draws.normal(count, self._x.shape[1], self._x.dtype)
            if self._outside:
                squares = self._outside_rng.chisquare(self._outside, count)
                u[:, -1] = u.new_tensor(np.sqrt(squares))
        return cast_like(u.div_(self._draws.lengths(u)[:, None]), self._x)
