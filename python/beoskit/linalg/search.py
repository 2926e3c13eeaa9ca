"""Decides where a Krylov space grows next, and when its top eigenvalues can be trusted.

Small residuals show that the pairs found are eigenpairs, not that they are the largest. A start
may have almost nothing of the top eigenvector, and one Krylov sequence sees one copy of a repeated
eigenvalue. So every search ends with the same check, by a random unit vector r, the probe.

The chance that r has |u·r| < ε/√P with a given unit vector u is below ε. So once `Probe` bounds
|u·r| by that much at a level just above the wanted eigenvalues, there is no other above that level,
but for that chance. If there is one, it surfaces as a Ritz value, and the search goes on.

A search for one eigenvalue from no start begins at its probe. Any other draws a probe once the
wanted pairs have converged. A hidden eigenvector is nearly orthogonal to those, so the bound is on
the rest of the probe.
"""

import itertools
import math
import sys

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.randomness import Seed, generator
from beoskit.linalg.krylov import KrylovSpace, Ritz
from beoskit.linalg.operator import SymmetricOperator
from beoskit.linalg.probe import Probe

# The most that the chance of missing an eigenvalue above the level can be.
_RISK = 1e-5
# The level lies this many tolerances above the last wanted eigenvalue, within these limits. The
# upper one leaves room for a residual of 0.1% in the promise of 1%.
_TOLERANCES_IN_MARGIN, _LEAST_MARGIN, _MOST_MARGIN = 10, 1e-5, 0.009
# A top eigenvalue near zero, as that of −H often is, takes its margin from the spectrum's size.
_LEAST_SHARE_OF_SCALE = 0.1
# Beyond two rows for each wanted pair, the basis has as many as fit in its budget, within limits.
_BYTES_OF_BASIS, _LEAST_SPARE_ROWS, _MOST_SPARE_ROWS = 1 << 28, 3, 30
# A search from a random start seldom ends sooner, so it does not stop to look. It goes on for
# longer where a product costs less than a look.
_FIRST_STEPS = 5


def _most_done(row_bytes: int, k: int, starts: int) -> int:
    """Return how many rows are multiplied before a restart."""
    needed = max(2 * k, starts)
    spare = _BYTES_OF_BASIS // row_bytes - needed
    return needed + min(max(spare, _LEAST_SPARE_ROWS), _MOST_SPARE_ROWS)


def basis_rows(row_bytes: int, k: int, starts: int, *, is_cold: bool) -> int:
    """Return how many vectors a search may hold. A cold search starts from one at random."""
    return _most_done(row_bytes, k, starts) + (1 if is_cold else starts + k + 4)


