"""What only the torch backend has to mind. It also takes every test with a `device`."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

import beoskit as bk
from beoskit._kernels import backends
from beoskit._kernels.plain import sides, tiles
from beoskit._kernels.plain.fused import fused_dots
from support import reference
from support.accuracy import assert_accurate_products, assert_accurate_stats
from support.problems import normal, random_problem, seeds

pytestmark = pytest.mark.large  # which keeps them from the sanitizers
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def on_torch():
    with backends.using_backend("torch"):
        yield


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_NUMBERS_ON_CPU", 1 << 12)
    monkeypatch.setattr(tiles, "_NUMBERS_IN_CACHE", 1 << 10)


def fault_against_the_compiled_kernels():
    single, double = (backends.trial_fault(CPU, "cpu", t) for t in (torch.float32, torch.float64))
    return single or double


def assert_fused(u, x):
    expected = [
        reference.fused_dot(tuple(a), tuple(b)) for a, b in zip(u.tolist(), x.tolist(), strict=True)
    ]
    assert fused_dots(u, x).tolist() == expected


@given(seed=seeds, dim=st.integers(1, 9), scale=st.sampled_from([1, 1e-160, 1e-300, 1e150]))
def test_the_chain_is_fused(seed, dim, scale):
    u, x = (normal(20, dim, seed=seed + i).numpy() for i in range(2))
    assert_fused(u * scale, x * max(scale, 1e-160))
    assert_fused(u.astype(np.float32), x.astype(np.float32))


@pytest.mark.parametrize("start", [2.0**53, 2.0**53 + 2, -(2.0**53) - 2, -(2.0**53) - 4])
def test_a_product_that_just_misses_a_tie_is_rounded_once(start):
    """The products are 1 − 2⁻⁶⁰ and 1 + 2⁻⁶⁰, which rounding twice would take for 1."""
    u = np.array([[1, 1 + 2.0**-30], [1, 1 + 2.0**-20]])
    x = np.array([[start, 1 - 2.0**-30], [start, 1 - 2.0**-20 + 2.0**-40]])
    assert_fused(u, x)


def test_a_chain_that_overflows():
    u, x = np.array([[1e300, 1e300], [-1e300, 1e300]]), np.full((2, 2), 1e300)
    assert fused_dots(u, x).tolist() == [math.inf, -math.inf]


@pytest.mark.parametrize("data_scale", [1e-310, 1e-170, 1e150, 1e306])
@pytest.mark.parametrize("weight_scale", [1e-310, 1e-170, 1, 1e150])
def test_sides_at_the_ends_of_float64_are_the_compiled_ones(data_scale, weight_scale):
    x, w = normal(9, 3, seed=0) * data_scale, normal(9, 3, seed=1) * weight_scale
    network = bk.TwoLayerReLU(w, (w * x).sum(1).nan_to_num(0, 0, 0), [1.0] * 9)
    found = bk.describe_neurons(network, x)[["activation_rate", "kinks"]]
    with backends.using_backend("compiled"):
        assert found.equals(bk.describe_neurons(network, x)[["activation_rate", "kinks"]])


def test_float64_margins_far_from_the_origin():
    x, u = normal(30, 5, seed=0) + 1e9, normal(1, 5, seed=1)
    t = (u @ x.mean(0)).item()
    values = [
        sum(Fraction(a) * Fraction(b) for a, b in zip(u[0].tolist(), row, strict=True))
        - Fraction(t)
        for row in x.tolist()
    ]
    expected = float(sum(max(value, 0) for value in values) / 30) / u.norm().item()
    assert bk.halfspace_stats(x, u, t).upper.margin.item() == pytest.approx(expected, rel=1e-12)


def test_pruned_neurons_are_not_rechecked(monkeypatch):
    monkeypatch.setattr(sides, "fused_dots", None)
    table = bk.describe_neurons(bk.TwoLayerReLU([[0, 0]], [0], [1]), normal(5, 2, seed=0))
    assert (table.kinks[0], table.activation_rate[0]) == (5, 0)


def test_every_job_across_many_tiles(small_tiles):
    assert fault_against_the_compiled_kernels() is None


def test_any_number_of_vectors(small_tiles, dtype):
    network, x, y = random_problem(130, 21, 65, dtype=dtype)
    assert_accurate_products(network, x, y, count=5)
    assert (bk.Hessian(network, x, y) @ torch.ones(1496, 0)).shape == (1496, 0)


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.untyped_storage().nbytes())
        return result


def test_no_tensor_has_a_number_for_each_pair(monkeypatch):
    monkeypatch.setattr(tiles, "_NUMBERS_ON_CPU", 1 << 16)
    network, x, y = random_problem(1500, 2, 1500, dtype=torch.float32)
    with LargestTensor() as largest:
        bk.train(network, x, y, lr=1e-4, steps=0)
        bk.Hessian(network, x, y) @ torch.ones(6001)
        bk.halfspace_stats(x, x, 0.1)
    assert 0 < largest.size < 1500**2 / 4  # a mask takes half of that


def replace_float32_products(monkeypatch, multiply):
    def either(a, b):
        return multiply(a, b) if a.dtype == torch.float32 else a @ b

    monkeypatch.setattr(torch, "mm", lambda a, b, out: out.copy_(either(a, b)))
    monkeypatch.setattr(torch.Tensor, "addmm_", lambda out, a, b: out.add_(either(a, b)))


@pytest.fixture
def rounded_products(monkeypatch):
    """Let torch round the factors of float32 products, and see that any processor does."""
    replace_float32_products(monkeypatch, lambda a, b: a.bfloat16().float() @ b.bfloat16().float())
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    yield
    assert torch.get_float32_matmul_precision() == "medium"
    torch.set_float32_matmul_precision(before)


def test_reduced_precision_does_not_reach_it(rounded_products):
    assert fault_against_the_compiled_kernels() is None


def test_autocast_changes_no_bit():
    network, x, y = random_problem(130, 21, 65, dtype=torch.float32)

    def results():
        run = bk.train(network, x, y, lr=0.1, steps=2)
        top = bk.sharpness(network, x, y).vector
        return [run.network.w, top, network.predict(x), bk.halfspace_weight(x, x, 0.1)]

    expected = results()
    with torch.autocast("cpu"):
        torch.testing.assert_close(results(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_two_points_where_products_add_one_term_at_a_time(monkeypatch, seed):
    """A GPU's may. Equal terms are then the worst, as their roundings do not cancel."""

    def in_order(a, b):
        return torch.from_numpy(np.add.accumulate((a[:, :, None] * b).numpy(), axis=1)[:, -1])

    replace_float32_products(monkeypatch, in_order)
    network, x, y = random_problem(2, 3, 5, seed=seed, dtype=torch.float32)
    x, y = x.repeat_interleave(2100, 0), y.repeat_interleave(2100)
    assert_accurate_products(network, x, y)
    assert_accurate_stats(x, network.w, (network.w @ x[0]).detach() - 1e-3)


@pytest.mark.parametrize("kind", ["axes", "scaled axes", "whole numbers", "mixed"])
def test_ties_in_sparse_data_stay_off_the_host(monkeypatch, dtype, kind):
    x = normal(300, 8, seed=0, dtype=dtype) * (normal(300, 8, seed=1) > 0.5)
    u, t = torch.eye(8, dtype=dtype), torch.zeros(8, dtype=dtype)
    if kind == "whole numbers":
        x, u, t = x.round(), (2 * normal(8, 8, seed=2, dtype=dtype)).round(), t + 1
    elif kind != "axes":
        u[: 8 if kind == "scaled axes" else 4] *= 0.3
    sent = []
    monkeypatch.setattr(
        sides, "fused_dots", lambda a, b: (sent.append(len(a)), fused_dots(a, b))[1]
    )
    assert_accurate_stats(x, u, t)
    assert sum(sent) < 10
