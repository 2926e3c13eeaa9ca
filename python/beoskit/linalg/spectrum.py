"""Stochastic estimates of the whole spectrum."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_tensor, convert
from beoskit._base.checks import positive_number, repeat_count, require_memory, whole_number
from beoskit._base.devices import float64_device, to_float64
from beoskit._base.errors import NotFiniteError
from beoskit._base.memory import memory_limit
from beoskit._base.plotting import axes_to_draw_on
from beoskit._base.randomness import Seed, generator
from beoskit.linalg.krylov import NOT_FINITE, KrylovSpace
from beoskit.linalg.operator import SymmetricOperator, as_operator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBERS_AT_ONCE = 1 << 22
# Few enough that little is wasted where a low rank ends the sequence early.
_STEPS_AT_ONCE = 10
_PROBES_AT_ONCE, _BYTES_OF_BASES = 32, 1 << 30


@dataclass(frozen=True)
class TraceEstimate:
    """The result of `estimate_trace`."""

    value: float
    standard_error: float
    products: int


@dataclass(frozen=True)
class SpectralDensity:
    """The result of `spectral_density`: point masses whose sum approximates the spectrum."""

    nodes: Tensor
    """Ascending, in float64."""
    weights: Tensor
    """The share of the eigenvalues that each node stands for. They sum to 1."""
    products: int

    def __call__(self, values: ArrayLike, *, width: float | None = None) -> Tensor:
        """Return the density, with each node spread into a Gaussian.

        Parameters:
            values: The eigenvalues at which to evaluate it.
            width: The Gaussians' standard deviation. The default is 1% of the spectrum's range.
        """
        at = convert("values", as_tensor("values", values), self.nodes.dtype, self.nodes.device)
        width = self._default_width() if width is None else positive_number("width", width)
        bumps = torch.exp(-(((at[..., None] - self.nodes) / width) ** 2) / 2)
        return bumps @ self.weights / (width * math.sqrt(2 * math.pi))

    def plot(self, ax: "Axes | None" = None, *, width: float | None = None) -> "Axes":
        """Draw the density on a logarithmic scale.

        Parameters:
            ax: The axes to draw on. The default is a new figure.
            width: The smoothing, as when the density is called.
        """
        width = self._default_width() if width is None else positive_number("width", width)
        values = np.linspace(
            self.nodes[0].item() - 5 * width, self.nodes[-1].item() + 5 * width, 2000
        )
        density = self(values, width=width).cpu().numpy()
        ax = axes_to_draw_on(ax)
        ax.semilogy(values, density)
        floor = min(1e-8 * density.max(), self(self.nodes[[0, -1]], width=width).min().item() / 10)
        ax.set(xlabel="Eigenvalue", ylabel="Density", ylim=(floor or None, 2 * density.max()))
        return ax

    def _default_width(self) -> float:
        return (self.nodes[-1] - self.nodes[0]).item() / 100 or 0.01


def estimate_trace(
    operator: SymmetricOperator | ArrayLike, *, probes: int = 100, seed: Seed = 0
) -> TraceEstimate:
    """Estimate the trace as the mean of zᵀHz over random sign vectors z (Hutchinson's method).

    Parameters:
        operator: A `Hessian`, a symmetric matrix, or a symmetric SciPy `LinearOperator`.
        probes: The number of vectors. Each takes one product.
        seed: Decides the vectors.
    """
    operator = as_operator(operator)
    probes, rng = repeat_count("probes", probes, least=2), generator(seed, "trace")
    size = max(_NUMBERS_AT_ONCE // operator.shape[0], 1)
    found = []
    for first in range(0, probes, size):
        signs = _signs(rng, min(size, probes - first), operator)
        found.append(to_float64(operator._multiply_rows(signs) * signs).sum(1))
    values = torch.cat(found)
    if not values.isfinite().all():
        raise NotFiniteError(NOT_FINITE)
    return TraceEstimate(values.mean().item(), values.std().item() / math.sqrt(probes), probes)


def spectral_density(
    operator: SymmetricOperator | ArrayLike, *, steps: int = 60, probes: int = 8, seed: Seed = 0
) -> SpectralDensity:
    """Estimate the density of eigenvalues by Lanczos quadrature, from random sign vectors.

    Probes are multiplied together: up to 32, and as many as can keep their vectors in 1 GiB and in
    an eighth of the memory.

    Parameters:
        operator: A `Hessian`, a symmetric matrix, or a symmetric SciPy `LinearOperator`.
        steps: The products for each probe. A probe keeps as many vectors, and gives as many nodes.
        probes: The number of random vectors.
        seed: Decides the vectors.

    >>> import beoskit as bk
    >>> H = bk.Hessian(bk.TwoLayerReLU([[1.0]], [0.0], [2.0], 0.0), [[1.0]], [2.0])
    >>> round(bk.spectral_density(H).nodes.max().item(), 6)
    10.0
    """
    operator = as_operator(operator)
    size, rng = operator.shape[0], generator(seed, "density")
    steps, probes = min(whole_number("steps", steps), size), repeat_count("probes", probes)
    needed = steps * (size * operator.dtype.itemsize + 32 * steps)
    require_memory(needed, f"A basis of {steps:,} vectors", "Lower steps.", operator.device)
    spare = min(_BYTES_OF_BASES, memory_limit(operator.device).size // 8)
    together = min(max(spare // needed, 1), _PROBES_AT_ONCE)
    found = []
    for first in range(0, probes, together):
        found += _quadratures(operator, steps, min(together, probes - first), rng)
    masses = np.concatenate(found, axis=1)
    nodes, weights = torch.from_numpy(masses[:, masses[0].argsort()]).to(
        float64_device(operator.device)
    )
    return SpectralDensity(nodes, weights / probes, len(nodes))


def _quadratures(
    operator: SymmetricOperator, steps: int, count: int, rng: np.random.Generator
) -> list[list[np.ndarray]]:
    """Return the nodes and weights of each of several probes, which are multiplied together."""
    spaces = [KrylovSpace(operator, steps + 1) for _ in range(count)]
    for space in spaces:
        space.add(_signs(rng, 1, operator)[0])
    while growing := [space for space in spaces if space.pending > 0 and space.done < steps]:
        KrylovSpace.expand_together(growing, min(steps - growing[0].done, _STEPS_AT_ONCE))
    return [[ritz.values, ritz.vectors[0] ** 2] for ritz in map(KrylovSpace.ritz, spaces)]


def _signs(rng: np.random.Generator, count: int, operator: SymmetricOperator) -> Tensor:
    signs = 2 * rng.integers(2, size=(count, operator.shape[0]), dtype=np.int8) - 1
    return torch.from_numpy(signs).to(operator.device, operator.dtype)
