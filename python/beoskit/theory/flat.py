"""Theorem 4: on the sphere, any labels have an interpolant of sharpness about 1."""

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
from beoskit._base.devices import holder
from beoskit._base.errors import InputError
from beoskit.network import TwoLayerReLU
from beoskit.theory.norms import activation_rates

_NORM_SLACK = 1e-5
# Of each label's own size.
_MOST_MISFIT = {torch.float32: 1e-3, torch.float64: 1e-6}
_PAIRS_AT_ONCE = 1 << 22


def flat_interpolant(x: ArrayLike, y: ArrayLike, *, output_bias: bool = True) -> TwoLayerReLU:
    """Return a network that fits distinct unit vectors `x` with one neuron for each non-zero label.

    Each neuron is active on its own point alone. If every label is zero there is one dead neuron.
    Two points may be too close to be told apart in the dtype; the error then names their rows.

    >>> x = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]
    >>> flat_interpolant(x, [1.0, 0.0, -2.0, 0.0])(x).tolist()
    [1.0, 0.0, -2.0, 0.0]
    """
    x = as_matrix("x", x)
    y = as_vector("y", y, len(x), "row of x")
    dtype, device = working_dtype(x, y), working_device(x, y)
    x, y = convert("x", x, torch.float64, device), convert("y", y, torch.float64, device)
    squares = x.square().sum(1)
    row = int((squares - 1).abs().argmax())
    if abs(squares[row].sqrt() - 1) > _NORM_SLACK:
        raise InputError(
            f"x has norm {squares[row].sqrt():.6g} in row {row}. Divide each row by its norm."
        )
    beta = 0.0 if output_bias else None
    rows = y.nonzero()[:, 0]
    if len(rows) == 0:
        return TwoLayerReLU(x[:1], [2.0], [0.0], beta).to(holder(dtype, device), dtype)

    overlaps, neighbours = _nearest(x, rows)
    thresholds = (squares[rows] + overlaps) / 2
    gains = y[rows].abs() / (squares[rows] - thresholds)
    w, b = (gains[:, None] * x[rows]).to(dtype), (gains * thresholds).to(dtype)
    misfits = (((w * x[rows]).sum(1) - b) / y[rows].abs() - 1).abs().nan_to_num(torch.inf)
    wrong = (gains <= 0) | (misfits > _MOST_MISFIT[dtype])
    if not wrong.any():
        network = TwoLayerReLU(w, b, y[rows].sign().to(dtype), beta)
        wrong = (activation_rates(network, x) * len(x)).round() != 1
    if wrong.any():
        k = int(overlaps.where(wrong, -torch.inf).argmax())
        first, second = sorted([int(rows[k]), int(neighbours[k])])
        remedy = "Remove one" + (", or use float64." if dtype == torch.float32 else ".")
        raise InputError(
            f"Rows {first} and {second} of x are too close to separate in {dtype}. {remedy}"
        )
    return network.to(holder(dtype, device))


def flat_sharpness(y: ArrayLike, *, output_bias: bool = True) -> float:
    """Return the exact sharpness of `flat_interpolant`, for the half mean squared error.

    With h_i = 2 + y_i², or 0 where y_i = 0, it is λ_max(diag(h) + 11ᵀ)/n, or max h/n without an
    output bias.

    >>> flat_sharpness([1.0, -1.0, 1.0, -1.0]), flat_sharpness([1.0] * 4, output_bias=False)
    (1.75, 0.75)
    """
    labels = host_array("y", as_tensor("y", y)).reshape(-1)
    if len(labels) == 0:
        raise InputError("y has no rows. Give at least one.")
    h = (2 + labels**2) * (labels != 0)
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


def _nearest(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's largest inner product with another, which is −1 if there is none."""
    found = []
    for part in rows.split(max(_PAIRS_AT_ONCE // len(x), 1)):
        products = (x[part] @ x.T).scatter_(1, part[:, None], -1)
        found.append(products.max(1))
    overlaps, neighbours = map(torch.cat, zip(*found, strict=True))
    return overlaps, neighbours
