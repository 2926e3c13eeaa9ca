import pytest
import torch
from matplotlib.figure import Figure

import beoskit as bk
from beoskit._base.randomness import generator
from beoskit.linalg import spectrum
from beoskit.linalg.operator import as_operator
from support import reference
from support.problems import four_spikes, normal, random_problem


@pytest.fixture(params=["auto", "autograd"])
def path(request):
    return request.param


def test_the_trace_and_its_standard_error(path):
    case = random_problem(30, 3, 8)
    matrix = reference.hessian(*case)
    estimate = bk.estimate_trace(bk.Hessian(*case, backend=path), probes=1000)
    error = (2 * (matrix.square().sum() - matrix.diagonal().square().sum()) / 1000).sqrt().item()
    assert estimate.standard_error == pytest.approx(error, rel=0.2)
    assert estimate.value == pytest.approx(matrix.trace().item(), abs=3 * error)


def test_the_density_of_a_known_spectrum(device, path):
    hessian = bk.Hessian(*four_spikes(device=device), backend=path)
    density = bk.spectral_density(hessian, probes=60)
    shares = [
        density.weights[(density.nodes - value).abs() < 1e-6].sum().item()
        for value in (0, 0.75, 1.75)
    ]
    assert shares == pytest.approx([13 / 17, 3 / 17, 1 / 17], abs=0.04)
    assert sum(shares) == pytest.approx(1)
    assert density(torch.arange(-100, 300) / 100).sum().item() / 100 == pytest.approx(1)
    assert density.plot(Figure().subplots()).get_yscale() == "log"
    assert bk.estimate_trace(hessian, probes=2).products == 2


def one_probe_at_a_time(matrix, steps, probes, seed):
    """Gauss quadrature on each probe's Krylov space, from the dense matrix."""
    rng, found = generator(seed, "density"), []
    for _ in range(probes):
        basis = spectrum._signs(rng, 1, as_operator(matrix)).T
        for _ in range(steps - 1):
            basis = torch.linalg.qr(torch.cat([basis, matrix @ basis[:, -1:]], 1))[0]
        nodes, vectors = torch.linalg.eigh(basis.T @ matrix @ basis)
        found.append(torch.stack([nodes, vectors[0] ** 2 / probes]))
    masses = torch.cat(found, 1)
    return bk.SpectralDensity(*masses[:, masses[0].argsort()], masses.shape[1])


@pytest.mark.parametrize(("room", "batches"), [(1 << 30, [5]), (20_000, [2, 2, 1]), (1, [1] * 5)])
def test_probes_go_together_as_far_as_memory_allows(monkeypatch, path, room, batches):
    case, sizes = random_problem(30, 3, 8), []
    hessian = bk.Hessian(*case, backend=path)
    multiply = hessian._multiply_rows
    hessian._multiply_rows = lambda rows: sizes.append(len(rows)) or multiply(rows)
    hessian._multiply_into = lambda rows, out: out.copy_(hessian._multiply_rows(rows))
    monkeypatch.setattr(spectrum, "_BYTES_OF_BASES", room)
    density = bk.spectral_density(hessian, steps=12, probes=5, seed=3)

    assert sizes == [size for size in batches for _ in range(12)]
    expected = one_probe_at_a_time(reference.hessian(*case), 12, 5, 3)
    torch.testing.assert_close(density.nodes, expected.nodes)
    torch.testing.assert_close(density(expected.nodes), expected(expected.nodes))


def test_a_preconditioned_hessian(device, path):
    case, diagonal = random_problem(30, 3, 8, device=device), normal(41, seed=0).exp()
    expected = torch.linalg.eigvals(reference.hessian(*case) / diagonal[:, None]).real.max().item()
    found = bk.top_eigenpairs(bk.Hessian(*case, backend=path).preconditioned(diagonal))
    assert found.values.item() == pytest.approx(expected)


def test_probes_that_end_at_different_steps():
    """Of the sign vectors, ±(1, 1) in the first block makes an eigenvector, which ends at once."""
    matrix = torch.block_diag(torch.tensor([[2.0, 1], [1, 2]]), torch.tensor([[3.0]])).double()
    density = bk.spectral_density(matrix, probes=20)
    assert 20 < density.products < 40
    assert ((density.nodes - 2).abs() - 1).abs().max() < 1e-12
    assert density.weights.sum().item() == pytest.approx(1)
