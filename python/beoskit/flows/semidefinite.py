"""Minimises a convex quadratic over small positive semidefinite matrices.

A symmetric matrix is packed as its upper triangle by rows, with the entries off the diagonal times
√2, so that packed vectors have the inner products of their matrices.
"""

import math

import numpy as np

_TOLERANCE = 1e-8
# A singular problem may converge too slowly for that. One without a minimum stays far above this.
_LAST_TOLERANCE = 1e-4
_MOST_ITERATIONS, _ITERATIONS_FOR_BALANCE = 20_000, 20
_IMBALANCE = 5


class Triangle:
    """The packing of symmetric matrices of one size."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.rows, self.columns = np.triu_indices(size)
        self.weights = np.where(self.rows == self.columns, 1, math.sqrt(2))

    def pack(self, matrix: np.ndarray) -> np.ndarray:
        """Return a symmetric matrix as a vector."""
        packed: np.ndarray = matrix[self.rows, self.columns] * self.weights
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        """Return the symmetric matrix that a packed vector stands for."""
        matrix = np.empty((self._size, self._size))
        matrix[self.rows, self.columns] = matrix[self.columns, self.rows] = packed / self.weights
        return matrix

    def project(self, packed: np.ndarray) -> np.ndarray:
        """Return the nearest positive semidefinite matrix, packed."""
        values, vectors = np.linalg.eigh(self.unpack(packed))
        return self.pack(vectors * values.clip(min=0) @ vectors.T)

    def is_semidefinite(self, packed: np.ndarray) -> bool:
        """Say whether no eigenvalue is negative."""
        return bool((np.linalg.eigvalsh(self.unpack(packed)) >= 0).all())


def minimise(linear: np.ndarray, quadratic: np.ndarray, triangle: Triangle) -> np.ndarray | None:
    """Return the packed X ⪰ 0 that minimises ⟨linear, X⟩ + ½⟨X, quadratic X⟩, or None if none does.

    There the slack S = linear + quadratic X is also semidefinite, and ⟨X, S⟩ = 0.
    """
    if triangle.is_semidefinite(linear):
        return np.zeros_like(linear)
    curvatures, axes = np.linalg.eigh(quadratic)
    if curvatures[-1] <= 0:
        return None
    if curvatures[0] > _TOLERANCE * curvatures[-1]:
        unconstrained: np.ndarray = axes @ (-linear @ axes / curvatures)
        if triangle.is_semidefinite(unconstrained):
            return unconstrained
    size = np.linalg.norm(linear)
    found = _admm(linear / size, curvatures.clip(min=0) / curvatures[-1], axes, triangle)
    return None if found is None else found * (size / curvatures[-1])


def _admm(
    linear: np.ndarray, curvatures: np.ndarray, axes: np.ndarray, triangle: Triangle
) -> np.ndarray | None:
    """Alternate between the quadratic and the cone. Both terms have been scaled to a norm of 1."""
    penalty = math.sqrt(max(curvatures[0], _TOLERANCE))
    feasible, slack = np.zeros_like(linear), np.zeros_like(linear)
    for iteration in range(1, _MOST_ITERATIONS):
        free = axes @ ((penalty * feasible + slack - linear) @ axes / (curvatures + penalty))
        before, feasible = feasible, triangle.project(free - slack / penalty)
        slack += penalty * (feasible - free)
        # Both are semidefinite and they are orthogonal, so only this condition is left to meet.
        error = np.linalg.norm(linear + axes @ (feasible @ axes * curvatures) - slack)
        if error < _TOLERANCE:
            return feasible
        if iteration % _ITERATIONS_FOR_BALANCE == 0:
            primal = np.linalg.norm(feasible - free) * np.linalg.norm(slack)
            dual = penalty * np.linalg.norm(feasible - before) * np.linalg.norm(feasible)
            if max(primal, dual) > _IMBALANCE * min(primal, dual):
                penalty = np.clip(penalty * (2 if primal > dual else 0.5), _TOLERANCE, 1)
    return feasible if error < _LAST_TOLERANCE else None
