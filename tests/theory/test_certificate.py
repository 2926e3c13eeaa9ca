import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
import reference
from problems import AXES, four_spikes, problem, random_problem, seeds


def test_the_tight_bound_can_hold_with_equality(device):
    c = bk.certify(*problem([[2, 2]], [9], [[1, 0.5]], [0], [1], 6.0, device=device), lr=0.1)
    assert (c.sharpness, c.one_sided_path_norm, c.tight_bound) == pytest.approx((19, 9, 9))
    assert (c.threshold, c.below_edge) == (20, True)


def test_without_an_output_bias(device):
    c = bk.certify(*problem(AXES[:2], [0.25, 0], [[1, 0]], [0.5], [0.5], None, device=device), lr=6)
    assert (c.sharpness, c.weighted_path_norm) == pytest.approx((0.375, 0.088388), rel=1e-5)
    assert c.bound == pytest.approx(0.375 / 2)
    assert not c.below_edge


def test_freezing_is_ignored(device):
    network, x, y = four_spikes(device=device)
    network.v.requires_grad_(False)
    assert bk.certify(network, x, y, lr=1).sharpness == pytest.approx(1.75)


def test_a_neuron_without_weights(device):
    c = bk.certify(*problem(AXES[:2], [0, 0], [[0, 0]], [-1], [1], device=device), lr=1)
    assert (c.one_sided_path_norm, c.weighted_path_norm) == (1, 0)


def test_the_loss_scales_the_sharpness_and_not_the_bounds():
    half, full = (bk.certify(*random_problem(21, 3, 9), lr=1, loss=n) for n in ("half_mse", "mse"))
    assert full.sharpness == 2 * half.sharpness
    assert (full.bound, full.tight_bound) == (half.bound, half.tight_bound)


@given(seed=seeds, n=st.integers(1, 30), width=st.integers(1, 9), beta=st.sampled_from([None, 0.3]))
def test_the_bounds_hold_on_any_network(seed, n, width, beta):
    network, x, y = random_problem(n, 3, width, seed=seed, beta=beta)
    c = bk.certify(network, x, y, lr=1)
    top = torch.linalg.eigvalsh(reference.hessian(network, x, y))[-1].item()
    radius, residual = x.norm(dim=1).max(), (network(x) - y).square().mean().sqrt()
    assert c.sharpness == pytest.approx(top, abs=1e-9)
    assert c.bound == pytest.approx(
        ((top - (beta is not None)) / 2 + (radius + 1) * residual).item()
    )
    assert c.weighted_path_norm <= c.one_sided_path_norm <= c.tight_bound + 1e-9 <= c.bound + 2e-9


def test_norms_and_rates_match_their_definitions(device):
    network, x, _ = random_problem(70, 3, 21, device=device)
    w, b, v, _ = (reference.wide(p) for p in network.parameters())
    sizes = v.abs() * w.norm(dim=1)
    weighted = sizes @ reference.halfspace_weight(x, w, b)
    assert bk.path_norm(network) == pytest.approx(sizes.sum().item())
    assert bk.weighted_path_norm(network, x) == pytest.approx(weighted.item())
    torch.testing.assert_close(
        bk.activation_rates(network, x).cpu(), (x.cpu() @ w.T > b).double().mean(0)
    )
