import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from support.accuracy import assert_accurate_stats
from support.problems import AXES, ORIGIN_AND_AXES, counts, dims, normal, seeds


@given(n=counts | st.sampled_from([2048, 2049]), dim=dims, count=counts, seed=seeds)
def test_statistics_match_the_definition(device, dtype, n, dim, count, seed):
    x = normal(n, dim, seed=seed, dtype=dtype, device=device)
    u = normal(count, dim, seed=seed + 1, dtype=dtype, device=device)
    t = 1.5 * dim**0.5 * normal(count, seed=seed + 2, dtype=dtype, device=device)
    assert_accurate_stats(x, u, t)


@given(dim=st.integers(1, 4), seed=seeds, n=st.sampled_from([21, 130]))
def test_lattices_full_of_ties(device, dtype, dim, seed, n):
    x = normal(n, dim, seed=seed, dtype=dtype, device=device).round()
    u = normal(9, dim, seed=seed + 1, dtype=dtype, device=device)
    assert_accurate_stats(x, u.abs().ceil() * u.sign(), 1.0)


@pytest.mark.parametrize(
    ("x", "u", "t", "g"),
    [
        (ORIGIN_AND_AXES, [1, 0], 0, math.sqrt(2) / 49),
        ([[-1, 0], [0, 0], [0, 0], [1, 0], [3, 0]], [1, 0], 0, 0.0565685),
        ([[0, 0], [1, 0], [0, 1], [1, 1], [2, 3]], [1, 2], 1, 0.04 / math.sqrt(5)),
        ([[2, 5], [0, 0], [9, 9]], [1, 1], 7, 0.549972),
        (AXES[:2], [0.6, 0.8], 0.3, 0.106066),
    ],
)
def test_known_weights(device, dtype, x, u, t, g):
    x, u = (torch.tensor(a, dtype=dtype, device=device) for a in (x, [u]))
    assert bk.halfspace_weight(x, u, t).item() == pytest.approx(g, rel=2e-6)


def test_the_threshold_is_subtracted_last(device):
    x = torch.tensor([[0.6, 0.8]], dtype=torch.float64, device=device)
    stats = bk.halfspace_stats(x, x, 1.0, means=True)
    assert (stats.upper.count.item(), stats.lower.count.item(), stats.g.item()) == (0, 0, 0)
    assert stats.upper.mean.isnan().all()


@pytest.mark.parametrize("sign", [1, -1])
def test_one_point_against_a_hundred_thousand(device, sign):
    x = normal(100_001, 2, seed=0, dtype=torch.float32, device=device).abs() + 1
    x[77_777] = 0.5
    assert_accurate_stats(x, sign * x.new_ones(1, 2), sign * 1.5)


@pytest.mark.parametrize("seed", range(5))
def test_points_that_all_lie_a_hair_below_a_hyperplane(device, seed):
    across = (1000 * normal(21, 1, seed=seed)).round()
    x = torch.cat([7 * across, -3 * across], 1).to(device, torch.float32)
    stats = bk.halfspace_stats(x, x.new_tensor([[3, 7]]), 1e-12)
    assert (stats.lower.count.item(), stats.upper.count.item(), stats.g.item()) == (21, 0, 0)
    assert 0 <= stats.lower.margin.item() < 1e-3


def test_data_far_from_the_origin(device):
    x = normal(500, 21, seed=0, dtype=torch.float32, device=device) + 1e4
    u = normal(21, 21, seed=1, dtype=torch.float32, device=device)
    t = 1e4 * u.double().sum(1) + 0.3
    stats = bk.halfspace_stats(x, u, t.float())
    torch.testing.assert_close(
        stats.g.double(), bk.halfspace_weight(x.double(), u, t.float()), rtol=1e-4, atol=0
    )
    assert_accurate_stats(x, u, t.float())


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_directions_of_any_length(device, scale):
    x = normal(70, 3, seed=0, dtype=torch.float32, device=device)
    assert_accurate_stats(x, x[:9] * scale, 0.2 * scale)


@pytest.mark.compiled
def test_a_result_does_not_depend_on_the_other_directions(device, dtype):
    x, u = (normal(n, 21, seed=n, dtype=dtype, device=device) for n in (130, 300))
    together = bk.halfspace_weight(x, u, 1.0)
    assert torch.equal(
        together, torch.cat([bk.halfspace_weight(x, part, 1.0) for part in u.split(77)])
    )


@pytest.mark.large
@pytest.mark.slow
def test_counts_beyond_float32(device):
    x = torch.ones(20_971_521, 1, device=device)
    assert bk.halfspace_stats(x, x[:1], 0.0).upper.count.item() == 20_971_521


@pytest.mark.large
@pytest.mark.compiled
@pytest.mark.slow
def test_more_pairs_than_32_bits_can_index(device):
    x = torch.tensor(AXES, device=device).repeat(1024, 1)
    u = x.new_tensor([1.0, 1e-3]).repeat(2**20 + 1, 1)
    g = bk.halfspace_weight(x, u, 0.0)
    assert torch.equal(g, g[:1].expand_as(g))
    assert_accurate_stats(x, u[:1], 0.0)


@pytest.mark.large
def test_a_million_directions_that_tie_with_half_the_points():
    x = torch.tensor(AXES).repeat(1024, 1)
    g = bk.halfspace_weight(x, x[:1].expand(2**20 + 1, 2), 0.0)
    torch.testing.assert_close(g, torch.full_like(g, math.sqrt(2) / 16), rtol=1e-6, atol=0)


@pytest.mark.large
@pytest.mark.slow
def test_sixty_thousand_images(device):
    x = normal(60_000, 784, seed=0, dtype=torch.float32, device=device).abs()
    assert_accurate_stats(x, x[:7] - x[7:14], 0.5)
