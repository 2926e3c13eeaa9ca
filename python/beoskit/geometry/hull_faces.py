"""The nearest point to a row in the hull of a few others, found in two ways.

With p_j = x_j − x_i, both minimise ‖Σ μ_j p_j‖² + s²(Σ μ_j − 1)² over μ ≥ 0. For any s > 0 the
minimiser is a multiple of the nearest point's weights. Neither way is trusted: `hull` proves its
bounds from whatever they return.
"""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

_EPS = torch.finfo(torch.float64).eps
_MOST_PIVOTS = 8
# On the diagonal, it holds a weight at zero, and leaves it the sign that it would take if let go.
_HELD = 1e100


def quick_weights(products: Tensor) -> Tensor:
    """Return (B, k) weights from the (B, k + 1, k + 1) inner products of each row and k others.

    It exchanges all weights of the wrong sign at once, which nearly always ends in a few Cholesky
    factorisations. It may not where the points are affinely dependent, or nearly so.
    """
    own, cross, among = products[:, :1, 0], products[:, 0, 1:], products[:, 1:, 1:]
    squares = among.diagonal(dim1=1, dim2=2)
    nearest = (squares - 2 * cross + own).amin(1, keepdim=True).abs()
    matrix = (among - cross[:, None]).sub_((cross - own - nearest)[:, :, None])
    diagonal = matrix.diagonal(dim1=1, dim2=2) + _EPS * cross.shape[1] * (squares + own)
    weights, pending = torch.ones_like(cross), torch.arange(len(cross), device=cross.device)
    for _ in range(_MOST_PIVOTS):
        free = weights[pending] > 0
        matrix.diagonal(dim1=1, dim2=2).copy_(diagonal[pending].where(free, _HELD))
        factor = torch.linalg.cholesky_ex(matrix).L
        half = torch.linalg.solve_triangular(factor, matrix.new_ones(*free.shape, 1), upper=False)
        found = torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
        weights[pending] = found
        changed = ((found > 0) != free).any(1)
        if not changed.any():
            break
        if not changed.all():
            matrix, pending = matrix[changed], pending[changed]
    return weights.where(weights * diagonal > 1 / _HELD**0.5, 0).nan_to_num(posinf=0)


def careful_face(offsets: np.ndarray, doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return weights for the (k, d) offsets p_j, and a direction from their hull to the origin.

    No product of two offsets is formed, so this resolves a distance 10⁻¹² of their size. The
    direction leans away from each point by its `doubts`, which the lower bound will be charged.
    """
    from scipy.optimize import nnls  # noqa: PLC0415 - slow to import

    lengths = np.linalg.norm(offsets, axis=1)
    weights = (np.arange(len(lengths)) == lengths.argmin()).astype(float)
    if lengths.min() == 0:
        return weights, np.zeros(offsets.shape[1])
    units = offsets / lengths[:, None]
    target = np.append(np.zeros(offsets.shape[1]), 1)
    with suppress(RuntimeError):  # it ran out of iterations
        columns = np.vstack([units.T, lengths.min() / lengths])
        weights = nnls(columns, target, maxiter=30 * len(units))[0] * lengths.min() / lengths
    # The weighted sum of the offsets cancels, and points nowhere when it is short. The least vector
    # that has the same margin on every point of the face does not.
    face, distance = weights > 0, np.linalg.norm(weights @ offsets) / weights.sum()
    margins = (distance + doubts[face]) / lengths[face]
    return weights, np.linalg.lstsq(units[face], -margins)[0]
