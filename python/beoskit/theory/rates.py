"""The paper's rates. They are upper bounds with unknown constants, so a gap may fall faster."""

import math

from beoskit._base.checks import one_of, positive_number, whole_number
from beoskit._base.errors import InputError


def gap_exponent(setting: str, dim: int) -> float:
    """Return the exponent a in Table 1's bound, gap ≲ n^(−a), whose constants are unknown.

    Parameters:
        setting: "path_norm" for any data and a bounded path norm, or else the data of a network
            below the edge: "ball", "sphere", or "mixture" of balls.
        dim: The data's dimension. For a mixture, it is the balls' own m.

    >>> gap_exponent("ball", 1), gap_exponent("mixture", 3), gap_exponent("sphere", 50)
    (0.4, 0.1, 0.0)
    """
    dim = whole_number("dim", dim)
    exponents = {
        "path_norm": (dim + 3) / (4 * dim + 6),
        "ball": 2 / 5 if dim == 1 else 1 / (2 * dim + 4),
        "mixture": 1 / (2 * dim + 4),
        "sphere": 0.0,
    }
    return exponents[one_of("setting", setting, exponents)]


def mixture_bound_shape(
    n: int, *, m: int, components: int, lr: float, magnitude: float = 1.0, delta: float = 0.05
) -> float:
    """Return Theorem 27's bound with its unknown constants set to 1. Only its shape has meaning.

    It is (1/η − 1/2 + 4M)^(m/(m² + 4m + 3)) M² J^(4/m) n^(−1/(2m + 4)) + M² J sqrt(log(4J/δ)/2n).

    Parameters:
        n: The number of training points.
        m: The dimension of each ball.
        components: The number of balls, J.
        lr: The step size η, for the half mean squared error.
        magnitude: M ≥ 1, which bounds the labels and the network.
        delta: δ. The bound holds with probability 1 − 2δ.
    """
    n, m, count = whole_number("n", n), whole_number("m", m), whole_number("components", components)
    size = max(positive_number("magnitude", magnitude), 1)
    if positive_number("delta", delta) >= 1:
        raise InputError(f"delta is a probability, so it must be below 1, not {delta}.")
    budget = math.pow(1 / positive_number("lr", lr) - 1 / 2 + 4 * size, m / (m * m + 4 * m + 3))
    main = budget * math.pow(count, 4 / m) * math.pow(n, -gap_exponent("mixture", m))
    return size * size * (main + count * math.sqrt(math.log(4 * count / delta) / (2 * n)))
