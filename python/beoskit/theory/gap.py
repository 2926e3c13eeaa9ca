"""The generalization gap, measured on fresh samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_labels
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.devices import to_float64
from beoskit._base.randomness import Seed, generator
from beoskit._kernels import ops
from beoskit.synthetic.distribution import Distribution
from beoskit.two_layer.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Gap:
    """The result of `generalization_gap`. Both risks are mean squared errors."""

    value: float
    """|risk − empirical_risk|."""
    standard_error: float
    """The standard error of `value` and of `risk`, from the fresh sample."""
    risk: float
    empirical_risk: float
    components: "pd.DataFrame" = field(repr=False, compare=False)
    """The same for each component, as gap, standard_error, risk and empirical_risk."""


def generalization_gap(
    model: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    distribution: Distribution,
    teacher: Callable[[Tensor], ArrayLike],
    *,
    noise: float,
    labels: ArrayLike = None,
    samples: int = 100_000,
    seed: Seed = 0,
) -> Gap:
    """Compare a network's mean squared error on its training data with that on fresh points.

    Parameters:
        model: A dense two-layer ReLU network with one output.
        x, y: The training inputs and their noisy labels.
        distribution: Draws the fresh points.
        teacher: Any function that gives (n, d) points their (n,) clean labels.
        noise: The standard deviation of the labels' noise. Its variance is added exactly.
        labels: The mixture's component for each row of `x`, to get a gap for each component.
        samples: The number of fresh points.
        seed: Decides the fresh points, which are independent of any that `sample` gives.
    """
    import pandas as pd  # noqa: PLC0415 - slow to import

    weights, variance = Weights.of(model), positive_number("noise", noise, or_zero=True) ** 2
    samples, rng = whole_number("samples", samples, least=2), generator(seed, "fresh")
    require_memory(48 * samples, f"Keeping {samples:,} errors", "Lower samples.")
    x = weights.inputs(x)
    seen = pd.Series(squared_errors(weights, x, weights.labels(y, x)))

    errors, groups = [], []
    size = max(_NUMBERS_AT_ONCE // distribution.dim, 1)
    for first in range(0, samples, size):
        drawn, components = distribution._draw(rng, min(size, samples - first), x.dtype)
        points = weights.inputs(drawn, "The distribution's sample")
        clean = weights.labels(teacher(points), points, "The teacher's output")
        errors.append(squared_errors(weights, points, clean) + variance)
        groups.append(components.numpy())
    fresh = pd.Series(np.concatenate(errors))

    by_group = fresh.groupby(np.concatenate(groups))
    table = pd.DataFrame({"standard_error": by_group.sem(), "risk": by_group.mean()})
    known = None if labels is None else as_labels("labels", labels, x).cpu().numpy()
    alone = seen.mean() if len(table) == 1 else math.nan
    table["empirical_risk"] = alone if known is None else seen.groupby(known).mean()
    table.insert(0, "gap", (table.risk - table.empirical_risk).abs())
    risk, empirical = float(fresh.mean()), float(seen.mean())
    error = float(fresh.std()) / math.sqrt(samples)
    return Gap(abs(risk - empirical), error, risk, empirical, table.rename_axis("component"))


def squared_errors(weights: Weights, x: Tensor, y: Tensor) -> np.ndarray:
    """Return each (f(x_i) − y_i)² in NumPy, whose sums do not depend on the number of threads."""
    return (ops.predict(ops.pack(x), weights.theta) - to_float64(y)).square().cpu().numpy()
