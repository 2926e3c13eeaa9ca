"""Theorem 4: on the corners of a hull, any labels have an interpolant of sharpness about 1."""

import torch
from torch import Tensor

from beoskit._base.arrays import (
    ArrayLike,
    as_matrix,
    as_tensor,
    as_vector,
    convert,
    host_array,
    working_device,
    working_dtype,
)
from beoskit._base.devices import HOST, device_for
from beoskit._base.errors import InputError
from beoskit.geometry.hull import hull_distance
from beoskit.network import TwoLayerReLU
from beoskit.theory.norms import activation_rates

_NORM_SLACK = 1e-5
# Of each label's own size.
_MOST_MISFIT = {torch.float32: 1e-3, torch.float64: 1e-6}
_PAIRS_AT_ONCE = 1 << 22
_MOST_NAMED = 20


def flat_interpolant(x: ArrayLike, y: ArrayLike, *, output_bias: bool = True) -> TwoLayerReLU:
    """Return a network that fits (x, y) with one neuron for each non-zero label.

    Each neuron is active on its own row alone. For unit vectors it points along that row, as in the
    paper, and otherwise along the row's direction in `hull_distance`, with its kink halfway to the
    hull. The error names any rows that cannot be cut off, whether at all or in the dtype.

    Parameters:
        x: The (n, d) inputs. Each row with a non-zero label must be a corner of their hull.
        y: Their n labels. If all are zero, the network has one dead neuron.
        output_bias: Whether the network has β, which is then 0.

    >>> x = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]
    >>> flat_interpolant(x, [1.0, 0.0, -2.0, 0.0])(x).tolist()
    [1.0, 0.0, -2.0, 0.0]
    """
    x = as_matrix("x", x)
    y = as_vector("y", y, len(x), "row of x")
    dtype, device = working_dtype(x, y), working_device(x, y)
    x, y = convert("x", x, torch.float64, device), convert("y", y, torch.float64, device)
    beta = 0.0 if output_bias else None
    rows, on_sphere = y.nonzero()[:, 0], _is_on_sphere(x)
    if len(rows) == 0:
        return TwoLayerReLU(x[:1] * on_sphere, [2.0], [0.0], beta).to(
            device_for(dtype, device), dtype
        )

    u, heights, thresholds = (_sphere_cuts if on_sphere else _hull_cuts)(x, rows)
    activations = _activations(x, y)[rows]
    gains = activations / (heights - thresholds)
    w, b = (gains[:, None] * u).to(dtype), (gains * thresholds).to(dtype)
    misfits = (((w * x[rows]).sum(1) - b) / activations - 1).abs().nan_to_num(torch.inf)
    wrong = (gains <= 0) | (misfits > _MOST_MISFIT[dtype])
    if not wrong.any():
        network = TwoLayerReLU(w, b, (y[rows] / activations).to(dtype), beta)
        wrong = (activation_rates(network, x) * len(x)).round() != 1
    if wrong.any():
        raise InputError((_too_close if on_sphere else _too_near_the_hull)(x, rows[wrong], dtype))
    return network.to(device_for(dtype, device))


def flat_sharpness(y: ArrayLike, *, x: ArrayLike = None, output_bias: bool = True) -> float:
    """Return the exact sharpness of `flat_interpolant`, for the half mean squared error.

    It is λ_max(diag(h) + 11ᵀ)/n, or max h/n without an output bias. For unit vectors h_i = 2 +
    y_i², or 0 where y_i = 0. For other data h_i = 2|y_i| sqrt(1 + ‖x_i‖²), however near the rows
    are to each other.

    Parameters:
        y: The n labels.
        x: The (n, d) inputs. Only unit vectors may be left out.
        output_bias: Whether the network has β.

    >>> flat_sharpness([1.0, -1.0, 1.0, -1.0]), flat_sharpness([1.0] * 4, output_bias=False)
    (1.75, 0.75)
    >>> flat_sharpness([1.0, -3.0], x=[[0.75], [0.0]], output_bias=False)
    3.0
    """
    labels = host_array("y", as_tensor("y", y)).reshape(-1)
    if len(labels) == 0:
        raise InputError("y has no rows. Give at least one.")
    h = (2 + labels**2) * (labels != 0)
    if x is not None:
        x = convert("x", as_matrix("x", x), torch.float64, HOST)
        as_vector("y", labels, len(x), "row of x")
        h = h if _is_on_sphere(x) else 2 * abs(labels) * _lifted_norms(x).numpy()
    if not output_bias:
        return float(h.max() / len(h))
    # Newton's method climbs monotonically to the root of 1 / Σ 1/(λ − h_i) = 1 above max h.
    gaps, excess = h.max() - h, 1.0
    while True:
        total, slope = (1 / (excess + gaps)).sum(), (1 / (excess + gaps) ** 2).sum()
        step = total * (total - 1) / slope
        if not excess + step > excess:
            return float((h.max() + excess) / len(h))
        excess += step


