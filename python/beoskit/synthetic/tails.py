"""One coordinate ξ of an isotropic law, beyond thresholds t ≥ 0.

Each function returns the mass P(ξ > t) and the margin E[(ξ − t)₊], accurate relative to their own
size however far out t is.
"""

import numpy as np
from scipy import special

Tail = tuple[np.ndarray, np.ndarray]

# The tanh-sinh rule on (0, 1), with each node's distance from both ends.
_STEPS = np.arange(-256, 257) / 64
_NODES, _COMPLEMENTS = (special.expit(sign * np.pi * np.sinh(_STEPS)) for sign in (1, -1))
_WEIGHTS = np.pi / 64 * np.cosh(_STEPS) * _NODES * _COMPLEMENTS
_THRESHOLDS_AT_ONCE = 2048


def sphere_tail(dim: int, t: np.ndarray) -> Tail:
    """Return the tail of the sphere in R^dim. An m-ball's is that of the sphere in R^(m + 2)."""
    t = np.minimum(t, 1)
    if dim == 1:
        return (t < 1) / 2, (1 - t) / 2
    a, z = (dim - 1) / 2, (1 - t) / 2
    # The margin is a multiple of ₂F₁(2, 2a + 1; a + 2; z), whose terms are all positive. SciPy's
    # hyp2f1 fails from about a = 50, and the closed form cancels in the tail.
    term, series, k = np.ones_like(z), np.ones_like(z), 0
    while (term > 1e-18 * series).any():
        term *= (k + 2) / (k + 1) * (2 * a + 1 + k) / (a + 2 + k) * z
        series += term
        k += 1
    log_power = special.xlog1py(a + 1, -t) + special.xlog1py(a + 1, t)
    margin = np.exp(log_power - special.betaln(0.5, a)) * series / (4 * a * (a + 1))
    return special.betainc(a, a, z), margin


def beta_radial_tail(dim: int, alpha: float, t: np.ndarray) -> Tail:
    """Return the tail of a uniform direction times a radius with P(R > 1 − ε) = ε^α."""
    t = np.minimum(t, 1)
    if dim == 1:
        return (1 - t) ** alpha / 2, (1 - t) ** (alpha + 1) / (2 * alpha + 2)
    distinct, places = np.unique(t, return_inverse=True)
    tails = np.zeros((2, len(distinct)))
    for first in range(0, np.count_nonzero(distinct < 1), _THRESHOLDS_AT_ONCE):
        rows = first + np.flatnonzero(distinct[first : first + _THRESHOLDS_AT_ONCE] < 1)
        tails[:, rows] = _over_cosines((dim - 1) / 2, alpha, distinct[rows, None])
    mass, margin = tails[:, places.reshape(t.shape)]
    return mass, margin


def _over_cosines(a: float, alpha: float, t: np.ndarray) -> Tail:
    """Integrate over the direction's cosine c from t to 1, given which P(Rc > t) = (1 − t/c)^α."""
    excess, to_pole = (1 - t) * _NODES, (1 - t) * _COMPLEMENTS
    cosine = t + excess
    log_density = (a - 1) * np.log(to_pole * (1 + cosine)) - special.betaln(0.5, a)
    terms = (1 - t) * _WEIGHTS * np.exp(log_density + alpha * np.log(excess / cosine))
    return terms.sum(1), (terms * excess).sum(1) / (alpha + 1)


def normal_tail(t: np.ndarray) -> Tail:
    """Return the tail of the standard normal law."""
    t = np.minimum(t, 40)  # beyond this both are zero in float64
    density = np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
    mills_ratio = np.sqrt(np.pi / 2) * special.erfcx(t / np.sqrt(2))
    return density * mills_ratio, density * (1 - t * mills_ratio)
