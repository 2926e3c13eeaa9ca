"""The worst stable network is stable by a dense Hessian, and as close a fit as can be had."""

import threading

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

import beoskit as bk
from beoskit._base.threads import using_threads
from beoskit.worst_case import memorisation as module
from beoskit.worst_case import scaling


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def lines(count, n=200):
    return bk.BallMixture.random(10, m=1, components=count, seed=0).sample(n, seed=0)


def dense_sharpness(network, x, y):
    """Return λ_max of the half mean squared error's Hessian, by autograd in float64."""
    parts = [part.detach().double() for part in network.parameters()]

    def loss(flat):
        w, b, v, beta = flat.split([part.numel() for part in parts])
        outputs = torch.relu(x.double() @ w.view_as(parts[0]).T - b) @ v + beta
        return (outputs - y.double()).square().mean() / 2

    hessian = torch.func.jacrev(torch.func.grad(loss))(torch.cat([p.flatten() for p in parts]))
    return torch.linalg.eigvalsh(hessian)[-1].item()


def error_share(network, x, y):
    return ((network.predict(x) - y).square().mean() / y.var(correction=0)).item()


X, Y = normal(24, 3), normal(24, seed=1)
AWKWARD = {
    "plain": (X, Y),
    "float64": (X.double(), Y.double()),
    "one dimension": (X[:, :1], Y),
    "off centre": (X + 4, Y + 100),
    "repeated rows": (X[:12].repeat(2, 1) * 4, Y),
    "a constant column": (torch.cat([X[:, :2], 1 + 0 * X[:, :1]], 1), Y),
    "tiny": (X * 1e-10, Y),
    "large": (X * 4, Y * 3),
    "an outlier": (torch.cat([X[1:], X[:1] * 1e4]), Y),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_it_is_stable_and_fits_some_of_any_data(name):
    x, y = AWKWARD[name]
    network = bk.worst_stable(x, y, lr=0.8)
    assert network.w.dtype == x.dtype
    assert 0.8 * 2.5 < dense_sharpness(network, x, y) <= 2.5
    assert error_share(network, x, y) < 0.97


def test_the_loss_sets_the_scale():
    network = bk.worst_stable(X, Y, lr=0.4, loss="mse")
    assert 0.99 * 5 < bk.sharpness(network, X, Y, loss="mse") <= 5


def test_a_wrong_estimate_of_the_sharpness_does_not_pass_the_proof(monkeypatch):
    monkeypatch.setattr(scaling, "top_eigenpairs", lambda h, tol: bk.top_eigenpairs(0.7 * h))
    assert 2 < dense_sharpness(bk.worst_stable(X, Y, lr=0.5), X, Y) <= 4


def test_a_general_optimiser_finds_no_closer_fit_on_a_line():
    """With a kink just past each row, facing either way, the problem is convex."""
    x, y, limit = np.linspace(-1, 1, 7), np.array([1.0, -1, 1, 1, -1, 1, -1]), 2.5
    offsets = x[None] - x[:-1, None] - 1e-6
    phi = np.maximum(np.vstack([offsets, offsets[:, ::-1]]), 0)
    masks, gram = (phi > 0) * 1.0, 1 + np.outer(x, x)

    def room(p):
        c, a = p[:12], np.exp(p[12:])
        kernel = 1 + (masks.T * c**2 / a) @ masks * gram + (phi.T * a) @ phi
        return limit - np.linalg.eigvalsh(kernel / 7)[-3:]

    best = minimize(
        lambda p: np.var(p[:12] @ phi - y),
        np.zeros(24),
        bounds=[(None, None)] * 12 + [(-12, 5)] * 12,
        constraints={"type": "ineq", "fun": room},
        options={"maxiter": 300},
    )
    assert room(best.x).min() > -1e-3
    assert best.fun < 0.8 * y.var()
    found = bk.worst_stable(x[:, None], y, lr=2 / limit).predict(x[:, None]).numpy()
    assert np.mean((found - y) ** 2) < 1.01 * best.fun


@pytest.mark.parametrize(
    "x",
    [
        bk.Sphere(10).sample(50, seed=0),
        normal(50, 784) / 28 + 0.05,
        normal(25, 20).repeat(2, 1) / 4,
    ],
    ids=["sphere", "784 features", "repeated"],
)
def test_it_interpolates_where_every_row_is_a_corner(x):
    y = normal(25).repeat(2)
    network = bk.worst_stable(x, y, lr=1)
    assert error_share(network, x, y) < 1e-6
    assert bk.certify(network, x, y, lr=1, prove=True).below_edge


def test_it_fits_more_at_a_smaller_step_on_more_lines_and_with_fewer_rows():
    def fitted(count=4, lr=0.4, n=100):
        x, y = lines(count, n), normal(n).sign()
        return 1 - error_share(bk.worst_stable(x, y, lr=lr), x, y)

    usual = fitted()
    assert min(fitted(lr=0.05), fitted(count=20), fitted(n=30)) > usual + 0.1
    assert max(fitted(lr=1.5), fitted(count=1)) < usual - 0.1


def test_the_search_for_hyperplanes_gains():
    x, y = lines(20), normal(200).sign()
    plain, searched = (bk.worst_stable(x, y, lr=1, directions=count) for count in (0, None))
    assert error_share(searched, x, y) < error_share(plain, x, y) - 0.02


@pytest.mark.parametrize(
    ("x", "y", "lr"),
    [(X, Y, 2), (X[:1], Y[:1], 1), (0 * X, Y, 1), (X, 0 * Y + 3, 1), (X, Y * 1e9, 1)],
)
def test_where_nothing_can_be_fitted_it_is_the_best_constant(x, y, lr):
    network = bk.worst_stable(x, y, lr=lr)
    assert network.predict(x).tolist() == pytest.approx([y.mean().item()] * len(x), rel=1e-5)
    assert bk.certify(network, x, y, lr=lr).below_edge


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bk.worst_stable(X, Y, lr=2.1), "No network is stable at lr = 2.1.*below 2"),
        (lambda: bk.worst_stable(X, Y, lr=1.1, loss="mse"), "No network is stable.*below 1"),
        (lambda: bk.worst_stable(X, Y, lr=1, loss="logistic"), "loss must be one of"),
        (lambda: bk.worst_stable(X, Y[1:], lr=1), "y has shape"),
        (lambda: bk.worst_stable(X * 1e30, Y, lr=1), "x must stay below"),
        (lambda: bk.worst_stable(X, Y * 1e-30, lr=1), "y must stay below.*vary by"),
        (lambda: bk.worst_stable(normal(4001, 2), normal(4001), lr=1), "at most 4,000 rows"),
        (lambda: bk.memorisation(normal(4001, 2), lr=1), "at most 4,000 rows"),
        (lambda: bk.memorisation(X, lr=1, draws=1), "draws must be"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(bk.InputError, match=words):
        call()


def test_torch_s_modes_do_not_reach_it():
    expected = bk.worst_stable(X, Y, lr=1).predict(X)
    with torch.inference_mode(), torch.device("meta"):
        network = bk.worst_stable(X, Y, lr=1)
    assert torch.equal(network.predict(X), expected)


@pytest.fixture(scope="module")
def two_parts():
    """The first 50 rows lie on a line, and the last 10 are far from it and from each other."""
    x = torch.cat([lines(1, 50), bk.Sphere(10).sample(10, seed=0)])
    return x, bk.memorisation(x, lr=0.5, draws=4, steps=1000, width=64)


def test_isolated_rows_are_memorised_and_the_worst_case_is_above_descent(two_parts):
    _, found = two_parts
    for shares in (found.descent, found.stable):
        assert shares[50:].mean() > 0.85 > 0.4 > shares[:50].mean()
    assert found.stable_mean > found.descent_mean + 0.05
    assert found.stable_mean == pytest.approx(found.stable.mean().item())
    assert found.descent_mean == pytest.approx(found.descent.mean().item())


def test_the_standard_error_is_that_of_the_draws():
    """On equal rows a network fits only the labels' mean, whose square has a known spread."""
    found = bk.memorisation(torch.ones(2, 1), lr=0.5, draws=100, steps=20, width=2)
    assert found.stable_mean == pytest.approx(0.5, abs=0.15)
    assert found.stable_error == pytest.approx(0.05, rel=0.06)


@pytest.mark.parametrize("by", ["distance", "depth"])
def test_the_plot(two_parts, by):
    x, found = two_parts
    places = bk.hull_distance(x) if by == "distance" else bk.halfspace_depth(x, x)
    ax = found.plot(by=by)
    for drawn, shares in zip(ax.collections, (found.descent, found.stable), strict=True):
        assert np.allclose(drawn.get_offsets(), torch.stack([places.value, shares], 1))
    pytest.importorskip("matplotlib.pyplot").close(ax.figure)


def test_draws_run_side_by_side_with_the_same_result(monkeypatch):
    def measure(threads):
        with using_threads(threads):
            found = bk.memorisation(X, lr=0.5, draws=2, steps=20, width=8)
            assert torch.get_num_threads() == threads
        return torch.cat([found.descent, found.stable])

    alone, descend, both = measure(1), module._descend, threading.Barrier(2, timeout=30)
    monkeypatch.setattr(module, "_descend", lambda *a, **k: (both.wait(), descend(*a, **k))[1])
    assert torch.equal(measure(2), alone)


def test_wide_rows_are_trained_in_their_span():
    x = normal(6, 600) / 25
    assert bk.memorisation(x, lr=0.5, draws=2, steps=300, width=32).descent_mean > 0.95


def test_a_blow_up_is_no_share():
    with pytest.warns(bk.BeoskitWarning, match="blew up in 2 of 2 draws"):
        found = bk.memorisation(X * 100, lr=0.4, draws=2, steps=200)
    assert np.isnan(found.descent_mean)
    assert found.stable_mean >= 0
