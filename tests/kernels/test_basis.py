import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from beoskit._kernels import ops
from support.problems import normal, random_problem, seeds
from support.reference import wide

sizes = st.sampled_from([9, 257, 2048, 4500])


@given(rows=st.integers(1, 9), size=sizes, seed=seeds, novelty=st.sampled_from([1, 1e-4]))
def test_orthogonalize(device, dtype, rows, size, seed, novelty):
    known = torch.linalg.qr(normal(size, rows - 1, seed=seed))[0].T
    vector = known.sum(0) + novelty * normal(size, seed=seed + 1) / size**0.5
    basis = torch.cat([known, vector[None]]).to(device, dtype).contiguous()
    coefficients = ops.orthogonalize(basis)

    close = {"rtol": 0, "atol": 20 * torch.finfo(dtype).eps}
    torch.testing.assert_close(wide(basis) @ wide(basis).T, torch.eye(rows).double(), **close)
    torch.testing.assert_close(wide(coefficients) @ wide(basis), vector, **close)


@pytest.mark.parametrize("old", [0, 1e-3, 0.2, 1e3, 1e12])
def test_a_vector_along_an_early_row(device, dtype, old):
    """Each size takes another number of sweeps on the CPU."""
    known = torch.linalg.qr(normal(300, 6, seed=0))[0].T
    basis = torch.cat([known[:5], (known[5] + old * known[0])[None]]).to(device, dtype).contiguous()
    vector = wide(basis[-1]).clone()
    coefficients = ops.orthogonalize(basis)
    atol = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(
        wide(basis) @ wide(basis).T, torch.eye(6).double(), rtol=0, atol=atol
    )
    assert (wide(coefficients) @ wide(basis)).dist(vector) < atol * vector.norm()


def test_a_long_lanczos_sequence_stays_orthogonal(instruction_set, dtype):
    hessian = bk.Hessian(*random_problem(70, 9, 30, dtype=dtype))
    basis = torch.eye(100, hessian.shape[0], dtype=dtype)
    ops.lanczos(hessian._operator.curvature, basis, 99)
    error = wide(basis) @ wide(basis).T - torch.eye(100)
    assert error.abs().max() < 20 * torch.finfo(dtype).eps


def test_orthogonalize_leaves_a_zero_vector(device, dtype):
    basis = torch.zeros(1, 5, dtype=dtype, device=device)
    assert ops.orthogonalize(basis).tolist() == [0]
    assert not basis.any()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_length_whose_square_is_out_of_range(device, scale):
    vector = normal(1, 4500, seed=0, device=device)
    assert ops.orthogonalize(scale * vector).item() / scale == pytest.approx(vector.norm().item())


def test_lanczos_has_the_bits_of_its_steps(device, dtype):
    hessian = bk.Hessian(*random_problem(70, 3, 9, dtype=dtype, device=device))
    basis = torch.eye(5, hessian.shape[0], dtype=dtype, device=device)
    expected = basis.clone()
    coefficients = ops.lanczos(hessian._operator.curvature, basis, 3)
    for row, found in zip(range(2, 5), coefficients.tolist(), strict=True):
        expected[row] = hessian @ expected[row - 1]
        assert found == ops.orthogonalize(expected[: row + 1]).tolist() + [0] * (4 - row)
    assert torch.equal(basis, expected)


@given(count=st.integers(1, 5), rows=st.integers(1, 9), size=sizes, seed=seeds)
def test_combine(device, dtype, count, rows, size, seed):
    coefficients = normal(count, rows, seed=seed, device=device)
    basis = normal(rows, size, seed=seed + 1, dtype=dtype, device=device)
    expected = (coefficients @ basis.double()).to(dtype)
    torch.testing.assert_close(ops.combine(coefficients, basis), expected)
