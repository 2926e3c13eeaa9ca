import pytest
import torch
from matplotlib.figure import Figure

import beoskit as bk
import reference
from problems import four_spikes, normal, random_problem

pytestmark = pytest.mark.parametrize("path", ["auto", "autograd"])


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


def test_a_preconditioned_hessian(device, path):
    case, diagonal = random_problem(30, 3, 8, device=device), normal(41, seed=0).exp()
    expected = torch.linalg.eigvals(reference.hessian(*case) / diagonal[:, None]).real.max().item()
    found = bk.top_eigenpairs(bk.Hessian(*case, backend=path).preconditioned(diagonal))
    assert found.values.item() == pytest.approx(expected)
