import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from beoskit._kernels import ops
from beoskit.two_layer.weights import Weights
from support import reference
from support.accuracy import promised
from support.problems import counts, dims, normal, problem, random_problem, seeds
from support.reference import wide


def assert_sides_match(network, x):
    _, mask = ops.project(ops.pack(x), Weights.of(network).theta)
    expected = reference.side_values(x, network.w, network.b) > 0
    assert torch.equal(reference.unpack(mask, len(x)), expected)


def with_planes(x, w, b, **placement):
    network, x, _ = problem(x, torch.zeros(len(x)), w, b, torch.ones(len(w)), **placement)
    return network, x


@given(n=counts, dim=dims, width=counts, seed=seeds)
def test_outputs_and_mask(device, dtype, n, dim, width, seed):
    network, x, _ = random_problem(n, dim, width, seed=seed, dtype=dtype, device=device)
    assert_sides_match(network, x)
    expected = reference.outputs(reference.flat(network), network, x)
    torch.testing.assert_close(
        wide(network.predict(x)), expected, rtol=0, atol=promised(dtype, 5e-6)
    )


@given(dim=dims, seed=seeds, offset=st.sampled_from([0, 1, 1e4]))
def test_planes_that_pass_within_rounding_of_points(device, dtype, dim, seed, offset):
    x = normal(70, dim, seed=seed, dtype=dtype) + offset
    w = normal(70, dim, seed=seed + 1, dtype=dtype)
    assert_sides_match(*with_planes(x, w, (x * w).sum(1), dtype=dtype, device=device))


@given(dim=st.integers(1, 6), seed=seeds)
def test_exact_ties_are_inactive(device, dtype, dim, seed):
    x, w, b = (
        normal(*shape, seed=seed + len(shape)).round() for shape in [(70, dim), (9, dim), (9,)]
    )
    assert_sides_match(*with_planes(x, w, b, dtype=dtype, device=device))


@pytest.mark.parametrize("data_scale", [1e-42, 1e-20, 1, 1e18, 1e37])
@pytest.mark.parametrize("weight_scale", [1e-42, 1e-20, 1, 1e18, 1e37])
def test_sides_survive_underflow_and_overflow(device, data_scale, weight_scale):
    x, w = normal(70, 5, seed=0) * data_scale, normal(9, 5, seed=1) * weight_scale
    b = normal(9, seed=2) * min(data_scale * weight_scale, 1e37)
    assert_sides_match(*with_planes(x, w, b, dtype=torch.float32, device=device))


def test_an_outlier_does_not_blur_the_other_points(device, dtype):
    x = normal(200, 5, seed=0)
    x[3] *= 1e12
    assert_sides_match(*with_planes(x, normal(9, 5, seed=1), [0.1] * 9, dtype=dtype, device=device))


def test_neurons_without_weights(device, dtype):
    x, w = normal(5, 2, seed=0), torch.zeros(3, 2)
    network, x = with_planes(x, w, [-2, 0, 1], dtype=dtype, device=device)
    assert_sides_match(network, x)
    assert network.predict(x).tolist() == [2] * 5
