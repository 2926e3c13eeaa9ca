"""The distributions of inputs that the paper studies."""

import math
from typing import Self

import numpy as np
import torch

from beoskit._base.arrays import ArrayLike, as_matrix, as_tensor, as_vector, host_array
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator, unit_vectors
from beoskit.geometry.whitening import principal_axes
from beoskit.synthetic import tails
from beoskit.synthetic.distribution import Component, Distribution


def _ball_points(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    points: np.ndarray = unit_vectors(rng, n, dim) * rng.random((n, 1)) ** (1 / dim)
    return points


class Sphere(Distribution):
    """The uniform law on the unit sphere in `dim` dimensions.

    >>> Sphere(3).sample(2, seed=0).norm(dim=1)
    tensor([1.0000, 1.0000])
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)

    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return unit_vectors(rng, n, self.dim)

    def _tail(self, t: np.ndarray) -> tails.Tail:
        return tails.sphere_tail(self.dim, t)


class Ball(Distribution):
    """The uniform law in the unit ball in `dim` dimensions."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)

    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return _ball_points(rng, n, self.dim)

    def _tail(self, t: np.ndarray) -> tails.Tail:
        return tails.sphere_tail(self.dim + 2, t)


class BetaRadial(Distribution):
    """A uniform direction, and a radius with P(‖X‖ > 1 − ε) = ε^α.

    Parameters:
        dim: The number of features.
        alpha: α. The law nears the sphere as it falls to 0.
    """

    def __init__(self, dim: int, *, alpha: float) -> None:
        super().__init__(dim)
        self.alpha = positive_number("alpha", alpha)

    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        points: np.ndarray = unit_vectors(rng, n, self.dim)
        points *= 1 - rng.random((n, 1)) ** (1 / self.alpha)
        return points

    def _tail(self, t: np.ndarray) -> tails.Tail:
        return tails.beta_radial_tail(self.dim, self.alpha, t)


class Gaussian(Distribution):
    """The normal law.

    Parameters:
        dim: The number of features.
        mean: The (dim,) mean. The default is zero.
        covariance: A (dim, dim) matrix, which may be singular, or one variance for all axes.
    """

    def __init__(self, dim: int, *, mean: ArrayLike = None, covariance: ArrayLike = 1.0) -> None:
        super().__init__(dim)
        dim = self.dim
        mean = as_vector("mean", np.zeros(dim) if mean is None else mean, dim, "feature")
        matrix = host_array("covariance", as_tensor("covariance", covariance))
        if matrix.shape not in ((), (dim, dim)):
            raise InputError(f"covariance must be a number or ({dim}, {dim}), not {matrix.shape}.")
        factors = (_square_root(matrix),) if matrix.ndim else ()
        variance = 1 if matrix.ndim else positive_number("covariance", matrix.item())
        self._components = [Component(1, host_array("mean", mean), factors, np.sqrt(variance))]

    @classmethod
    def like(cls, x: ArrayLike) -> Self:
        """Return the normal law with the mean and covariance of the (n, dim) data `x`."""
        rows = host_array("x", as_matrix("x", x))
        mean = rows.mean(axis=0)
        rows -= mean
        if len(rows) >= len(mean):
            covariance = np.einsum("ij,ik->jk", rows, rows) / len(rows)
            return cls(len(mean), mean=mean, covariance=covariance)
        law = cls(len(mean))
        law._components = [Component(1, mean, _thin_square_root(rows))]
        return law

    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.standard_normal((n, self.dim))

    def _tail(self, t: np.ndarray) -> tails.Tail:
        return tails.normal_tail(t)


def _square_root(covariance: np.ndarray) -> np.ndarray:
    """Return F with FᵀF = covariance, accurately whatever the units of the columns."""
    spread = np.sqrt(np.abs(covariance.diagonal()))
    scale = spread + (spread == 0)
    correlation = covariance / np.outer(scale, scale)
    variances, axes = np.linalg.eigh(correlation)
    is_symmetric = np.allclose(correlation, correlation.T, atol=1e-5)
    if variances[0] < -1e-5 * variances[-1] or not is_symmetric:
        raise InputError("covariance must be symmetric and positive semi-definite.")
    variances[variances < 1e-12 * variances[-1]] = 0
    root: np.ndarray = axes * np.sqrt(variances) @ axes.T * spread
    return root


def _thin_square_root(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_square_root` of the covariance of a few centred rows, as two thin factors."""
    spread = rows.std(axis=0)
    found = principal_axes(torch.from_numpy(rows / (spread + (spread == 0))))
    variances, axes = (part.numpy() for part in found)
    return axes * np.sqrt(variances), axes.T * spread


class BallMixture(Distribution):
    """A mixture of J uniform m-balls, each in its own linear or affine subspace.

    Parameters:
        bases: (J, m, dim), with orthonormal rows for each subspace.
        centres: (J, dim). The default is zero.
        radii: (J,). The default is 1.
        weights: The (J,) shares of the balls, which need not sum to 1. The default is equal shares.

    >>> BallMixture.random(50, m=1, components=20).sample(2000).shape
    torch.Size([2000, 50])
    """

    def __init__(
        self,
        bases: ArrayLike,
        *,
        centres: ArrayLike = None,
        radii: ArrayLike = None,
        weights: ArrayLike = None,
    ) -> None:
        given = as_tensor("bases", bases)
        if given.ndim != 3 or given.numel() == 0:
            raise InputError(f"bases must have shape (J, m, dim), not {tuple(given.shape)}.")
        axes = host_array("bases", given)
        self.bases = torch.from_numpy(axes)
        self.components, self.m, dim = given.shape
        if np.abs(axes @ axes.swapaxes(1, 2) - np.eye(self.m)).max() > 1e-5:
            raise InputError("bases must have orthonormal rows. Use torch.linalg.qr to get them.")
        centres = as_matrix("centres", axes[:, 0] * 0 if centres is None else centres, dim)
        if len(centres) != self.components:
            raise InputError(f"centres has {len(centres)} rows. Give one for each subspace.")
        shares, sizes = self._each("weights", weights), self._each("radii", radii)
        parts = zip(
            shares / shares.sum(),
            host_array("centres", centres),
            [(factor,) for factor in sizes[:, None, None] * axes],
            strict=True,
        )
        super().__init__(dim, [Component(*part) for part in parts])

    @classmethod
    def random(
        cls,
        dim: int,
        *,
        m: int,
        components: int,
        weights: ArrayLike = None,
        seed: Seed | None = None,
    ) -> Self:
        """Choose linear subspaces uniformly at random.

        Parameters:
            dim: The number of features.
            m: The dimension of each ball.
            components: The number of balls.
            weights: Their shares. The default is equal shares.
            seed: A number or a generator. The default advances torch's global generator.
        """
        dim, m = whole_number("dim", dim), whole_number("m", m)
        if m > dim:
            raise InputError(f"m is {m}, more than dim = {dim}. Lower m.")
        shape = (whole_number("components", components), dim, m)
        require_memory(32 * math.prod(shape), "This mixture", "Lower dim, m or components.")
        axes = np.linalg.qr(generator(seed, "subspaces").standard_normal(shape))[0]
        return cls(axes.swapaxes(1, 2), weights=weights)

    def _each(self, name: str, values: ArrayLike) -> np.ndarray:
        given = np.ones(self.components) if values is None else values
        numbers = host_array(name, as_vector(name, given, self.components, "subspace"))
        if numbers.min() < 0 or numbers.max() == 0:
            raise InputError(f"{name} must be zero or positive, and not all zero.")
        return numbers

    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return _ball_points(rng, n, self.m)

    def _tail(self, t: np.ndarray) -> tails.Tail:
        return tails.sphere_tail(self.m + 2, t)
