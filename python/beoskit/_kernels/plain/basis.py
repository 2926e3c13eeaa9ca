"""The eigen-solver's work on its basis."""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import Curvature
from beoskit._kernels.plain.arithmetic import lengths, product
from beoskit._kernels.plain.network import hessian_product
from beoskit._kernels.plain.tiles import items_in_tile, slices


def orthogonalize(basis: Tensor, coefficients: Tensor) -> None:
    """Orthonormalise the last row by classical Gram-Schmidt, twice, and give its coefficients."""
    known, vector = basis[:-1], basis[-1]
    coefficients.zero_()
    for _ in range(2):
        # `sum` adds in pairs, so its error hardly grows with the length. A matrix product's does.
        parts = [to_float64((known[:, run] * vector[run]).sum(1)) for run in _columns(basis)]
        shares = torch.stack(parts).sum(0)
        coefficients[:-1] += shares
        for run in _columns(basis):
            vector[run] -= product(cast_like(shares, basis)[None], known[:, run])[0]
    coefficients[-1] = length = lengths(vector)
    is_empty = length <= torch.finfo(length.dtype).tiny
    vector.copy_(cast_like((to_float64(vector) / length).masked_fill_(is_empty, 0), vector))


def lanczos(curvature: Curvature, basis: Tensor, coefficients: Tensor) -> None:
    """Fill the last rows, one for each row of `coefficients`, each from the last one's product."""
    for step, row in enumerate(range(len(basis) - len(coefficients), len(basis))):
        hessian_product(curvature, basis[row - 1 : row], basis[row : row + 1])
        orthogonalize(basis[: row + 1], coefficients[step, : row + 1])


def combine(coefficients: Tensor, basis: Tensor, combined: Tensor) -> None:
    """Find coefficients @ basis."""
    for run in _columns(basis):
        combined[:, run] = product(cast_like(coefficients, basis), basis[:, run])


def _columns(basis: Tensor) -> list[slice]:
    return slices(basis.shape[1], items_in_tile(len(basis), basis))