class TopSearch:
    """The search for the k largest eigenvalues, from the rows of `starts` or else at random.

    With a `floor`, it also ends with more than k Ritz values above that, or shows that no further
    eigenvalue is. Only a search whose values nobody is shown may leave out the check.
    """

    def __init__(
        self,
        operator: SymmetricOperator,
        k: int,
        tol: float,
        starts: Tensor | None,
        seed: Seed,
        *,
        floor: float = math.inf,
        checks: bool = True,
    ) -> None:
        self._operator = operator
        self._size, self._k, self._tol, self._floor = operator.shape[0], k, tol, floor
        self._checks, self._rng = checks, generator(seed, "eigenvectors")
        self._probe: Probe | None = None
        self._probes, self._changes_of_keep = 0, itertools.cycle([0, 1, -1])
        self._values_at_probe: np.ndarray | None = None
        self.scale = 0.0
        """The size of the largest Ritz value seen."""

        start_count = 0 if starts is None else len(starts)
        row_bytes = self._size * operator.dtype.itemsize
        self._is_start_the_probe = starts is None and k == 1 and floor == math.inf
        self._most_done = _most_done(row_bytes, k, start_count)
        rows = basis_rows(row_bytes, k, start_count, is_cold=self._is_start_the_probe)
        rows = min(rows, self._size)
        remedy = "Lower k." if k > 1 else "Choose fewer parameters, with Objective's parameters=."
        what = f"Finding {k:,} eigenpairs" if k > 1 else "Finding the top eigenpair"
        require_memory(rows * (row_bytes + 32 * rows), what, remedy, operator.device)
        self.space = KrylovSpace(operator, rows, thorough=True)
        if self._is_start_the_probe:
            self._probe = Probe(self.space, self.space.add(self._random_unit()))
        for start in () if starts is None else starts:
            self.space.add(start)

    def run(self, max_products: int) -> tuple[Ritz, bool]:
        """Return the Ritz pairs, and whether the search ended within `max_products`."""
        with self._operator._in_use():
            return self._run(max_products)

    def _run(self, max_products: int) -> tuple[Ritz, bool]:
        space, ritz = self.space, self._begin(max_products)
        while True:
            self.scale = max(self.scale, abs(ritz.values[0]), abs(ritz.values[-1]))
            if space.done >= self._most_done:
                self._restart(ritz)
            else:
                direction = self._next_direction(ritz)
                if direction is None or space.products >= max_products:
                    return ritz, direction is None
                self._expand(direction)
            ritz = space.ritz()

    def _begin(self, max_products: int) -> Ritz:
        """Multiply the starts, and random vectors if they are too few, until there are k pairs."""
        space = self.space
        ahead = self._operator._steps_ahead
        first_steps = _FIRST_STEPS + (ahead if ahead > 1 else 0)
        first_rows = max(self._k, space.pending, first_steps * self._is_start_the_probe)
        first_rows = min(first_rows, max_products, self._most_done)
        while space.done < first_rows and (space.pending > 0 or space.done < self._k):
            while space.pending == 0:
                space.add(self._random_unit())
            space.expand(expected=first_rows - space.done)
        return space.ritz()

    def _next_direction(self, ritz: Ritz) -> np.ndarray | None:
        """Return the combination of pending rows to multiply next, or None if all is done."""
        if (ritz.values[self._k :] > self._floor).any():
            return None
        slack = self._tol * self.scale
        for pair, residual in enumerate(ritz.residuals[: self._k]):
            if residual > slack:
                return ritz.leaks[:, pair]

        if not self._checks:
            return None
        if self._probe is None or self._has_risen(ritz, slack):
            self._draw_probe(ritz)
            ritz = self.space.ritz()
        assert self._probe is not None
        boundary = min(float(ritz.values[self._k - 1]), self._floor)
        leak = self._probe.leak(ritz, boundary, self._margin(ritz))
        return leak if math.hypot(*leak) > _RISK / math.sqrt(self._size) else None

    def _draw_probe(self, ritz: Ritz) -> None:
        """Add a random vector, and follow the part of it that the wanted pairs lack."""
        self._probes, self._values_at_probe = self._probes + 1, ritz.values[: self._k]
        coefficients, wanted = self.space.add(self._random_unit()), ritz.vectors[:, : self._k]
        coefficients[: len(wanted)] -= wanted @ (coefficients[: len(wanted)] @ wanted)
        self._probe = Probe(self.space, coefficients)

    def _has_risen(self, ritz: Ritz, slack: float) -> bool:
        """Say whether the probe has brought up a larger eigenvalue, so that a new one is needed."""
        if self._values_at_probe is None or self._probes > self._k + 1:
            return False
        return bool((ritz.values[: self._k] > self._values_at_probe + slack).any())

    def _margin(self, ritz: Ritz) -> float:
        asked = max(_TOLERANCES_IN_MARGIN * self._tol, _LEAST_MARGIN) * self.scale
        size = max(abs(float(ritz.values[0])), _LEAST_SHARE_OF_SCALE * self.scale)
        return max(min(asked, _MOST_MARGIN * size), sys.float_info.min)

    def _expand(self, direction: np.ndarray) -> None:
        if self.space.pending > 1:
            normal = self.space.turn_first_to(direction)
            if self._probe:
                self._probe.turn(normal)
        self.space.expand()

    def _restart(self, ritz: Ritz) -> None:
        # Keeping as many each time would drop the same values again and again, which stalls a
        # small basis.
        keep = (self._k + self.space.done) // 2 + next(self._changes_of_keep)
        if self._probe:
            self._probe.shrink(ritz, keep)
        self.space.shrink(ritz, keep)

    def _random_unit(self) -> Tensor:
        """Return a random vector of length about 1. Uniform entries are the quickest to draw."""
        vector = self._rng.random(self._size, np.float32)
        vector -= 0.5
        vector *= math.sqrt(12 / self._size)
        return torch.from_numpy(vector)
