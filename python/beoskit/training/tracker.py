"""Follows the top eigenvalues of a Hessian that changes slowly."""

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import positive_number, whole_number
from beoskit._base.randomness import Seed, generator, seed_number
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.krylov import KrylovSpace
from beoskit.linalg.operator import SymmetricOperator

# A warm start is checked by a random probe, which alone takes about as long as a short cold search.
_PRODUCTS_WHEN_SHORT = 10
# From a good start, this many products give about 1% even with many eigenvalues at the edge.
# Stopping at a residual of 1% takes as many, and now and then settles on the second eigenvalue.
_PRODUCTS_IN_ESTIMATE = 12
_MOST_RESIDUAL_IN_ESTIMATE = 0.05


def is_due(steps: np.ndarray, every: int) -> np.ndarray:
    """Say which steps are measured.

    At the edge of stability a run oscillates with period 2. An odd stride meets both phases; an
    even one would see only one, so it takes the following step too.
    """
    due: np.ndarray = steps % every <= (1 if every % 2 == 0 else 0)
    return due


class EigenTracker:
    """Starts each search from the last one's eigenvectors, unless that one was short."""

    def __init__(self, top_k: int, tol: float, seed: Seed) -> None:
        self._tol = positive_number("tol", tol)
        self._seed = seed_number(seed)
        self._k = whole_number("top_k", top_k)
        self.vectors: Tensor | None = None

    @property
    def is_rough(self) -> bool:
        """Whether the tolerance is far above the errors of a Hessian made in float32."""
        return self._tol >= 1e-3

    @property
    def columns(self) -> list[str]:
        """The names of the eigenvalues in a history."""
        return ["sharpness", *(f"eigenvalue_{rank}" for rank in range(2, self._k + 1))]

    def measure(
        self, hessian: SymmetricOperator, step: int, gradient: Tensor | None = None
    ) -> list[float]:
        """Return the eigenvalues, largest first. Give the gradient where products are dear."""
        if self.vectors is not None and len(self.vectors) != hessian.shape[0]:
            self.vectors = None
        # An old probe is part of the warm start, so each step needs a new one.
        seed = self._seed + step
        if gradient is not None and self.is_rough and self._k == 1:
            value = self._estimate(hessian, gradient, seed)
            if value is not None:
                return [value]
        top = top_eigenpairs(hessian, self._k, tol=self._tol, start=self.vectors, seed=seed)
        is_short = self._k == 1 and top.products <= _PRODUCTS_WHEN_SHORT
        self.vectors = None if is_short else top.vectors
        return top.values.tolist()

    def _estimate(self, hessian: SymmetricOperator, gradient: Tensor, seed: int) -> float | None:
        """Take a fixed number of Lanczos steps. Return None if they plainly were too few.

        At the edge the gradient lies mostly along the top eigenvectors. The random part of the
        start finds one that neither it nor the last eigenvector has.
        """
        noise = generator(seed, "eigenvectors").standard_normal(len(gradient), np.float32)
        start = _unit(gradient)
        if self.vectors is not None:
            last = self.vectors[:, 0].to(start)
            start += last if (last * start).sum() >= 0 else -last
        space = KrylovSpace(hessian, _PRODUCTS_IN_ESTIMATE + 1)
        space.add(start + _unit(torch.from_numpy(noise)).to(start))
        while space.pending and space.done < _PRODUCTS_IN_ESTIMATE:
            space.expand()
        ritz = space.ritz()
        self.vectors = space.vectors(ritz.vectors[:, :1]).T
        value = float(ritz.values[0])
        return value if ritz.residuals[0] <= _MOST_RESIDUAL_IN_ESTIMATE * abs(value) else None


def _unit(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=0)
