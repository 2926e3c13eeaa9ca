import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from beoskit._kernels import ops
from support import reference
from support.accuracy import promised
from support.problems import counts, dims, normal, random_problem, seeds
from support.reference import wide


def random_bits(rows, inner, seed):
    """Rows from empty to full, so that one tile holds every kind."""
    return normal(rows, inner, seed=seed) > 2 * normal(rows, 1, seed=seed + 1)


def assert_accurate(x, bits, weights):
    found = ops.mask_product(ops.pack(x), reference.pack(bits).to(x.device), weights)
    extended = torch.cat([wide(x), -torch.ones(len(x), 1)], 1)
    expected = bits.double() @ (wide(weights)[:, None] * extended)
    size = bits.double() @ wide(weights).abs()[:, None] * extended.abs().max(0).values
    assert ((wide(found) - expected).abs() <= promised(x.dtype, 1e-6) * size).all()


@given(n=counts | st.sampled_from([2048, 2049, 4200]), dim=dims, rows=counts, seed=seeds)
def test_product(device, dtype, n, dim, rows, seed):
    x = normal(n, dim, seed=seed, dtype=dtype, device=device)
    weights = normal(n, seed=seed + 2, dtype=dtype, device=device)
    assert_accurate(x, random_bits(rows, n, seed + 3), weights)


@pytest.mark.parametrize(("usual", "rare"), [(0.05, 0.95), (0.6, 0.002)])
def test_a_few_rows_unlike_the_rest(device, dtype, usual, rare):
    """They are summed in the way that suits the others."""
    x = normal(700, 50, seed=0, dtype=dtype, device=device)
    densities = torch.full((70, 1), usual)
    densities[[3, 68]], densities[40] = rare, 0
    bits = torch.special.ndtr(normal(70, 700, seed=1)) < densities
    assert_accurate(x, bits, normal(700, seed=2, dtype=dtype, device=device))


@pytest.mark.parametrize(("n", "dim", "rows"), [(2100, 270, 40), (70, 1100, 1030)])
def test_wide_rows_in_strips(instruction_set, dtype, n, dim, rows):
    x, weights = normal(n, dim, seed=0, dtype=dtype), normal(n, seed=1, dtype=dtype)
    assert_accurate(x, random_bits(rows, n, 2), weights)


@pytest.mark.large
def test_a_million_terms_of_one_sign(device):
    x = normal(1_000_000, 2, seed=0, dtype=torch.float32, device=device)
    assert_accurate(x, random_bits(8, len(x), 1), x[:, 0].abs() + 1)


@given(n=counts, dim=dims, width=counts, seed=seeds, offset=st.sampled_from([0, 3]))
def test_gradient(device, dtype, n, dim, width, seed, offset):
    network, x, _ = random_problem(n, dim, width, seed=seed, dtype=dtype)
    x, slopes = x + offset, normal(n, seed=seed + 9, dtype=dtype)
    points, theta = ops.pack(x.to(device)), reference.flat(network).to(device, dtype)
    found = ops.gradient(points, theta, ops.project(points, theta)[1], slopes.to(device))
    outputs = reference.outputs(reference.flat(network), network, x)
    expected = reference.gradient(network, x, outputs - wide(slopes))
    size = slopes.abs().mean() * (1 + x.abs().max()) * (1 + theta.abs().max().item() * dim)
    assert (wide(found) - expected).abs().max() <= promised(dtype, 1e-6) * size


@given(rows=counts, inner=counts, seed=seeds)
def test_transpose(device, rows, inner, seed):
    bits = random_bits(rows, inner, seed)
    transposed = ops.transpose(reference.pack(bits).to(device), inner)
    assert torch.equal(reference.unpack(transposed, rows), bits.T)
