"""Decides where a Krylov space grows next, and when its top eigenvalues can be trusted.

Small residuals show that the pairs found are eigenpairs, not that they are the largest. A warm
start may be orthogonal to the top eigenvector, and one Krylov sequence sees one copy of a repeated
eigenvalue. So once the wanted pairs have converged, a fresh random unit vector r probes for more.

For an eigenpair (λ, u) above the Ritz values θ_i, u·y_i = u·leak_i / (λ − θ_i). Writing r in the
basis therefore bounds |u·r| by the length of one short vector, `_probe_leak`. A random r has
|u·r| ≈ 1/√P, so when the bound is far below that, no such u exists. If one does exist it surfaces
as a Ritz value, converges, and a new probe starts.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.randomness import Seed, generator, seed_number
from beoskit.linalg.krylov import KrylovSpace, Ritz
from beoskit.linalg.operator import SymmetricOperator

# About the most that the chance of a probe missing a hidden eigenvector can be.
_RISK = 1e-3
_SPARE_ROWS = 30
# After fewer products a random start has seldom converged, but where nearly all the eigenvalues lie
# in one or two tight clusters it can seem to have.
_LEAST_WHEN_COLD = 3
# An operator's own start is already rid of the cluster at zero. But unless the tolerance is loose,
# it is not worth stopping to look so soon.
_LEAST_WHEN_LEANING, _LOOSE = 2, 1e-3


class TopSearch:
    """The search for the k largest eigenvalues."""

    def __init__(
        self, operator: SymmetricOperator, k: int, tol: float, starts: Tensor | None, seed: Seed
    ) -> None:
        self._operator = operator
        self._size = operator.shape[0]
        self._k = k
        self._tol = tol
        self._seed = seed_number(seed)
        self._is_warm = starts is not None
        self._probes = 0
        self._values_at_probe: np.ndarray | None = None
        self.scale = 0.0
        """The size of the largest Ritz value seen."""

        start_count = 0 if starts is None else len(starts)
        self._most_done = max(2 * k, start_count) + _SPARE_ROWS
        capacity = min(self._most_done + start_count + k + 3, self._size)
        needed = capacity * (self._size * operator.dtype.itemsize + 32 * capacity)
        require_memory(needed, f"Finding {k:,} eigenpairs", "Lower k.", operator.device)
        self.space = KrylovSpace(operator, capacity)
        for start in () if starts is None else starts:
            self.space.add(start)

    def run(self, max_products: int) -> tuple[Ritz, bool]:
        """Return the Ritz pairs, and whether the search ended within `max_products`."""
        space = self.space
        ritz = None if self._is_warm or self._k > 1 else self._begin_leaning(max_products)
        ritz = ritz or self._begin(max_products)
        while True:
            self.scale = max(self.scale, abs(ritz.values[0]), abs(ritz.values[-1]))
            if space.done >= self._most_done:
                self._restart(ritz)
            else:
                direction = self._next_direction(ritz)
                if direction is None or space.products >= max_products:
                    return ritz, direction is None
                space.expand(direction)
            ritz = space.ritz()

    def _begin(self, max_products: int) -> Ritz:
        """Multiply the given starts, or else random ones, until there are k pairs."""
        space = self.space
        left = max_products - space.products
        first_rows = min(max(self._k, space.pending), left)
        least = 0 if self._is_warm else min(_LEAST_WHEN_COLD, left)
        while space.done < first_rows:
            while space.pending == 0:
                space.add(self._random_unit())
            space.expand(expected=max(first_rows, least) - space.done)
        while space.pending > 0 and space.done < least:
            space.expand()
        return space.ritz()

    def _begin_leaning(self, max_products: int) -> Ritz | None:
        """Try the operator's own start, and leave the space empty if that cannot be trusted."""
        space = self.space
        can_start_again = max_products >= 2 * _LEAST_WHEN_COLD
        start = self._operator._draw_start(self._seed) if can_start_again else None
        if start is None:
            return None
        space.add(start.vector)
        least = _LEAST_WHEN_LEANING if self._tol >= _LOOSE else _LEAST_WHEN_COLD
        while space.pending > 0 and space.done < least:
            space.expand(expected=least - space.done)
        if space.done > 0 and (ritz := space.ritz()).values[0] >= start.fair_above:
            return ritz
        space.clear()
        return None

    def _next_direction(self, ritz: Ritz) -> np.ndarray | None:
        slack = self._tol * self.scale
        for pair, residual in enumerate(ritz.residuals[: self._k]):
            if residual > slack:
                return ritz.leaks[:, pair]
        if self._k == 1 and not self._is_warm:
            return None  # the one sequence began at a random vector, and is its own probe

        values = ritz.values[: self._k]
        found_more = self._values_at_probe is None or (values > self._values_at_probe + slack).any()
        if found_more and self._probes <= self._k:
            self._probes += 1
            self._values_at_probe = values
            self.space.tracked = self.space.add(self._random_unit())
            ritz = self.space.ritz()
        leak = self._probe_leak(ritz, self._k)
        return leak if np.linalg.norm(leak) > _RISK / math.sqrt(self._size) else None

    def _probe_leak(self, ritz: Ritz, first: int) -> np.ndarray:
        """Bound the probe's share of any eigenvector above the wanted, through pairs `first` on."""
        space = self.space
        slack = max(self._tol * self.scale, np.finfo(float).tiny)
        gaps = ritz.values[self._k - 1] + slack - ritz.values[first:]
        # A converged copy of the last wanted eigenvalue need not converge any further.
        least_gaps = [slack / _RISK if size <= slack else slack for size in ritz.residuals[first:]]
        shares = space.tracked[: space.done] @ ritz.vectors[:, first:]
        through_pairs = ritz.leaks[:, first:] / np.maximum(gaps, least_gaps) @ shares
        leak: np.ndarray = through_pairs + space.tracked[space.done : space.done + space.pending]
        return leak

    def _restart(self, ritz: Ritz) -> None:
        space = self.space
        keep = (self._k + space.done) // 2
        # The probe's share of the dropped pairs carries over to the pending rows.
        space.tracked[space.done : space.done + space.pending] = self._probe_leak(ritz, keep)
        space.shrink(ritz, keep)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return generator(self._seed, "eigenvectors")

    def _random_unit(self) -> Tensor:
        """Return a random vector of length about 1. Uniform entries are the quickest to draw."""
        vector = self._rng.random(self._size, np.float32)
        vector -= 0.5
        vector *= math.sqrt(12 / self._size)
        return torch.from_numpy(vector)
