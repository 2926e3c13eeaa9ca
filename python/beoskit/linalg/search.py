"""Decides where a Krylov space grows next, and when its top eigenvalues can be trusted.

Small residuals show that the pairs found are eigenpairs, not that they are the largest. A start
may have almost nothing of the top eigenvector, and one Krylov sequence sees one copy of a repeated
eigenvalue. So every search ends with the same check, by a random unit vector r, the probe.

For an eigenpair (λ, u) above the Ritz values θ_i, u·y_i = u·leak_i / (λ − θ_i). Writing r in the
basis therefore bounds |u·r| by the length of one short vector, `_probe_leak`. The chance that a
random r has |u·r| < ε/√P is below ε. So once the bound is that small at a level just above the
wanted eigenvalues, there is no other above that level, but for that chance. If there is one, it
surfaces as a Ritz value, and the search goes on.

A search for one eigenvalue from no start begins at its probe. Any other draws a probe once the
wanted pairs have converged. That is independent of them, so they are left out of its bound.
"""

import math
import sys

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.randomness import Seed, generator
from beoskit.linalg.krylov import KrylovSpace, Ritz
from beoskit.linalg.operator import SymmetricOperator

# The most that the chance of missing an eigenvalue above the level can be.
_RISK = 1e-5
# The level lies this many tolerances above the last wanted eigenvalue, within these limits. The
# upper one leaves room for a residual of 0.1% in the promise of 1%.
_TOLERANCES_IN_MARGIN, _LEAST_MARGIN, _MOST_MARGIN = 10, 1e-5, 0.009
# A top eigenvalue near zero, as that of −H often is, takes its margin from the spectrum's size.
_LEAST_SHARE_OF_SCALE = 0.1
_SPARE_ROWS = 30
# A search from a random start seldom ends sooner, so it does not stop to look.
_FIRST_STEPS = 5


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
        self._size, self._k, self._tol, self._floor = operator.shape[0], k, tol, floor
        self._checks, self._rng = checks, generator(seed, "eigenvectors")
        self._probes = 0
        self._values_at_probe: np.ndarray | None = None
        self._fixed_level: float | None = None
        """After a restart, the probe's bound holds only at the level of that moment."""
        self.scale = 0.0
        """The size of the largest Ritz value seen."""

        start_count = 0 if starts is None else len(starts)
        self._most_done = max(2 * k, start_count) + _SPARE_ROWS
        capacity = min(self._most_done + start_count + k + 4, self._size)
        needed = capacity * (self._size * operator.dtype.itemsize + 32 * capacity)
        require_memory(needed, f"Finding {k:,} eigenpairs", "Lower k.", operator.device)
        self.space = KrylovSpace(operator, capacity, thorough=True)
        self._is_start_the_probe = starts is None and k == 1 and floor == math.inf
        if self._is_start_the_probe:
            self.space.tracked = self.space.add(self._random_unit())
        for start in () if starts is None else starts:
            self.space.add(start)

    def run(self, max_products: int) -> tuple[Ritz, bool]:
        """Return the Ritz pairs, and whether the search ended within `max_products`."""
        space = self.space
        ritz = self._begin(max_products)
        while True:
            self.scale = max(self.scale, abs(ritz.values[0]), abs(ritz.values[-1]))
            self._drop_overtaken_probe(ritz)
            if space.done >= self._most_done:
                self._restart(ritz)
            else:
                direction = self._next_direction(ritz)
                if direction is None or space.products >= max_products:
                    return ritz, direction is None
                space.expand(direction)
            ritz = space.ritz()

    def _begin(self, max_products: int) -> Ritz:
        """Multiply the starts, and random vectors if they are too few, until there are k pairs."""
        space = self.space
        first_rows = max(self._k, space.pending, _FIRST_STEPS * self._is_start_the_probe)
        first_rows = min(first_rows, max_products)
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
        if self._is_start_the_probe:
            leak = self._probe_leak(ritz, 0)
        else:
            leak = self._probe_leak(self._with_fresh_probe(ritz, slack), self._k)
        return leak if math.hypot(*leak) > _RISK / math.sqrt(self._size) else None

    def _with_fresh_probe(self, ritz: Ritz, slack: float) -> Ritz:
        """Draw a probe if there is none, or if the last has brought up a larger eigenvalue."""
        values, before = ritz.values[: self._k], self._values_at_probe
        if self._probes > self._k + 1 or not (before is None or (values > before + slack).any()):
            return ritz
        self._probes, self._values_at_probe, self._fixed_level = self._probes + 1, values, None
        self.space.tracked = self.space.add(self._random_unit())
        return self.space.ritz()

    def _drop_overtaken_probe(self, ritz: Ritz) -> None:
        """Give up a probe whose level is fixed, once the wanted eigenvalues have come near it."""
        if self._fixed_level is not None and self._room(ritz) < self._margin(ritz) / 2:
            self._is_start_the_probe, self._values_at_probe, self._fixed_level = False, None, None

    def _probe_leak(self, ritz: Ritz, first: int) -> np.ndarray:
        """Bound the probe's share of any eigenvector above the level, through pairs `first` on."""
        space = self.space
        gaps = np.maximum(self._boundary(ritz) - ritz.values[first:], 0) + self._room(ritz)
        shares = space.tracked[: space.done] @ ritz.vectors[:, first:]
        through_pairs = ritz.leaks[:, first:] / gaps @ shares
        leak: np.ndarray = through_pairs + space.tracked[space.done : space.done + space.pending]
        return leak

    def _boundary(self, ritz: Ritz) -> float:
        """Return the value above which every eigenvalue is wanted."""
        return min(float(ritz.values[self._k - 1]), self._floor)

    def _room(self, ritz: Ritz) -> float:
        """Return how far the level lies above the boundary."""
        if self._fixed_level is None:
            return self._margin(ritz)
        return self._fixed_level - self._boundary(ritz)

    def _margin(self, ritz: Ritz) -> float:
        asked = max(_TOLERANCES_IN_MARGIN * self._tol, _LEAST_MARGIN) * self.scale
        size = max(abs(float(ritz.values[0])), _LEAST_SHARE_OF_SCALE * self.scale)
        return max(min(asked, _MOST_MARGIN * size), sys.float_info.min)

    def _restart(self, ritz: Ritz) -> None:
        space = self.space
        keep = (self._k + space.done) // 2
        # The probe's share of the dropped pairs carries over to the pending rows.
        space.tracked[space.done : space.done + space.pending] = self._probe_leak(ritz, keep)
        self._fixed_level = self._boundary(ritz) + self._room(ritz)
        space.shrink(ritz, keep)

    def _random_unit(self) -> Tensor:
        """Return a random vector of length about 1. Uniform entries are the quickest to draw."""
        vector = self._rng.random(self._size, np.float32)
        vector -= 0.5
        vector *= math.sqrt(12 / self._size)
        return torch.from_numpy(vector)
