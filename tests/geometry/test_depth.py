import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import beoskit as bk
from support.problems import ORIGIN_AND_AXES, normal, paper_mixture, seeds


def counts(depth, n):
    return (depth.value.cpu().double() * n).round().long().tolist()


def exact_in_plane(z, x):
    """In integers: every arc of directions ends at one that is normal to some x − z."""
    offsets = (x - z).long()
    normals = torch.stack([-offsets[:, 1], offsets[:, 0]], 1)
    nudged = [a * 1000 * normals + b * offsets for a, b in itertools.product([1, -1], repeat=2)]
    return (torch.cat(nudged) @ offsets.T >= 0).sum(1).min().item()


def exact_in_space(z, x):
    """For a row z of data in general position, whose halfspace can be tilted off two points."""
    offsets = (x - z)[(x != z).any(1)]
    surplus = 0
    for pairs in torch.triu_indices(len(offsets), len(offsets), 1).T.split(1000):
        sides = torch.linalg.cross(*offsets[pairs.T]) @ offsets.T
        surplus = max(surplus, sides.scatter_(1, pairs, 0).sign_().sum(1).abs().max().item())
    return round(len(offsets) - 2 - surplus) // 2 + 1


def assert_witnessed(depth, points, x):
    heights = torch.einsum("md,mnd->mn", depth.direction, x[None] - points[:, None])
    assert (heights >= 0).sum(1).tolist() == counts(depth, len(x))
    torch.testing.assert_close(depth.direction.norm(dim=1).cpu(), torch.ones(len(points)).double())


@pytest.mark.parametrize("scale", [1e-9, 0.1, 1, 1e9])
@pytest.mark.parametrize("dim", [2, 3])
def test_closed_halfspaces_at_any_scale(device, dtype, scale, dim):
    x, points = (
        scale * torch.nn.functional.pad(torch.tensor(a, dtype=dtype, device=device), (0, dim - 2))
        for a in (ORIGIN_AND_AXES, [[0, 0], [1, 0], [2, 2]])
    )
    depth = bk.halfspace_depth(points, x, directions=20)
    assert (counts(depth, 7), depth.exact) == ([5, 1, 0], dim == 2)
    assert (depth.value.dtype, depth.value.device, depth.direction.device) == (
        dtype,
        device,
        device,
    )


def test_on_a_line(device):
    x = torch.tensor([[1.0], [2], [2], [3], [9]], dtype=torch.float64, device=device)
    points = torch.cat([x, x[:2] - 1.5])
    depth = bk.halfspace_depth(points, x)
    assert (counts(depth, 5), depth.exact) == ([1, 3, 3, 2, 1, 0, 0], True)
    assert_witnessed(depth, points, x)


@given(seed=seeds, n=st.integers(1, 40), spread=st.sampled_from([0.6, 2, 6]))
def test_lattices_in_the_plane_are_exact_in_any_units(seed, n, spread):
    x, others = ((spread * normal(rows, 2, seed=seed + rows)).round() for rows in (n, 50))
    points = torch.cat([x, others])
    expected = [exact_in_plane(z, x) for z in points]
    depth = bk.halfspace_depth(points, x)
    assert counts(depth, n) == expected
    assert_witnessed(depth, points, x)
    units = torch.tensor([0.1, -3e7], dtype=torch.float64)
    assert counts(bk.halfspace_depth((points + 7) * units, (x + 7) * units), n) == expected


@pytest.mark.parametrize("law", [bk.Gaussian(3), bk.Ball(3)], ids=repr)
def test_the_bound_is_close_in_three_dimensions(law):
    x = law.sample(200, dtype=torch.float64, seed=0)
    depth = bk.halfspace_depth(x, x)
    excess = torch.tensor(counts(depth, 200)) - torch.tensor([exact_in_space(z, x) for z in x])
    assert excess.min() >= 0
    assert excess.double().mean() / 200 < 0.001
    assert_witnessed(depth, x, x)


def test_the_units_of_the_columns_do_not_matter():
    x = normal(150, 4, seed=0)
    scaled = (x + 3) * torch.tensor([1e-9, 1, 37, 1e9])
    assert torch.equal(bk.halfspace_depth(x, x).value, bk.halfspace_depth(scaled, scaled).value)


def test_a_point_off_the_span_of_the_data():
    x = torch.nn.functional.pad(normal(50, 3, seed=0), (0, 1))
    assert counts(bk.halfspace_depth([[0, 0, 0, 1e-3]], x), 50) == [0]
    assert counts(bk.halfspace_depth([[1, 1, 1], [1, 1, 2]], torch.ones(5, 3)), 5) == [5, 0]


def test_rounding_off_the_span_cuts_off_no_point():
    flat = normal(60, 2, seed=0)
    x = flat.repeat(1, 20) + 3e-7 * normal(60, 40, seed=1)
    found, exact = (bk.halfspace_depth(a, a).value for a in (x, flat))
    assert (found >= exact).all()
    assert (found - exact).mean() < 0.001


@pytest.mark.slow
def test_the_paper_s_data_and_digits():
    mixture, sphere, digits = (
        paper_mixture(),
        bk.Sphere(50).sample(2000, seed=0),
        load_digits().data,
    )
    assert 0.01 < bk.halfspace_depth(mixture, mixture).value.mean() < 0.018
    assert set(counts(bk.halfspace_depth(sphere, sphere), 2000)) == {1}
    assert bk.halfspace_depth(digits, digits).value.mean() < 1.01 / len(digits)
