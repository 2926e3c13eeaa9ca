"""Each row's distance to the convex hull of the other rows."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, convert, working_dtype
from beoskit._base.checks import positive_number, require_memory
from beoskit._base.devices import HOST, move_to
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.progress import progress_bar
from beoskit.geometry.hull_search import HullSearch

# Rows go in tiles, and a few arrays have a number for each row of a tile and each row of the data.
_MOST_ROWS_AT_ONCE = 512
_NUMBERS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class HullDistance:
    """The result of `hull_distance`, for m rows and in the units of x."""

    value: Tensor
    """(m,), a proved lower bound. It is 0 for a row that no hyperplane was found to cut off."""
    upper: Tensor
    """(m,), a proved upper bound."""
    direction: Tensor
    """(m, d), a unit u with u·x_i − u·x_j ≥ value for every other row j; zero where the value is.

    They are float64 always, since rounding one could spoil it.
    """
    nearest: Tensor
    """(m,), the distance to the nearest other row, as a baseline."""


def hull_distance(
    x: ArrayLike, *, rows: ArrayLike = None, tol: float = 1e-3, progress: bool | str = False
) -> HullDistance:
    """Bound each row's distance to the convex hull of the other rows.

    That is the widest margin by which one neuron can cut the row off from all the others. It is 0
    for a row inside their hull, or repeated among them. The work is done on the CPU.

    Parameters:
        x: The (n, d) data.
        rows: The rows to measure, as indices, a mask or a slice. Each is measured against all of
            `x`.
        tol: The two bounds differ by at most this share of the upper one, or by float64's rounding.
        progress: Whether to show a bar, or its title.

    >>> found = hull_distance([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]])
    >>> found.value.round(decimals=4).tolist(), found.direction[3].round(decimals=4).tolist()
    ([0.7071, 0.7071, 0.7071, 0.7071, 0.0], [0.7071, 0.7071])
    """
    x = as_matrix("x", x)
    if len(x) < 2:
        raise InputError("x has one row, so there are no others to have a hull. Give at least two.")
    if (tol := positive_number("tol", tol, or_zero=True)) >= 1:
        raise InputError(f"tol is a share of the distance, so it must be below 1, not {tol}.")
    size = max(min(_NUMBERS_AT_ONCE // sum(x.shape), _MOST_ROWS_AT_ONCE, len(x)), 1)
    what = f"The hull of {len(x):,} rows of {x.shape[1]:,} features"
    require_memory(8 * (3 * x.numel() + 4 * size * sum(x.shape)), what, "Give x fewer rows.")
    chosen, dtype, device = _chosen_rows(rows, len(x)), working_dtype(x), x.device
    search = HullSearch(convert("x", x, torch.float64, HOST), tol, len(chosen))
    lengths = torch.empty(3, len(chosen), dtype=torch.float64, device=HOST)
    direction = lengths.new_empty(len(chosen), x.shape[1])
    loose: list[int] = []
    with progress_bar(progress, len(chosen), "row") as bar:
        for first in range(0, len(chosen), size):
            tile = slice(first, first + size)
            found = search.run(chosen[tile])
            lengths[:, tile] = torch.stack([found.lower, found.upper, found.nearest])
            direction[tile] = found.direction
            loose += chosen[tile][~found.is_settled].tolist()
            bar.update(len(found.lower))
    if loose:
        message = (
            f"The bounds of {len(loose):,} rows, the first row {loose[0]}, are further apart than "
            "tol. They still hold. Columns in very different units cause this: standardise them."
        )
        warnings.warn(message, BeoskitWarning, stacklevel=2)
    lower, upper = _rounded(lengths[0], dtype, 0), _rounded(lengths[1], dtype, torch.inf)
    return HullDistance(
        move_to(lower, dtype, device),
        move_to(upper, dtype, device),
        move_to(direction, torch.float64, device),
        move_to(lengths[2], dtype, device),
    )


def _chosen_rows(rows: ArrayLike, count: int) -> Tensor:
    picks = slice(None) if rows is None else rows.cpu() if isinstance(rows, Tensor) else rows
    try:
        if not isinstance(picks, slice):
            picks = np.asarray(picks, dtype=int if np.size(picks) == 0 else None)
        chosen = np.arange(count)[picks]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"rows must be indices or a mask for the rows of x: {error}.") from None
    if chosen.ndim != 1:
        raise InputError(
            "rows must be a list, such as [7] for one row or range(7) for the first 7."
        )
    return torch.from_numpy(chosen.copy())


def _rounded(bounds: Tensor, dtype: torch.dtype, towards: float) -> Tensor:
    """Round to `dtype` in the direction in which a bound still holds."""
    nearest = bounds.to(dtype)
    is_past = nearest < bounds if towards else nearest > bounds
    return nearest.nextafter(nearest.new_tensor(towards)).where(is_past, nearest)