def _is_on_sphere(x: Tensor) -> bool:
    return bool((x.square().sum(1).sqrt() - 1).abs().max() <= _NORM_SLACK)


def _lifted_norms(x: Tensor) -> Tensor:
    return (1 + x.square().sum(1)).sqrt()


def _activations(x: Tensor, y: Tensor) -> Tensor:
    """Return each neuron's activation z on its own row, where its gradient's square is h.

    That is z² + y²(1 + ‖x‖²)/z². The paper takes z = |y|; other data gets the z with the least h.
    """
    return y.abs() if _is_on_sphere(x) else (y.abs() * _lifted_norms(x)).sqrt()


def _sphere_cuts(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return directions, the rows' heights along them, and thresholds halfway to the other rows."""
    heights = x.square().sum(1)[rows]
    return x[rows], heights, (heights + _nearest(x, rows)[0]) / 2


def _hull_cuts(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return directions, heights and thresholds that cut each row off from the others' hull."""
    if len(x) == 1:
        u = torch.eye(1, x.shape[1], dtype=x.dtype, device=x.device)
        return u, x[:, 0], x[:, 0] - _lifted_norms(x)
    found = hull_distance(x, rows=rows)
    if not found.value.all():
        raise InputError(_not_corners(x.cpu(), rows[found.value == 0].cpu()))
    heights = (found.direction * x[rows]).sum(1)
    return found.direction, heights, heights - found.value / 2


def _not_corners(x: Tensor, rows: Tensor) -> str:
    _, groups, copies = x.unique(dim=0, return_inverse=True, return_counts=True)
    is_repeated = copies[groups[rows]] > 1
    causes = []
    if is_repeated.any():
        alike = groups == groups[rows[is_repeated][0]]
        causes.append(f"{_named(alike.nonzero()[:, 0])} the same.")
        if len(more := rows[is_repeated & ~alike[rows]]) > 0:
            causes.append(f"{_named(more)} repeated too.")
    if not is_repeated.all():
        causes.append(f"{_named(rows[~is_repeated])} inside the hull of the others.")
    return (
        f"{' '.join(causes)} No neuron can cut off such a row. "
        "Keep the rows at which hull_distance(x).value > 0."
    )


def _too_near_the_hull(_: Tensor, rows: Tensor, dtype: torch.dtype) -> str:
    return (
        f"{_named(rows)} too near the hull of the others, for the size of the numbers, to cut off "
        f"in {dtype}. Centre and scale x{_or_wider(dtype)}"
    )


def _too_close(x: Tensor, rows: Tensor, dtype: torch.dtype) -> str:
    overlaps, neighbours = _nearest(x, rows)
    pair = torch.stack([rows, neighbours])[:, overlaps.argmax()].sort().values
    return f"{_named(pair)} too close to separate in {dtype}. Remove one{_or_wider(dtype)}"


def _or_wider(dtype: torch.dtype) -> str:
    return ", or use float64." if dtype == torch.float32 else "."


def _named(rows: Tensor) -> str:
    """Begin a sentence about these rows."""
    names = [str(row) for row in rows[:_MOST_NAMED].tolist()]
    if len(rows) == 1:
        return f"Row {names[0]} of x is"
    last = f"{len(rows) - len(names):,} more" if len(rows) > len(names) else names.pop()
    return f"Rows {', '.join(names)} and {last} of x are"


def _nearest(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's largest inner product with another, which is −1 if there is none."""
    found = []
    for part in rows.split(max(_PAIRS_AT_ONCE // len(x), 1)):
        products = (x[part] @ x.T).scatter_(1, part[:, None], -1)
        found.append(products.max(1))
    overlaps, neighbours = map(torch.cat, zip(*found, strict=True))
    return overlaps, neighbours
