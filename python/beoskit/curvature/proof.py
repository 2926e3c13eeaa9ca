"""Decides λ_max < τ without iteration. Lanczos only ever bounds λ_max from below.

With γ_k = ‖G_k‖, the matrix τI − E is positive definite exactly when τ > max γ_k. Then τI − H is
too exactly when the n×n matrix I − J(τI − E)⁻¹Jᵀ/n is, and so has a Cholesky factor. E has the
eigenvalues ±γ_k, and J maps their eigenvectors to M_ik (v_k x̃_i·G_k/γ_k ± w̃_k·x̃_i)/√2.
"""

import torch

from beoskit._kernels import ops
from beoskit.problems.two_layer_hessian import TwoLayerHessian

_PAIRS_AT_ONCE = 1 << 21


def bytes_to_prove(n: int) -> int:
    """Return the memory that `is_sharpness_below` needs for n points."""
    return 24 * n * n


def is_sharpness_below(hessian: TwoLayerHessian, limit: float) -> bool:
    """Say whether a float64 Hessian of the half mean squared error is below the limit."""
    weights, x = hessian.weights, hessian.curvature.points.x
    n, coupling = len(x), hessian.curvature.coupling
    norms = torch.linalg.vector_norm(coupling, dim=1)
    if not limit > norms.max():
        return False
    w, b, v, _ = weights.split()
    extended = torch.cat([x, -x.new_ones(n, 1)], 1)
    axes = coupling / norms.where(norms > 0, 1)[:, None]

    inner = x.new_zeros(n, n)
    gram = x.new_full((n, n), weights.has_output_bias / limit)
    size = max(_PAIRS_AT_ONCE // n, 1)
    for first in range(0, len(v), size):
        rows = slice(first, first + size)
        active = ops.unpack(hessian.curvature.by_neuron[:, rows], n)
        slopes, gamma = active * v[rows, None], norms[rows, None]
        z = active * torch.addmm(-b[rows, None], w[rows], x.T)
        along = slopes * (axes[rows] @ extended.T)
        inner.addmm_(slopes.T, slopes)
        # The two eigenvectors' terms, with z zᵀ/τ, as multiples of z and of `along`.
        share = 1 / (limit**2 - gamma**2)
        gram.addmm_(z.T, share * (limit * z + gamma * along))
        gram.addmm_(along.T, share * gamma * (z + gamma / limit * along))
    gram.addcmul_(inner, extended @ extended.T, value=1 / limit)
    del inner
    gram.div_(-n).diagonal().add_(1)
    return bool(torch.linalg.cholesky_ex(gram).info == 0)
