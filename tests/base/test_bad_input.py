import math

import numpy as np
import pytest
import torch

import beoskit as bk
from support.problems import four_spikes

NET, X, Y = four_spikes()


def spoiled(tensor, value):
    copy = tensor.detach().clone()
    copy[2] = value
    return copy


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("x", lambda bad: bk.sharpness(NET, spoiled(X, bad), Y)),
        ("x", lambda bad: bk.sharpness(NET, spoiled(X, bad), Y, backend="autograd")),
        ("y", lambda bad: bk.sharpness(NET, [(X[:1], Y[:1]), (X[1:], spoiled(Y, bad)[1:])])),
        ("points", lambda bad: bk.halfspace_depth(spoiled(X, bad), X)),
        ("t", lambda bad: bk.scan_halfspaces(X, spoiled(Y, bad))),
        ("y", lambda bad: bk.flat_interpolant(X, spoiled(Y, bad))),
        ("y", lambda bad: bk.certify(NET, X, spoiled(Y, bad), lr=1)),
        ("V", lambda bad: bk.Hessian(NET, X, Y) @ spoiled(torch.ones(17), bad)),
        ("start", lambda bad: bk.sharpness(NET, X, Y, start=spoiled(torch.ones(17), bad))),
        ("x", lambda bad: bk.halfspace_weight(spoiled(X, bad), X, 0)),
        ("u", lambda bad: bk.halfspace_weight(X, spoiled(X, bad), 0)),
        ("t", lambda bad: bk.halfspace_weight(X, X, spoiled(Y, bad))),
        ("x", lambda bad: bk.activation_rates(NET, spoiled(X, bad))),
        ("heldout y", lambda bad: bk.train(NET, X, Y, lr=1, steps=1, heldout=(X, spoiled(Y, bad)))),
        ("b", lambda bad: bk.TwoLayerReLU(X, spoiled(Y, bad), Y)),
    ],
)
def test_nan_and_inf_are_named_with_their_row(name, call, bad):
    with pytest.raises(bk.InputError, match=f"^{name} has {bad} in row 2"):
        call(bad)


def test_a_network_that_has_gone_nan():
    network, x, y = four_spikes()
    network.v.detach()[1] = math.nan
    with pytest.raises(bk.InputError, match="network's v has nan in row 1"):
        bk.sharpness(network, x, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bk.Hessian(NET, X, Y[:3]), r"y has shape \(3,\) where \(4,\)"),
        (lambda: bk.Hessian(NET, X[:, :1], Y), "x has 1 columns where 2"),
        (lambda: bk.Hessian(NET, X[:0], Y[:0]), "x has no rows"),
        (lambda: bk.Hessian(NET, Y, Y), r"x must have shape \(rows, features\)"),
        (lambda: bk.Hessian(NET, [["a", "b"]], [1]), "x must be a rectangular array of real"),
        (lambda: bk.Hessian(NET, [[1, 2], [3]], [1, 2]), "x must be a rectangular array"),
        (lambda: bk.Hessian(NET, X * 1j, Y), "x must be a dense array of real"),
        (lambda: bk.Hessian(NET, np.ma.masked_less(X.numpy(), 0), Y), "x has nan in row 1"),
        (lambda: bk.Hessian(NET, X, Y, loss="l2"), "loss must be one of 'half_mse', 'mse'"),
        (lambda: bk.Hessian(NET, X, Y) @ Y, r"V has shape \(4,\) where \(17,\)"),
        (lambda: bk.Hessian(four_spikes()[0].requires_grad_(False), X, Y), "no trainable"),
        (lambda: bk.Hessian(four_spikes()[0].float(), X * 1e60, Y), "too large for float32"),
        (lambda: bk.top_eigenpairs(bk.Hessian(NET, X, Y), 18), "only 17 eigenvalues"),
        (lambda: bk.halfspace_weight(X, 0 * X, 0), "u is zero in row 0"),
        (lambda: bk.halfspace_weight(X, X, Y[:3]), r"t has shape \(3,\) and u has 4 rows"),
        (lambda: bk.halfspace_weight(X, X[:1].expand(10**13, 2), 0), "GB of memory"),
        (lambda: bk.train(NET, X, Y, lr=0, steps=1), "lr must be a positive"),
        (lambda: bk.train(NET, X, Y, lr=math.nan, steps=1), "lr must be a positive"),
        (lambda: bk.train(NET, X, Y, lr=1, steps=1.5), "steps must be a whole number"),
        (lambda: bk.train(NET, X, Y, lr=1, steps=10**12), "GB of memory"),
        (lambda: bk.certify(NET, X, Y, lr=-1), "lr must be a positive"),
        (lambda: bk.TwoLayerReLU(X, Y, Y[:3]), r"v has shape \(3,\)"),
        (lambda: bk.TwoLayerReLU.random(3, 10**12, seed=0), "GB of memory"),
        (
            lambda: bk.Hessian(
                bk.TwoLayerReLU.random(1, 10**7, seed=0), *[torch.ones(10**7, 1)] * 2
            ),
            "25,000.0 GB",
        ),
        (lambda: bk.TwoLayerReLU.random(3, 10**400, seed=0), "over 10¹⁵ GB of memory"),
        (lambda: bk.QuadraticTeacher.random(10**7, seed=0), "GB of memory"),
        (lambda: bk.Gaussian(10**13), "GB of memory"),
        (lambda: bk.BallMixture.random(9, m=2, components=10**13, seed=0), "GB of memory"),
        (lambda: bk.train(NET, X, Y, lr=10**400, steps=1), "lr must be a positive"),
        (lambda: bk.scan_halfspaces(X, 0, directions=10**13), "directions is .* would not end"),
        (lambda: bk.halfspace_depth(X, X, directions=10**13), "directions is .* would not end"),
        (lambda: bk.estimate_trace(bk.Hessian(NET, X, Y), probes=10**13), "would not end"),
        (
            lambda: bk.generalization_gap(NET, X, Y, bk.Ball(2), NET, noise=0, samples=10**13),
            "Lower samples",
        ),
        (lambda: bk.Hessian(NET, X), "y is missing"),
        (lambda: bk.Hessian(NET, X, Y, backend="cuda"), "Use backend='auto'"),
        (lambda: bk.Hessian(NET, X, Y).preconditioned(torch.zeros(17)), "must be positive"),
        (lambda: bk.train(NET, X, Y, lr=1, steps=1, momentum=1), "momentum must be below 1"),
        (lambda: bk.train(NET, X, Y, lr=1, steps=1, nesterov=True), "needs a momentum"),
        (lambda: bk.scan_halfspaces(X, 0, quantiles=[50]), "between 0 and 1"),
        (lambda: bk.scan_halfspaces(0 * X, 0, kind="data"), "Every row of x is the same"),
        (lambda: bk.Gaussian(2, covariance=[[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: bk.Sphere(3).sample(5, seed=-1), "seed must be a whole number of at least 0"),
        (lambda: bk.BallMixture.random(2, m=3, components=1, seed=0), "Lower m"),
    ],
)
def test_the_message_names_the_argument(call, message):
    with pytest.raises(bk.InputError, match=message):
        call()
