"""Other Hessian libraries."""

import warnings

import numpy as np
import pytest
import torch
from scipy.sparse.linalg import eigsh

from peers.autograd import sequential


def curvlinops_hessian(model, loss, batches):
    operator = pytest.importorskip("curvlinops").HessianLinearOperator
    rows = sum(len(y) for _, y in batches)
    return operator(
        model, loss, list(model.parameters()), batches, check_deterministic=False, num_data=rows
    )


def curvlinops_products(network, x, y, vectors):
    hessian = curvlinops_hessian(sequential(network), torch.nn.MSELoss(), [(x, y[:, None])])
    signs = torch.ones_like(vectors[0])
    signs[network.w.numel() :][: network.width] = -1  # nn.Linear adds its bias
    return lambda: (hessian @ (vectors * signs).T).T * signs


def curvlinops_sharpness(network, x, y, tol, seed=0):
    model = sequential(network)

    def solve():
        operator = curvlinops_hessian(model, torch.nn.MSELoss(), [(x, y[:, None])]).to_scipy()
        start = np.random.default_rng(seed).standard_normal(operator.shape[0])
        # ARPACK's default of 20 vectors would take 20 products at least.
        return eigsh(operator, 1, which="LA", tol=tol, v0=start, ncv=5)[0].item()

    return solve


def pyhessian_sharpness(network, x, y, tol, seed=0):
    hessian, model = pytest.importorskip("pyhessian").hessian, sequential(network)

    def solve():
        torch.manual_seed(seed)
        model.zero_grad()
        with warnings.catch_warnings(action="ignore"):
            operator = hessian(model, torch.nn.MSELoss(), data=(x, y[:, None]), cuda=x.is_cuda)
            return operator.eigenvalues(tol=tol)[0][0]

    return solve
