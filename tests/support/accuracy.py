"""The numerical promises of docs/reference/conventions.md, as assertions."""

import torch

import beoskit as bk
from support import reference
from support.problems import normal
from support.reference import wide


def promised(dtype, in_float32):
    return in_float32 if dtype == torch.float32 else 1e-12


def assert_accurate_products(network, x, y, count=3):
    hessian = bk.Hessian(network, x, y)
    vectors = normal(hessian.shape[0], count, seed=7, dtype=hessian.dtype, device=x.device)
    products = hessian @ vectors
    assert (products.dtype, products.device) == (hessian.dtype, vectors.device)
    multiply = reference.hessian_operator(network, x, y)
    errors = wide(products) - multiply(vectors)
    allowed = promised(hessian.dtype, 1e-5) * reference.norm_from_below(multiply, len(vectors))
    assert (errors.norm(dim=0) <= allowed * wide(vectors).norm(dim=0)).all()


def assert_accurate_side(side, x, u, t):
    expected = reference.halfspace_side(x, u, t)
    assert torch.equal(side.count.cpu(), expected.count)

    relative, absolute = promised(x.dtype, 1e-4), promised(x.dtype, 1e-6)
    x = wide(x)
    radius, spread = x.norm(dim=1).max(), (x - x.mean(0)).norm(dim=1).max()
    mass = expected.count.double() / len(x)
    margin_error = relative * expected.margin + absolute * mass * spread
    assert ((wide(side.margin) - expected.margin).abs() <= margin_error).all()
    g_error = relative * expected.g + absolute * mass**2 * spread * (1 + radius**2).sqrt()
    assert ((wide(side.g) - expected.g).abs() <= g_error).all()
    if side.mean is not None:
        atol = 10 * absolute * radius
        torch.testing.assert_close(
            wide(side.mean), expected.mean, rtol=0, atol=atol, equal_nan=True
        )


def assert_accurate_stats(x, u, t):
    stats = bk.halfspace_stats(x, u, t, means=True)
    assert (stats.g.dtype, stats.g.device) == (x.dtype, x.device)
    assert_accurate_side(stats.upper, x, u, t)
    assert_accurate_side(stats.lower, x, -u, -wide(t))
    assert torch.equal(stats.g, torch.minimum(stats.upper.g, stats.lower.g))
    assert torch.equal(stats.g, bk.halfspace_weight(x, u, t))
