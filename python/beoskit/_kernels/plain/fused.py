"""The definition of a point's side: a float64 chain of fused multiply-adds.

Torch promises neither a fused multiply-add nor the order of a sum. NumPy rounds each operation on
its own and accumulates in order, and a fused one can be built from those.
"""

import math
from fractions import Fraction

import numpy as np

# With factors between this and its inverse, no step of `_fused_step` overflows or underflows.
_SMALLEST_SAFE = 2.0**-450


def fused_dots(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return u_i·x_i for each pair of rows: start at 0, and add each product with one rounding."""
    with np.errstate(all="ignore"):
        if u.dtype == np.float32:  # whose products are exact in float64
            return np.add.accumulate(u.astype(np.float64) * x, axis=1)[:, -1]
        totals = np.zeros(len(u))
        for a, b in zip(u.T, x.T, strict=True):
            totals = _fused_step(a, b, totals)
    sizes = np.abs(np.hstack([u, x]))
    is_extreme = (sizes > 1 / _SMALLEST_SAFE) | ((sizes < _SMALLEST_SAFE) & (sizes > 0))
    for i in np.flatnonzero(is_extreme.any(1) & np.isfinite(sizes).all(1)):
        totals[i] = _in_fractions(u[i].tolist(), x[i].tolist())
    return totals


def _fused_step(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return a b + c rounded once, by Boldo and Melquiond's method.

    It is high + low + error exactly. Rounding low to an odd last bit, where it is inexact, keeps
    the final sum from landing on a tie that the exact value misses.
    """
    (a_high, a_low), (b_high, b_low), rounded = _halves(a), _halves(b), a * b
    lost = a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low
    high, rest = _exact_sum(c, rounded)
    low, error = _exact_sum(rest, lost)
    is_even = low.view(np.int64) & 1 == 0
    odd = np.where(is_even & (error != 0), np.nextafter(low, np.copysign(np.inf, error)), low)
    total: np.ndarray = high + odd
    return total


def _halves(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split numbers into two parts of 26 bits each."""
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _exact_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a + b, and what its rounding lost."""
    total = a + b
    added = total - a
    return total, (a - (total - added)) + (b - added)


def _in_fractions(u: list[float], x: list[float]) -> float:
    total = 0.0
    for a, b in zip(u, x, strict=True):
        exact = Fraction(a) * Fraction(b) + Fraction(total)
        try:
            total = float(exact)
        except OverflowError:
            return math.inf if exact > 0 else -math.inf
    return total
