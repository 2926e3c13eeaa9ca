import torch
from hypothesis import given
from hypothesis import strategies as st

from beoskit._kernels import ops
from problems import normal, seeds
from reference import wide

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


def test_orthogonalize_leaves_a_zero_vector(device, dtype):
    basis = torch.zeros(1, 5, dtype=dtype, device=device)
    assert ops.orthogonalize(basis).tolist() == [0]
    assert not basis.any()


@given(count=st.integers(1, 5), rows=st.integers(1, 9), size=sizes, seed=seeds)
def test_combine(device, dtype, count, rows, size, seed):
    coefficients = normal(count, rows, seed=seed, device=device)
    basis = normal(rows, size, seed=seed + 1, dtype=dtype, device=device)
    expected = (coefficients @ basis.double()).to(dtype)
    torch.testing.assert_close(ops.combine(coefficients, basis), expected)
