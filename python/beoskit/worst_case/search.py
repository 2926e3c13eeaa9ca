"""The stable network that fits given labels most closely."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from torch import Tensor

from beoskit._base.arrays import (
    ArrayLike,
    as_matrix,
    as_vector,
    convert,
    working_device,
    working_dtype,
)
from beoskit._base.checks import repeat_count, require_memory
from beoskit._base.devices import HOST, device_for
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed, generator
from beoskit._base.stability import stability_threshold
from beoskit.curvature.proof import is_sharpness_below
from beoskit.network import TwoLayerReLU
from beoskit.theory.flat import flat_interpolant
from beoskit.worst_case.fit import ConvexFit
from beoskit.worst_case.planes import PlaneSearch
from beoskit.worst_case.scaling import constant_network, hessian_of, proved_network

MOST_ROWS = 4000
# Twice the rounds fit about a hundredth more of the noise, which is worth it only for few rows.
_ROUNDS, _FEW_ROWS = 16, 1000
# The first rounds find the prices, and as many last ones let the new neurons settle.
_SHARE_WITHOUT_SEARCH = 0.2
_DIRECTIONS_FOR_ROW = 200
# The search squares its numbers in float32.
_SIZES = (1e-15, 1e15)


def worst_stable(
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    loss: str = "half_mse",
    directions: int | None = None,
    progress: bool | str = False,
    seed: Seed = 0,
) -> TwoLayerReLU:
    """Return a network whose sharpness is proved to be at most 2/lr, and which fits y closely.

    Another stable network may fit more closely still, so this bounds the worst case from below.
    The work is done on the CPU, and its time grows as n³.

    Parameters:
        x: The (n, d) inputs, with at most 4,000 rows.
        y: Their n labels.
        lr: The step size of plain gradient descent at which the network is stable.
        loss: "half_mse", "mse" or "half_sse".
        directions: How many hyperplanes to try, beyond up to three for each row. The default is
            200 for each row.
        progress: Whether to show a bar, or its title.
        seed: Decides which hyperplanes are tried.

    >>> import beoskit as bk
    >>> x, y = [[0.0], [0.1], [0.2], [0.3]], [1.0, -1.0, 1.0, -1.0]
    >>> certificate = bk.certify(bk.worst_stable(x, y, lr=0.5), x, y, lr=0.5)
    >>> certificate.below_edge, certificate.proved
    (True, True)
    """
    x = as_matrix("x", x)
    y = as_vector("y", y, len(x), "row of x")
    dtype, device = working_dtype(x, y), working_device(x, y)
    labels, rng = convert("y", y, dtype, HOST), generator(seed, "worst stable")
    count = None if directions is None else repeat_count("directions", directions, least=0)
    search = StableSearch(convert("x", x, dtype, HOST), lr, loss)
    with progress_bar(progress, search.rounds, "round") as bar:
        return search.run(labels, rng, count, bar.update).to(device_for(dtype, device))


def sharpness_limit(rows: int, lr: float, loss: str) -> float:
    """Return the threshold for the half mean squared error, or raise if there can be no search."""
    if rows > MOST_ROWS:
        raise InputError(
            f"The worst stable network is found for at most {MOST_ROWS:,} rows, not {rows:,}: "
            "its time grows with their cube. Use a sample."
        )
    limit = stability_threshold(lr) / loss_scale(loss)
    if limit < 1:
        raise InputError(
            f"No network is stable at lr = {lr:g}: the output bias alone has a sharpness of "
            f"{loss_scale(loss):g} under {loss!r}. Give an lr below {2 / loss_scale(loss):g}."
        )
    return limit


class StableSearch:
    """Finds stable networks for one set of inputs, and any labels. Threads may share it."""

    def __init__(self, x: Tensor, lr: float, loss: str, at_once: int = 1) -> None:
        self._limit = sharpness_limit(len(x), lr, loss)
        _check_size("x", x)
        what = f"The worst stable network for {len(x):,} rows of {x.shape[1]:,} features"
        require_memory(at_once * 160 * len(x) * sum(x.shape), what, "Use fewer rows.")
        self.rounds = _ROUNDS * (2 if len(x) <= _FEW_ROWS else 1)
        self._dtype, self._x = x.dtype, x.double()
        self._planes = PlaneSearch(self._x, x.dtype) if (x != x[0]).any() else None

    def run(
        self,
        y: Tensor,
        rng: np.random.Generator,
        directions: int | None,
        after_round: Callable[[], object],
    ) -> TwoLayerReLU:
        """Return the network for these labels."""
        x, y, planes = self._x, y.double(), self._planes
        _check_size("y", y)
        if planes is None or len(planes.first) == 0 or self._limit == 1 or (y == y[0]).all():
            return constant_network(x, y, self._dtype)
        if planes.all_rows_are_corners:
            with suppress(InputError):  # rounding may defeat it
                flat = flat_interpolant(x.to(self._dtype), y.to(self._dtype))
                if is_sharpness_below(hessian_of(flat, x, y), self._limit):
                    return flat

        directions = _DIRECTIONS_FOR_ROW * len(x) if directions is None else directions
        quiet = int(_SHARE_WITHOUT_SEARCH * self.rounds)
        searching = range(quiet, self.rounds - quiet)
        count = math.ceil(directions / len(searching))
        fit = ConvexFit(x, y - y.mean(), self._limit, planes.first)
        for number in range(self.rounds):
            if count and number in searching:
                fit.add(planes.search(fit, count, len(x), rng), most=len(x) // 3 + 1)
            fit.improve()
            after_round()
        return proved_network(*fit.neurons(), x, y, self._limit, self._dtype)


def _check_size(name: str, values: Tensor) -> None:
    spread = (values.double() - values[0]).abs().max().item()
    if values.abs().max() > _SIZES[1] or 0 < spread < _SIZES[0]:
        least, most = _SIZES
        raise InputError(f"{name} must stay below {most:g}, and vary by over {least:g}. Scale it.")
