import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import beoskit as bk
from support import reference
from support.problems import AXES, four_spikes, problem, random_problem, seeds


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


@given(
    seed=seeds,
    n=st.integers(1, 30),
    width=st.integers(1, 9),
    beta=st.sampled_from([None, 0.3]),
    bias=st.sampled_from([0, 1]),
)
def test_the_cholesky_test_is_sharp(device, seed, n, width, beta, bias):
    case = random_problem(n, 3, width, seed=seed, beta=beta, bias=bias, device=device)
    top = torch.linalg.eigvalsh(reference.hessian(*case))[-1].item()
    assume(top > 1e-3)
    above, below = (bk.certify(*case, lr=2 / (top * factor)) for factor in (1 + 1e-8, 1 - 1e-8))
    assert (above.proved, above.below_edge, below.below_edge) == (True, True, False)


def test_the_threshold_follows_the_optimizer():
    case = four_spikes()
    c = bk.certify(*case, lr=0.4, loss="mse", momentum=0.5, nesterov=True, weight_decay=0.25)
    assert (c.sharpness, c.threshold, c.below_edge) == (pytest.approx(3.5), 3.5, True)
    assert not bk.certify(*case, lr=1, weight_decay=0.3).below_edge
    assert not bk.certify(*case, lr=1, weight_decay=3).below_edge
    assert bk.certify(*case, lr=1, momentum=0.5).threshold == 3


def test_a_proof_that_cannot_fit_is_skipped_or_refused():
    case = random_problem(200_000, 1, 2)
    assert not bk.certify(*case, lr=1).proved
    with pytest.raises(bk.InputError, match=r"needs 960.0 GB .* prove=False"):
        bk.certify(*case, lr=1, prove=True)


def test_proposition_17_term_by_term_and_neuron_by_neuron():
    network, x, y = random_problem(70, 3, 9)
    c = bk.certify(network, x, y, lr=1)
    w, b, v, _ = (p.detach() for p in network.parameters())
    residuals, active = (network(x) - y).detach(), (x @ w.T > b).double()
    coupling = (active.T @ (residuals[:, None] * torch.cat([x, -torch.ones(70, 1)], 1)) / 70).norm(
        dim=1
    )
    terms = v.abs() * w.norm(dim=1) * reference.halfspace_weight(x, w, b)
    assert c.neurons.weighted_size.tolist() == pytest.approx(terms.tolist())
    assert c.neurons.coupling.tolist() == pytest.approx(coupling.tolist())
    assert (c.sharpness_term, c.coupling_term) == pytest.approx(
        ((c.sharpness - 1) / 2, coupling.max().item() / 2)
    )
    assert c.residual_term == pytest.approx(
        (c.radius + 1) * residuals.square().mean().sqrt().item()
    )
