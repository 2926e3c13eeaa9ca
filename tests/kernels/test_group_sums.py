import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from beoskit._kernels import ops
from support.accuracy import promised
from support.problems import counts, normal, seeds
from support.reference import wide


def group_sums(x, w, b, groups):
    theta = torch.cat([w.flatten(), b, b.new_zeros(len(b) + 1)])
    return ops.group_sums(ops.pack(x), theta, groups), theta


def assert_accurate(x, w, b, groups):
    """The sides must be those of the projection, whose own tests hold them to the definition."""
    found, theta = group_sums(x, w, b, groups)
    bits = ops.unpack(ops.project(ops.pack(x), theta)[1], len(x)).cpu().double()
    extended = torch.cat([wide(x), -torch.ones(len(x), 1)], 1).view(groups, -1, x.shape[1] + 1)
    bits = bits.view(len(w), groups, -1)
    expected = torch.einsum("kgi,gij->kjg", bits, extended) / bits.shape[2]
    size = bits.mean(2)[:, None] * extended.abs().amax((0, 1))[:, None]
    assert ((wide(found) - expected).abs() <= promised(x.dtype, 2e-6) * size).all()


@given(
    size=st.sampled_from([1, 2, 21, 64, 65, 130]),
    groups=st.sampled_from([1, 2, 9]),
    dim=st.sampled_from([1, 7, 8, 9, 16, 27]),
    width=counts,
    seed=seeds,
)
def test_sums(device, dtype, size, groups, dim, width, seed):
    x, w, b = (
        normal(*shape, seed=seed + place, dtype=dtype, device=device)
        for place, shape in enumerate([(groups * size, dim), (width, dim), (width,)])
    )
    assert_accurate(x + 3, w, b + 3 * w.sum(1), groups)


@pytest.mark.parametrize("dim", [4, 18])
def test_ties_blank_patches_and_an_empty_neuron(device, dtype, dim):
    x = normal(5 * 49, dim, seed=0, dtype=dtype, device=device).round().relu()
    w = normal(30, dim, seed=1, dtype=dtype, device=device).round()
    x[40:120], w[3] = 0, 0
    assert_accurate(x, w, w.new_zeros(30), 5)
    counted = (wide(x) @ wide(w).T > 0).view(5, 49, 30).sum(1).T
    assert torch.equal(
        (-49 * wide(group_sums(x, w, w.new_zeros(30), 5)[0][:, -1])).round(), counted.double()
    )


@pytest.mark.large
@pytest.mark.parametrize(("size", "groups", "dim", "width"), [(4300, 3, 3, 600), (70, 20, 300, 40)])
def test_long_groups_and_wide_patches(device, dtype, size, groups, dim, width):
    x, w, b = (
        normal(*shape, seed=len(shape), dtype=dtype, device=device)
        for shape in [(groups * size, dim), (width, dim), (width,)]
    )
    assert_accurate(x, w, b, groups)


@pytest.mark.compiled
def test_the_bits_do_not_depend_on_the_threads(device, set_threads):
    x, w = (normal(n, 18, seed=n, dtype=torch.float32, device=device) for n in (3 * 200, 70))
    found = []
    for threads in (1, 5):
        set_threads(threads)
        found.append(group_sums(x, w, w[:, 0], 3)[0])
    assert torch.equal(*found)
