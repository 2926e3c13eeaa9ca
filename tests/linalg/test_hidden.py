"""Top eigenvalues that a search could miss."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from beoskit.linalg import krylov, search
from support import reference
from support.problems import AXES, Diagonal, four_spikes, problem, random_problem, seeds


@pytest.mark.parametrize(
    "rest",
    [[0.88, *torch.linspace(0, 0.01, 98)], [0.989] * 99, torch.linspace(-0.3, 0.989, 99)],
    ids=["a second outlier", "equal ones", "an even spread"],
)
def test_no_seed_misses_the_top(rest):
    operator = Diagonal(torch.tensor([1.0, *rest]))
    found = [bk.top_eigenpairs(operator, tol=1e-3, seed=seed).values.item() for seed in range(150)]
    assert min(found) > 0.99


def test_a_start_on_the_second_eigenvector_does_not_hide_the_first(dtype):
    operator = Diagonal(torch.tensor([1.0, 0.989, *torch.linspace(0, 0.9, 98)], dtype=dtype))
    for seed in range(20):
        found = bk.top_eigenpairs(operator, tol=1e-3, start=torch.eye(100)[1], seed=seed)
        assert found.values.item() == pytest.approx(1, abs=1e-3)


def test_a_history_sees_another_eigenvalue_overtake_the_top():
    """The two curvatures are 1 and 0.5 at first, and their eigenvectors never mix."""
    model = torch.nn.Linear(40, 1, bias=False).double()
    x = torch.diag(torch.tensor([1.0, 0.5, *torch.linspace(0, 0.45, 38)])).double().mul(40).sqrt()
    model.register_buffer("scales", torch.ones(40).double())
    model.register_forward_pre_hook(lambda layer, given: given[0] * layer.scales.sqrt())
    monitor = bk.SharpnessMonitor(model, x, x[0], loss="half_mse", every=1)
    for second in torch.linspace(0.5, 1.2, 36).tolist():
        model.scales[1] = second / 0.5
        assert monitor.step() == pytest.approx(max(second, 1), rel=0.01)


@given(seed=seeds, offset=st.sampled_from([0, 3, 30, 1000]), beta=st.sampled_from([None, 0.3]))
def test_the_top_is_found_however_large_the_residuals(dtype, seed, offset, beta):
    network, x, y = random_problem(40, 4, 15, seed=seed, beta=beta, dtype=dtype)
    values = torch.linalg.eigvalsh(reference.hessian(network, x, y + offset))
    found = bk.sharpness(network, x, y + offset, seed=seed, tol=1e-5)
    assert found.converged
    assert found.value == pytest.approx(values[-1].item(), rel=1e-4)


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_top_eigenvector_that_no_gradient_meets(device, dtype, tol):
    """Only β moves f, with an eigenvalue of 1. But w, b and v together give ‖G‖ = 1.1."""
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
def test_a_search_keeps_to_its_budget(budget):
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


@pytest.mark.parametrize("options", [{}, {"k": 2}, {"start": torch.eye(100)[1]}])
@pytest.mark.parametrize("rest", [[0.98] * 98, torch.linspace(-0.3, 0.98, 98)])
def test_the_smallest_basis_misses_nothing(rest, options, monkeypatch):
    monkeypatch.setattr(search, "_BYTES_OF_BASIS", 0)
    monkeypatch.setattr(krylov, "_COLUMNS_AT_ONCE", 33)
    operator = Diagonal(torch.tensor([1.0, 0.985, *rest]))
    for seed in range(5):
        found = bk.top_eigenpairs(operator, tol=1e-3, seed=seed, **options)
        assert found.values.tolist() == pytest.approx([1, 0.985][: len(found.values)], abs=2e-3)
        torch.testing.assert_close(
            operator @ found.vectors, found.vectors * found.values, atol=2e-3, rtol=0
        )


def test_a_probe_is_checked_even_where_it_ties_with_the_start():
    """All but one eigenvalue are equal, so the probe itself may become the top Ritz vector."""
    operator = Diagonal(torch.tensor([1.0] + [0.989] * 9999))
    for seed in range(40):
        found = bk.top_eigenpairs(operator, start=torch.eye(1, 10000)[0].roll(1), seed=seed)
        assert found.values.item() == pytest.approx(1, abs=1e-3)
