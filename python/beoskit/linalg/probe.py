"""Bounds how much a random vector can hold of any eigenvector above a level.

For an eigenpair (λ, u) above the Ritz values θ_i, u·y_i = u·leak_i / (λ − θ_i). Writing a vector r
in the basis therefore bounds |u·r| by the length of one short vector of coefficients on the pending
rows. A restart drops some pairs, and carries their share of r over to the pending rows by the same
formula. That depends on the level, so the moves are kept, and are made again if the level changes.
"""

import math
from collections.abc import Callable

import numpy as np

from beoskit.linalg.krylov import KrylovSpace, Ritz


class Probe:
    """The random vector of the check for a hidden eigenvalue, as coefficients in a space."""

    def __init__(self, space: KrylovSpace, coefficients: np.ndarray) -> None:
        self._space, self._first = space, coefficients
        self._moves: list[Callable[[], None]] = []
        self._coefficients, self._moves_made = coefficients.copy(), 0
        self._level = self._least_gap = math.nan

    def turn(self, normal: np.ndarray) -> None:
        """Update the coefficients for a reflection of the space's pending rows."""
        pending = self._space.pending_rows

        def move() -> None:
            self._coefficients[pending] -= normal * (normal @ self._coefficients[pending])

        self._moves.append(move)

    def shrink(self, ritz: Ritz, keep: int) -> None:
        """Update the coefficients for a restart that will keep this many Ritz pairs."""

        def move() -> None:
            kept = self._coefficients[: len(ritz.values)] @ ritz.vectors[:, :keep]
            moved = np.concatenate([kept, self._leak(ritz, keep)])
            self._coefficients = np.pad(moved, (0, len(self._first) - len(moved)))

        self._moves.append(move)

    def leak(self, ritz: Ritz, boundary: float, margin: float) -> np.ndarray:
        """Return the bound for a level that lies a little less than a margin above a boundary."""
        if not 0.9 * margin <= self._level - boundary <= margin:
            self._level, self._least_gap = boundary + 0.95 * margin, 0.9 * margin
            self._coefficients, self._moves_made = self._first.copy(), 0
        for move in self._moves[self._moves_made :]:
            move()
        self._moves_made = len(self._moves)
        return self._leak(ritz, 0)

    def _leak(self, ritz: Ritz, first: int) -> np.ndarray:
        pending, done = ritz.leaks.shape
        gaps = np.maximum(self._level - ritz.values[first:], self._least_gap)
        shares = self._coefficients[:done] @ ritz.vectors[:, first:]
        own = self._coefficients[done : done + pending]
        leak: np.ndarray = ritz.leaks[:, first:] / gaps @ shares + own
        return leak
