"""Follows the top eigenvalues of a Hessian that changes slowly."""

import numpy as np
from torch import Tensor

from beoskit._base.checks import positive_number, whole_number
from beoskit._base.randomness import Seed, seed_number
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.operator import SymmetricOperator

# A warm start is checked by a random probe, which alone takes about as long as a short cold search.
_PRODUCTS_WHEN_SHORT = 10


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

    def measure(self, hessian: SymmetricOperator, step: int) -> list[float]:
        """Return the eigenvalues, largest first."""
        fits = self.vectors is not None and len(self.vectors) == hessian.shape[0]
        # An old probe is part of the warm start, so each step needs a new one.
        top = top_eigenpairs(
            hessian,
            self._k,
            tol=self._tol,
            start=self.vectors if fits else None,
            seed=self._seed + step,
        )
        is_short = self._k == 1 and top.products <= _PRODUCTS_WHEN_SHORT
        self.vectors = None if is_short else top.vectors
        return top.values.tolist()
