"""A cold search on a large two-layer problem starts from Jᵀz, and not from plain noise."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
import reference
from beoskit._base.randomness import torch_generator
from beoskit.problems import snapshot
from problems import AXES, four_spikes, problem, random_problem, seeds


@pytest.fixture(autouse=True, scope="module")
def _every_problem_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshot, "_LEAST_PAIRS_FOR_START", 1)
        yield


@pytest.mark.parametrize("frozen", [None, 0, 1, 2, 3])
def test_it_is_in_the_range_of_the_gradients(device, frozen):
    network, x, y = random_problem(3, 4, 15)
    model = network.to_sequential()
    for index, parameter in enumerate(model.parameters()):
        parameter.requires_grad_(index != frozen)
    start = bk.Hessian(copy.deepcopy(model).to(device), x, y)._draw_start(0).vector.cpu()
    z = torch.randn(3, generator=torch_generator(0, "start"), dtype=torch.float64)
    z = (z - z.mean() + 2 / 3**0.5) / 3
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    parts = torch.autograd.grad(model(x)[:, 0] @ z, trained)
    torch.testing.assert_close(start, torch.cat([part.flatten() for part in parts]))


@given(seed=seeds, offset=st.sampled_from([0, 3, 30, 1000]), beta=st.sampled_from([None, 0.3]))
def test_the_top_is_found_however_large_the_residuals(dtype, seed, offset, beta):
    network, x, y = random_problem(40, 4, 15, seed=seed, beta=beta, dtype=dtype)
    values = torch.linalg.eigvalsh(reference.hessian(network, x, y + offset))
    found = bk.sharpness(network, x, y + offset, seed=seed, tol=1e-5)
    assert found.converged
    assert found.value == pytest.approx(values[-1].item(), rel=1e-4)


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_top_eigenvector_that_no_gradient_meets(device, dtype, tol):
    """Only β moves f, so Jᵀz is an eigenvector of 1. But w, b and v together give ‖G‖ = 1.1."""
    case = problem(AXES, [1.1] * 4, [[0, 0]], [-1e-20], [0], 0.0, dtype=dtype, device=device)
    assert bk.sharpness(*case, tol=tol).value == pytest.approx(1.1, rel=1e-4)


def test_a_slightly_larger_eigenvalue_away_from_the_mean_gradient():
    """One neuron gives 1 along the mean gradient, and the other 1.05 at right angles to it."""
    x = [[1.0, 0.5], [-1.0, 0.5], [0.0, -0.5], [0.0, -0.5]]
    network, x, _ = problem(x, [0] * 4, [[0, 1], [0, -1]], [0, 0], [2.1**0.5, 8**0.5], None)
    network.b.requires_grad_(False)
    network.v.requires_grad_(False)
    hessian = bk.GaussNewton(network, x, [0] * 4)
    found = [bk.top_eigenpairs(hessian, seed=seed).values.item() for seed in range(50)]
    assert found == pytest.approx([1.05] * 50)


def test_a_network_without_any_gradient():
    found = bk.sharpness(*four_spikes(b=3, beta=None))
    assert (found.value, found.converged) == (0, True)


@pytest.mark.parametrize("budget", [1, 5, 6, 7])
def test_starting_again_keeps_to_the_budget(budget):
    network, x, y = random_problem(40, 4, 15)
    with pytest.warns(bk.BeoskitWarning, match="Raise max_products"):
        assert bk.sharpness(network, x, y + 1000, max_products=budget).products == budget


def test_the_seed_decides_the_start_and_the_global_generator_is_left_alone():
    case, state = random_problem(40, 4, 15), torch.get_rng_state()
    first, again, *others = (
        bk.sharpness(*case, tol=0.1, seed=seed).vector for seed in (0, 0, 1, 2**32, 2**70)
    )
    assert torch.equal(first, again)
    assert not any(torch.equal(first, other) for other in others)
    assert torch.equal(torch.get_rng_state(), state)


def test_it_saves_products():
    x = bk.Sphere(20).sample(300)
    hessian = bk.Hessian(bk.TwoLayerReLU.random(20, 400), x, bk.QuadraticTeacher.random(20)(x))
    own, plain = (
        sum(bk.top_eigenpairs(operator, seed=seed).products for seed in range(10))
        for operator in (hessian, 1 * hessian)
    )
    assert own <= plain - 10
