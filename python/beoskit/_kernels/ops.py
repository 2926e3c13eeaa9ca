"""The kernels as functions that allocate their results. Inputs are contiguous and checked."""

import math

import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.devices import float64_device
from beoskit._kernels.backends import choose_backend, kernels_for
from beoskit._kernels.interface import (
    WORD_BITS,
    Curvature,
    DescentJob,
    Halfspaces,
    Points,
    TermSizes,
)


def _require_masks(like: Tensor, rows: int, inner: int) -> None:
    """Raise InputError if an activation mask and its transpose do not fit in memory."""
    what = f"A mask of {rows:,} neurons by {inner:,} points"
    require_memory(rows * inner // 4, what, "Use fewer of either.", like.device)


def _empty_mask(like: Tensor, rows: int, inner: int) -> Tensor:
    _require_masks(like, rows, inner)
    return like.new_empty((math.ceil(inner / WORD_BITS), rows), dtype=torch.int64)


def _empty_wide(like: Tensor, size: int) -> Tensor:
    return torch.empty(size, dtype=torch.float64, device=float64_device(like.device))


def pack(x: Tensor) -> Points:
    """Prepare (n, d) data for the other kernels. The result refers to `x`."""
    backend = choose_backend(x.device).name
    with kernels_for(x, backend) as kernels:
        size = kernels.packed_size(x)
        require_memory(
            size + x.nbytes, f"Data of shape {tuple(x.shape)}", "Use fewer rows.", x.device
        )
        points = Points(x, x.new_empty(size, dtype=torch.uint8), backend)
        kernels.pack(points)
    return points


def predict(points: Points, theta: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return the network's outputs in float64."""
    outputs = _empty_wide(theta, len(points.x))
    with kernels_for(theta, points.backend) as kernels:
        kernels.project(points, theta, outputs, mask)
    return outputs


def project(points: Points, theta: Tensor) -> tuple[Tensor, Tensor]:
    """Return the network's outputs in float64, and its (width, n) activation mask."""
    n, dim = points.x.shape
    mask = _empty_mask(theta, width := len(theta) // (dim + 2), n)
    if points.screen is not None:
        points.screen.prepare(points.x, width, 1)
    return predict(points, theta, mask), mask


def mask_product(points: Points, mask: Tensor, weights: Tensor) -> Tensor:
    """Return mask @ (weights[:, None] * [x, -1])."""
    sums = weights.new_empty((mask.shape[1], points.x.shape[1] + 1))
    with kernels_for(mask, points.backend) as kernels:
        kernels.mask_product(points, mask, weights, sums)
    return sums


def group_sums(points: Points, theta: Tensor, groups: int) -> Tensor:
    """Return the mean of M[k, i] [x_i, −1] over each group, as (width, d + 1, groups)."""
    dim = points.x.shape[1]
    sums = theta.new_empty((len(theta) // (dim + 2), dim + 1, groups))
    with kernels_for(theta, points.backend) as kernels:
        kernels.group_sums(points, theta, sums)
    return sums


def gradient(points: Points, theta: Tensor, mask: Tensor, slopes: Tensor) -> Tensor:
    """Return the mean of slopes[i] ∇f(x[i])."""
    result = torch.empty_like(theta)
    with kernels_for(theta, points.backend) as kernels:
        kernels.gradient(points, theta, mask, slopes, result)
    return result


def transpose(mask: Tensor, inner: int) -> Tensor:
    """Return the transpose of a mask that has `inner` columns."""
    transposed = _empty_mask(mask, inner, mask.shape[1])
    with kernels_for(mask) as kernels:
        kernels.transpose(mask, transposed)
    return transposed


def unpack(mask: Tensor, inner: int) -> Tensor:
    """Return a mask as (rows, inner) booleans."""
    octets = mask.T.flatten().contiguous().view(torch.uint8).view(mask.shape[1], -1)
    bits = octets[:, :, None] >> torch.arange(8, dtype=torch.uint8, device=mask.device) & 1
    return bits.flatten(1)[:, :inner].bool()


def curvature(points: Points, theta: Tensor, labels: Tensor, scale: float) -> Curvature:
    """Prepare `scale` times the Hessian of the half mean squared error."""
    n, dim = points.x.shape
    width = len(theta) // (dim + 2)
    masks = _empty_mask(theta, width, n), _empty_mask(theta, n, width)
    coupling, sizes = theta.new_empty((width, dim + 1)), _empty_wide(theta, len(TermSizes._fields))
    out = Curvature(points, theta, *masks, coupling, sizes, scale)
    with kernels_for(theta, points.backend) as kernels:
        kernels.curvature(out, labels)
    return out


def hessian_product(curvature: Curvature, vectors: Tensor) -> Tensor:
    """Multiply each row of `vectors` by the Hessian."""
    products = torch.empty_like(vectors)
    with kernels_for(vectors, curvature.points.backend) as kernels:
        kernels.hessian_product(curvature, vectors, products)
    return products


def lanczos(curvature: Curvature, basis: Tensor, steps: int) -> Tensor:
    """Fill the last rows of `basis` by Lanczos's method, and return the coefficients of each."""
    coefficients = torch.zeros(
        steps, len(basis), dtype=torch.float64, device=float64_device(basis.device)
    )
    with kernels_for(basis, curvature.points.backend) as kernels:
        kernels.lanczos(curvature, basis, coefficients)
    return coefficients


def descend(objective: DescentJob, theta: Tensor, velocity: Tensor, rates: Tensor) -> Tensor:
    """Take a step in place for each rate; return the loss and gradient norm before each."""
    n, dim = objective.points.x.shape
    width = len(theta) // (dim + 2)
    _require_masks(theta, width, n)
    if objective.points.backend == "cpu":
        objective.screen.prepare(objective.points.x, width, len(rates))
    records = rates.new_full((len(rates), 2), math.nan)
    with kernels_for(theta, objective.points.backend) as kernels:
        kernels.descend(objective, theta, velocity, rates, records)
    return records


def empty_halfspaces(x: Tensor, shape: tuple[int, int], *, sides: bool, means: bool) -> Halfspaces:
    """Allocate the results of an array of hyperplanes."""
    if not sides:
        return Halfspaces(x.new_empty(shape))
    return Halfspaces(
        g=x.new_empty(shape),
        counts=x.new_empty((*shape, 2), dtype=torch.int64),
        margins=x.new_empty((*shape, 2)),
        side_g=x.new_empty((*shape, 2)),
        means=x.new_empty((*shape, 2, x.shape[1])) if means else None,
    )


def halfspaces(points: Points, u: Tensor, t: Tensor, out: Halfspaces) -> None:
    """Measure the hyperplanes u[q] . x = t[q, j], for float64 rows of `t` that strictly ascend."""
    with kernels_for(u, points.backend) as kernels:
        kernels.halfspaces(points, u, t, out)


def orthogonalize(basis: Tensor) -> Tensor:
    """Orthonormalise the last row in place; return its old coefficients in the new basis."""
    coefficients = _empty_wide(basis, len(basis))
    with kernels_for(basis) as kernels:
        kernels.orthogonalize(basis, coefficients)
    return coefficients


def combine(coefficients: Tensor, basis: Tensor) -> Tensor:
    """Return coefficients @ basis, for float64 coefficients."""
    combined = basis.new_empty((len(coefficients), basis.shape[1]))
    with kernels_for(basis) as kernels:
        kernels.combine(coefficients, basis, combined)
    return combined
