import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from support import reference
from support.accuracy import assert_accurate_products
from support.problems import counts, dims, normal, problem, random_problem, seeds


def test_the_reference_is_the_hessian_of_the_module():
    network, x, y = random_problem(9, 3, 4)
    names = [name for name, _ in network.named_parameters()]

    def loss(theta):
        parts = theta.split([p.numel() for p in network.parameters()])
        shaped = [part.view_as(p) for part, p in zip(parts, network.parameters(), strict=True)]
        outputs = torch.func.functional_call(network, dict(zip(names, shaped, strict=True)), x)
        return (outputs - y).square().mean() / 2

    expected = torch.autograd.functional.hessian(loss, reference.flat(network))
    torch.testing.assert_close(reference.hessian(network, x, y), expected)


@given(
    n=counts,
    dim=dims,
    width=counts,
    seed=seeds,
    bias=st.sampled_from([0, 1.5]),
    beta=st.sampled_from([None, 0.3]),
)
def test_products_match_autograd(device, dtype, n, dim, width, seed, bias, beta):
    options = {"seed": seed, "bias": bias, "beta": beta, "dtype": dtype, "device": device}
    assert_accurate_products(*random_problem(n, dim, width, **options))


@pytest.mark.parametrize(("n", "width"), [(4200, 21), (21, 4200)])
def test_long_sums(device, dtype, n, width):
    assert_accurate_products(*random_problem(n, 3, width, dtype=dtype, device=device))


def test_wide_points_and_several_groups_of_neurons(instruction_set, dtype):
    assert_accurate_products(*random_problem(70, 270, 530, dtype=dtype))


def test_labels_and_output_bias_far_from_zero(device):
    network, x, y = random_problem(300, 5, 40, beta=1e4, dtype=torch.float32, device=device)
    assert_accurate_products(network, x, y + 1e4)


@pytest.mark.parametrize("offset", [3, 30, 1e4])
def test_inputs_far_from_the_origin(device, offset):
    network, x, y = random_problem(300, 5, 40)
    w, b, v, _ = (p.detach() for p in network.parameters())
    moved = problem(x + offset, y, w, b + offset * w.sum(1), v, dtype=torch.float32, device=device)
    assert_accurate_products(*moved)


@pytest.mark.parametrize("n", [4, 8, 16, 32, 64, 256])
def test_large_weights_that_meet_in_small_activations(device, n):
    angles = torch.arange(n) * (2 * torch.pi / n)
    x = torch.stack([angles.cos(), angles.sin()], 1).double()
    t = (1 + x[1, 0]) / 2
    ones = torch.ones(n)
    spikes = problem(
        x, ones, x / (1 - t), ones * t / (1 - t), ones, dtype=torch.float32, device=device
    )
    assert_accurate_products(*spikes)


@pytest.mark.compiled
def test_a_batch_has_the_bits_of_its_columns(device, dtype):
    hessian = bk.Hessian(*random_problem(130, 21, 65, dtype=dtype, device=device))
    vectors = normal(hessian.shape[0], 5, seed=0, dtype=dtype, device=device)
    assert torch.equal(hessian @ vectors, torch.stack([hessian @ v for v in vectors.T], 1))
    assert (hessian @ vectors[:, :0]).shape == (hessian.shape[0], 0)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(2000, 50, 1024), (60_000, 784, 24), (500_000, 1, 16)])
@pytest.mark.slow
def test_full_sizes(device, shape):
    assert_accurate_products(*random_problem(*shape, dtype=torch.float32, device=device), count=1)


@pytest.mark.parametrize("gain", [1, 10, 100, 1e4])
def test_outputs_that_cancel_between_neurons(device, gain):
    network, x, y = random_problem(300, 5, 40)
    w, b, v, _ = (p.detach() for p in network.parameters())
    near = w + 1e-3 * normal(40, 5, seed=9)
    pairs = problem(
        x,
        y,
        torch.cat([w, near]),
        b.repeat(2),
        gain * torch.cat([v, -v]),
        dtype=torch.float32,
        device=device,
    )
    assert_accurate_products(*pairs)


@pytest.mark.parametrize(
    ("x_unit", "v_unit"), [(1e-37, 1), (1e-25, 1), (1e-17, 1), (1e17, 1), (1e37, 1e-37)]
)
@pytest.mark.parametrize("features", [1, 5])
def test_features_in_units_at_the_ends_of_float32(device, x_unit, v_unit, features):
    network, x, y = random_problem(300, 5, 40)
    w, b, v, _ = (p.detach() for p in network.parameters())
    units = torch.tensor([x_unit] * features + [1] * (5 - features), dtype=torch.float64)
    parts = x * units, y * v_unit, w / units, b, v * v_unit
    assert_accurate_products(*problem(*parts, dtype=torch.float32, device=device))
