"""Follows every eigenvalue above some level, through Hessians that differ only a little.

`top_eigenpairs` spends most of a warm search on proving that nothing larger is hidden. Here a few
guards, the next eigenvectors below the level, see what is coming, and that proof is only periodic.
"""

import math

import numpy as np
from torch import Tensor

from beoskit._base.randomness import generator
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.krylov import KrylovSpace, Ritz
from beoskit.linalg.operator import SymmetricOperator

_GUARDS = 1
_CALLS_FOR_SEARCH = 40
_TOL, _SEARCH_TOL = 1e-3, 1e-2
# A guard's residual may be this share of its distance below the level.
_GUARD_SLACK = 0.1
_SPARE_ROWS = 30


class LeadingPairs:
    """The top eigenpair, and any others above `level`."""

    def __init__(self, seed: int, level: float = math.inf) -> None:
        self._level, self._rng = level, generator(seed, "leading pairs")
        self._vectors: Tensor | None = None
        self._calls = 0

    def follow(self, hessian: SymmetricOperator) -> tuple[np.ndarray, Tensor]:
        """Return the values, largest first, and their vectors as rows."""
        vectors = self._vectors
        if vectors is None or self._calls % _CALLS_FOR_SEARCH == 0:
            vectors = self._search(hessian, vectors, 1 + _GUARDS)
        self._calls += 1
        while True:
            values, vectors = self._refine(hessian, vectors)
            wanted = max(int((values > self._level).sum()), 1)
            if len(vectors) >= min(wanted + _GUARDS, hessian.shape[0]):
                self._vectors = vectors[: wanted + _GUARDS + 1]
                return values[:wanted], vectors[:wanted]
            vectors = self._search(hessian, vectors, wanted + _GUARDS)

    def _search(self, hessian: SymmetricOperator, known: Tensor | None, least: int) -> Tensor:
        count = min(max(least, 0 if known is None else len(known)), hessian.shape[0])
        start = None if known is None else known.T
        top = top_eigenpairs(hessian, count, tol=_SEARCH_TOL, start=start, seed=self._rng)
        return top.vectors.T

    def _refine(self, hessian: SymmetricOperator, vectors: Tensor) -> tuple[np.ndarray, Tensor]:
        count = len(vectors)
        space = KrylovSpace(hessian, min(3 * count + _SPARE_ROWS, hessian.shape[0]))
        for vector in vectors:
            space.add(vector)
        while space.done < count:
            space.expand()
        while (pair := self._first_unsettled(ritz := space.ritz(), count)) is not None:
            if space.done >= 2 * count + _SPARE_ROWS:
                space.shrink(ritz, count + _SPARE_ROWS // 2)
            else:
                space.expand(ritz.leaks[:, pair])
        return ritz.values[:count], space.vectors(ritz.vectors[:, :count])

    def _first_unsettled(self, ritz: Ritz, count: int) -> int | None:
        slack = _TOL * max(abs(ritz.values[0]), abs(ritz.values[-1]))
        below = min(self._level, ritz.values[0]) - ritz.values[:count]
        unsettled = np.flatnonzero(ritz.residuals[:count] > np.maximum(slack, _GUARD_SLACK * below))
        return int(unsettled[0]) if len(unsettled) else None
