"""Seeded distributions of inputs."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_tensor, convert, float_dtype
from beoskit._base.checks import require_memory, whole_number
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator


def unit_vectors(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    """Draw n points uniformly from the unit sphere in `dim` dimensions."""
    points = rng.standard_normal((n, dim))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points


def _ball_points(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    points: np.ndarray = unit_vectors(rng, n, dim) * rng.random((n, 1)) ** (1 / dim)
    return points


class Distribution(ABC):
    """A law on R^dim."""

    def __init__(self, dim: int) -> None:
        self.dim = whole_number("dim", dim)

    def sample(self, n: int, *, seed: int = 0, dtype: torch.dtype | None = None) -> Tensor:
        """Draw (n, dim) points, in torch's default dtype unless another is given."""
        n = whole_number("n", n)
        require_memory(24 * n * self.dim, f"A sample of {n:,} points", "Lower n.")
        return torch.from_numpy(self._draw(generator(seed, "sample"), n)).to(float_dtype(dtype))

    @abstractmethod
    def _draw(self, rng: np.random.Generator, n: int) -> np.ndarray: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"


class Sphere(Distribution):
    """The uniform law on the unit sphere in R^dim.

    >>> Sphere(3).sample(2).norm(dim=1)
    tensor([1.0000, 1.0000])
    """

    def _draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return unit_vectors(rng, n, self.dim)


class Ball(Distribution):
    """The uniform law in the unit ball of R^dim."""

    def _draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return _ball_points(rng, n, self.dim)


class BallMixture(Distribution):
    """An equal mixture of uniform unit m-balls, each in its own subspace.

    `bases` is (J, m, dim), with orthonormal rows for each of the J subspaces.

    >>> BallMixture.random(50, m=1, components=20).sample(2000).shape
    torch.Size([2000, 50])
    """

    def __init__(self, bases: ArrayLike) -> None:
        given = as_tensor("bases", bases)
        if given.ndim != 3 or given.numel() == 0:
            raise InputError(f"bases must have shape (J, m, dim), not {tuple(given.shape)}.")
        self.bases = convert("bases", given, torch.float64, torch.device("cpu")).clone()
        self.components, self.m, dim = given.shape
        super().__init__(dim)
        if (self.bases @ self.bases.mT - torch.eye(self.m)).abs().max() > 1e-5:
            raise InputError("bases must have orthonormal rows. Use torch.linalg.qr to get them.")

    @classmethod
    def random(cls, dim: int, *, m: int, components: int, seed: int = 0) -> Self:
        """Choose the subspaces uniformly at random."""
        dim, m = whole_number("dim", dim), whole_number("m", m)
        if m > dim:
            raise InputError(f"m is {m}, more than dim = {dim}. Lower m.")
        shape = (whole_number("components", components), dim, m)
        return cls(
            np.linalg.qr(generator(seed, "subspaces").standard_normal(shape))[0].swapaxes(1, 2)
        )

    def _draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        labels = rng.integers(self.components, size=n)
        local = _ball_points(rng, n, self.m)
        points = np.empty((n, self.dim))
        for label, basis in enumerate(self.bases.numpy()):
            points[labels == label] = np.einsum("im,md->id", local[labels == label], basis)
        return points
