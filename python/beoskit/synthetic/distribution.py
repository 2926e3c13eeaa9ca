"""What every distribution can do: be sampled, and give its population weight.

Each is a mixture of components c + ξF, for a centre c, a matrix F and one isotropic law of ξ.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, float_dtype, working_device
from beoskit._base.checks import require_memory, whole_number
from beoskit._base.devices import HOST, float64_device
from beoskit._base.randomness import Seed, generator
from beoskit.geometry.hyperplanes import Hyperplanes

_NUMBERS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Component:
    """One part of a mixture."""

    weight: float
    centre: np.ndarray
    factors: tuple[np.ndarray, ...]
    """F is `scale` times their product, so that a low rank or the identity takes no d×d matrix."""
    scale: float = 1.0

    def place(self, local: np.ndarray) -> np.ndarray:
        """Return c + ξF for each row ξ."""
        for factor in self.factors:
            # Unlike a matrix product, einsum gives the same bits for any number of threads.
            local = np.einsum("im,md->id", local, factor)
        placed: np.ndarray = self.centre + self.scale * local
        return placed

    def project(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return uFᵀ and uFᵀF for each row u."""
        local = self.scale * reduce(np.matmul, [factor.T for factor in self.factors[::-1]], u)
        return local, self.scale * reduce(np.matmul, self.factors, local)


class Distribution(ABC):
    """A law on R^dim."""

    def __init__(self, dim: int, components: list[Component] | None = None) -> None:
        self.dim = whole_number("dim", dim)
        require_memory(32 * self.dim, f"A point of {self.dim:,} dimensions", "Lower dim.")
        self._components = components or [Component(1, np.zeros(self.dim), ())]

    def sample(
        self, n: int, *, seed: Seed | None = None, dtype: torch.dtype | None = None
    ) -> Tensor:
        """Draw (n, dim) points on the CPU.

        Parameters:
            n: The number of points.
            seed: A number or a generator. The default advances torch's global generator.
            dtype: float32 or float64. The default is torch's.
        """
        return self.sample_with_labels(n, seed=seed, dtype=dtype)[0]

    def sample_with_labels(
        self, n: int, *, seed: Seed | None = None, dtype: torch.dtype | None = None
    ) -> tuple[Tensor, Tensor]:
        """Draw the points that `sample` would, and the (n,) index of each one's component.

        Parameters:
            n, seed, dtype: As for `sample`.
        """
        return self._draw(generator(seed, "sample"), n, float_dtype(dtype))

    def halfspace_weight(self, u: ArrayLike, t: ArrayLike) -> Tensor:
        """Return the population weight g_P(u, t), always in float64, where the far tail fits.

        Parameters:
            u, t: The directions and thresholds, as for `beoskit.halfspace_weight`.

        >>> import beoskit as bk
        >>> round(256 * bk.Sphere(3).halfspace_weight([[1.0, 0.0, 0.0]], 0.5).item(), 9)
        5.0
        """
        planes = Hyperplanes(u, t, self.dim)
        count, levels = planes.grid_shape
        require_memory(8 * count * levels, f"Keeping {count * levels:,} results", "Split u.")
        g = torch.empty(planes.grid_shape, dtype=torch.float64, device=HOST)
        size = max(_NUMBERS_AT_ONCE // max(levels * self.dim, 1), 1)
        for rows, directions, grid in planes.tiles(g.dtype, g.device, size):
            norms = np.hypot.reduce(np.abs(directions.numpy()), axis=1, keepdims=True)
            units, offsets = directions.numpy() / norms, grid.numpy() / norms
            sides = self._one_sided(units, offsets), self._one_sided(-units, -offsets)
            g[rows] = torch.from_numpy(np.minimum(*sides))
        return g.view(planes.shape).to(float64_device(working_device(*planes.arrays)))

    @abstractmethod
    def _draw_isotropic(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Draw n copies of ξ."""

    @abstractmethod
    def _tail(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mass and margin of one coordinate of ξ beyond t ≥ 0."""

    def _draw(self, rng: np.random.Generator, n: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        n = whole_number("n", n)
        require_memory(32 * n * self.dim, f"A sample of {n:,} points", "Lower n.")
        weights = np.array([component.weight for component in self._components])
        labels = rng.choice(len(weights), n, p=weights if np.ptp(weights) > 0 else None)
        local, points = self._draw_isotropic(rng, n), np.empty((n, self.dim))
        for label, part in enumerate(self._components):
            points[labels == label] = part.place(local[labels == label])
        return torch.from_numpy(points).to(dtype), torch.from_numpy(labels)

    def _one_sided(self, u: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return g̃ = margin · sqrt(mass² + ‖E[X; u·X > t]‖²), for unit u and a (Q, T) grid."""
        mass, margin, moment = np.zeros_like(t), np.zeros_like(t), np.zeros((*t.shape, self.dim))
        for part in self._components:
            local, along = part.project(u)
            spread = np.linalg.norm(local, axis=1, keepdims=True)
            along /= spread + (spread == 0)
            offset = t - u @ part.centre[:, None]
            distance = np.abs(offset) / np.maximum(spread, 1e-150)
            far_mass, far_margin = (value * (spread > 0) for value in self._tail(distance))
            own_mass = np.where(offset >= 0, far_mass, 1 - far_mass)
            mass += part.weight * own_mass
            margin += part.weight * (spread * far_margin + np.maximum(-offset, 0))
            moment += (part.weight * own_mass)[..., None] * part.centre
            moment += (part.weight * (far_margin + distance * far_mass))[..., None] * along[:, None]
        g: np.ndarray = margin * np.sqrt(mass**2 + np.einsum("qtj,qtj->qt", moment, moment))
        return g

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"
