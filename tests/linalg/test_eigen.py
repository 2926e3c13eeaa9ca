import functools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from support import reference
from support.problems import AXES, Diagonal, four_spikes, one_neuron, problem, random_problem, seeds
from support.reference import wide


@pytest.fixture(params=["auto", "autograd"])
def path(request):
    return {"backend": request.param}


@pytest.fixture
def top(path):
    def find(problem, k, **options):
        found = bk.top_eigenpairs(bk.Hessian(*problem, **path), k, **options)
        assert found.converged
        return found.values.tolist()

    return find


@pytest.fixture
def sharpness(path):
    return functools.partial(bk.sharpness, **path)


def test_the_loss_is_a_mean(sharpness, device, dtype):
    network, x, y = four_spikes(dtype=dtype, device=device)
    assert sharpness(network, x, y).value == pytest.approx(1.75)
    assert sharpness(network, x, y, loss="mse").value == pytest.approx(3.5)
    assert sharpness(network, x.repeat(2, 1), y.repeat(2)).value == pytest.approx(1.75)
    assert sharpness(network, x, y, batch_size=3).value == pytest.approx(1.75)


def test_repeated_eigenvalues_are_all_found(top, device, dtype):
    found = top(four_spikes(dtype=dtype, device=device), 5)
    assert found == pytest.approx([1.75, 0.75, 0.75, 0.75, 0], abs=1e-5)


def test_the_whole_spectrum(top, dtype):
    assert top(four_spikes(dtype=dtype), 17) == pytest.approx(
        [1.75] + [0.75] * 3 + [0] * 13, abs=1e-5
    )


def test_a_start_on_a_lower_eigenvector(sharpness, device, dtype):
    network, x, y = four_spikes(dtype=dtype, device=device)
    outputs = network(x)
    parts = torch.autograd.grad(outputs[0] - outputs[1], list(network.parameters()))
    start = torch.cat([part.flatten() for part in parts])
    assert sharpness(network, x, y, start=start).value == pytest.approx(1.75, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_start_on_another_neuron(sharpness, device, dtype, seed):
    placement = {"dtype": dtype, "device": device}
    two = problem(AXES[:2], [2, 3], [[2, 0], [-3, 0]], [0, 0], [1, 1], None, **placement)
    values, vectors = torch.linalg.eigh(reference.hessian(*two))
    assert values[-2].item() == pytest.approx(3)
    assert sharpness(*two, start=vectors[:, -2], seed=seed).value == pytest.approx(5.5, rel=1e-4)


@pytest.mark.parametrize(("beta", "expected"), [(0.0, 1), (None, 0)])
def test_a_dead_network(top, device, dtype, beta, expected):
    dead = four_spikes(b=3, beta=beta, dtype=dtype, device=device)
    assert top(dead, 2) == pytest.approx([expected, 0], abs=1e-6)


def test_frozen_parameters(sharpness, device, dtype):
    network, x, y = four_spikes(dtype=dtype, device=device)
    network.v.requires_grad_(False)
    assert sharpness(network, x, y).value == pytest.approx(1.5)


def test_the_order_is_algebraic(top, device, dtype):
    found = top(one_neuron(11, dtype=dtype, device=device), 2)
    assert found == pytest.approx([14.245849, 1.224006], rel=1e-5)


@given(seed=seeds)
def test_nearly_opposite_eigenvalues(top, dtype, seed):
    assert top(one_neuron(1001, dtype=dtype), 1, seed=seed) == pytest.approx([1414.2995], rel=1e-5)


def test_a_point_on_the_kink_is_inactive(sharpness, device, dtype):
    network, x, y = problem(AXES[::2], [1, 0], [[1, 0]], [0], [1], dtype=dtype, device=device)
    assert sharpness(network, x, y).value == pytest.approx((5 + math.sqrt(13)) / 4)
    assert bk.activation_rates(network, x).tolist() == [0.5]
    assert bk.certify(network, x, y, lr=1).kinks == 1


@given(seed=seeds, k=st.integers(1, 12), n=st.sampled_from([3, 40]), warm=st.booleans())
def test_pairs_match_the_dense_hessian(dtype, seed, k, n, warm):
    case = random_problem(n, 4, 15, seed=seed, dtype=dtype)
    matrix = reference.hessian(*case)
    values, vectors = torch.linalg.eigh(matrix)
    start = vectors[:, -k - 3 : -1] if warm else None
    found = bk.top_eigenpairs(bk.Hessian(*case), k, start=start, seed=seed)

    slack = 1e-4 * values.abs().max().item()
    basis = wide(found.vectors)
    residuals = (matrix @ basis - basis * wide(found.values)).norm(dim=0)
    assert found.converged
    assert found.values.tolist() == pytest.approx(values.flip(0)[:k].tolist(), abs=slack)
    assert residuals.tolist() == pytest.approx(found.residuals.tolist(), abs=slack / 10)
    assert found.residuals.max() <= slack
    torch.testing.assert_close(basis.T @ basis, torch.eye(k).double(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("clusters", [[1.0], [0.0, 1.0]])
def test_large_tight_clusters_do_not_hide_the_top(clusters):
    values = torch.tensor(clusters).repeat(100_000)
    values[0] = 2
    assert bk.top_eigenpairs(Diagonal(values), tol=1e-2).values.item() == pytest.approx(2, rel=1e-4)


def test_running_out_of_products_is_reported():
    with pytest.warns(bk.BeoskitWarning, match="Raise max_products"):
        found = bk.sharpness(*random_problem(40, 4, 15), max_products=2)
    assert (found.converged, found.products) == (False, 2)


def test_a_tolerance_below_the_precision_is_reported():
    with pytest.warns(bk.BeoskitWarning, match="cannot reach"):
        assert not bk.sharpness(*four_spikes(dtype=torch.float32), tol=1e-12).converged
