"""What a Hessian is prepared from, and the judgement of its rounding."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from beoskit._kernels import ops
from beoskit.two_layer.weights import Weights
from support import reference
from support.accuracy import assert_accurate_products, promised
from support.problems import counts, dims, normal, problem, random_problem, seeds
from support.reference import wide


def assert_prepared(network, x, y):
    found = ops.curvature(ops.pack(x), Weights.of(network).theta, y, 1.0)
    active, coupling, sizes = reference.curvature(network, x, y)
    assert torch.equal(reference.unpack(found.by_neuron, len(x)), active)
    assert torch.equal(reference.unpack(found.by_point, network.width), active.T)
    allowed = promised(x.dtype, 1e-5)
    load = (sizes["products"] + sizes["residual"]) * (1 + sizes["radius"])
    assert (wide(found.coupling) - coupling).abs().max() <= allowed * load
    assert found.term_sizes._asdict() == pytest.approx(sizes, rel=allowed, abs=allowed)


@given(n=counts, dim=dims, width=counts, seed=seeds, offset=st.sampled_from([0, 3]))
def test_masks_coupling_and_sizes(device, dtype, n, dim, width, seed, offset):
    network, x, y = random_problem(n, dim, width, seed=seed, dtype=dtype, device=device)
    assert_prepared(network, x + offset, y)


@pytest.mark.parametrize(("n", "width"), [(4200, 21), (21, 530)])
def test_long_sums(device, dtype, n, width):
    assert_prepared(*random_problem(n, 2, width, dtype=dtype, device=device))


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_a_weight_whose_square_does_not_fit(device, size):
    network, x, y = problem([[0, 0]], [1], [[0.75 * size, size]], [0], [0], device=device)
    found = ops.curvature(ops.pack(x), Weights.of(network).theta, y, 1.0)
    assert found.term_sizes.weight / size == pytest.approx(1.25)


@pytest.mark.parametrize(("bias", "gradients"), [(0, 1), (2.5, 0)])
def test_large_weights_on_rarely_active_neurons_are_judged_without_a_product(
    device, monkeypatch, bias, gradients
):
    """Training at the edge leaves networks so."""
    x, w, v = normal(130, 5, seed=0) / 5**0.5, normal(257, 5, seed=1), normal(257, seed=2) / 4
    case = problem(x, x[:, 0], w, [bias] * 257, v, dtype=torch.float32, device=device)
    calls, gradient = [], ops.gradient
    monkeypatch.setattr(ops, "gradient", lambda *given: calls.append(1) or gradient(*given))
    assert bk.Hessian(*case)._operator.curvature.theta.dtype == torch.float32
    assert len(calls) == gradients
    assert_accurate_products(*case)
