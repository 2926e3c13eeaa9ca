import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from beoskit.geometry.halfspaces import HalfspaceSide
from support.accuracy import assert_accurate_side
from support.problems import counts, dims, normal, seeds


def assert_accurate_grid(x, u, grid):
    stats = bk.halfspace_stats(x, u, grid, means=True)
    assert stats.g.dtype == x.dtype
    assert torch.equal(stats.g, bk.halfspace_weight(x, u, grid))
    assert torch.equal(stats.g, torch.minimum(stats.upper.g, stats.lower.g))
    every_u, every_t = u.repeat_interleave(grid.shape[1], 0), grid.expand(len(u), -1).flatten()
    for side, sign in [(stats.upper, 1), (stats.lower, -1)]:
        flat = HalfspaceSide(*(part.flatten(0, 1) for part in vars(side).values()))
        assert_accurate_side(flat, x, sign * every_u, sign * every_t)


@given(
    n=counts | st.just(2049),
    dim=dims,
    count=st.sampled_from([1, 7, 13]),
    levels=st.sampled_from([2, 5, 64, 65, 131]),
    seed=seeds,
)
def test_grids_in_any_order(device, dtype, n, dim, count, levels, seed):
    placement = {"dtype": dtype, "device": device}
    x, u = normal(n, dim, seed=seed, **placement), normal(count, dim, seed=seed + 1, **placement)
    assert_accurate_grid(x, u, dim**0.5 * normal(count, levels, seed=seed + 2, **placement))


@given(dim=st.integers(1, 3), seed=seeds, levels=st.sampled_from([3, 140]))
def test_ties_and_repeated_thresholds(device, dtype, dim, seed, levels):
    x = normal(21, dim, seed=seed, dtype=dtype, device=device).round()
    u = normal(2, dim, seed=seed + 1, dtype=dtype, device=device)
    grid = (2 * normal(1, levels, seed=seed + 2, dtype=dtype, device=device)).round()
    assert_accurate_grid(x, u.abs().ceil() * u.sign(), grid)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_thresholds_at_the_points_and_far_beyond_them(device, offset):
    x = normal(70, 5, seed=0, dtype=torch.float32, device=device) + offset
    u = normal(3, 5, seed=1, dtype=torch.float32, device=device)
    assert_accurate_grid(x, u, torch.cat([u @ x.T, u.new_tensor([[-1e30, 1e30]] * 3)], 1))


def test_many_slabs_and_many_directions(device, dtype):
    x = normal(9000, 2, seed=0, dtype=dtype, device=device)
    assert_accurate_grid(x, x[:3], x[None, :4, 0])
    assert_accurate_grid(x[:70], x[:300], x[None, :2, 0])


def test_a_grid_without_thresholds(device):
    x = torch.ones(3, 2, device=device)
    assert bk.halfspace_stats(x, x, x[:, :0]).upper.count.shape == (3, 0)


@pytest.mark.parametrize("outlier", [1, 1e9])
@pytest.mark.parametrize("dim", [5, 150])
def test_a_bin_with_most_of_the_points_is_as_accurate_as_any(device, dim, outlier):
    x = normal(1100, dim, seed=0, dtype=torch.float32, device=device)
    x[3] *= outlier
    u = torch.cat([x[3:4] / outlier, normal(2, dim, seed=1, dtype=x.dtype, device=device)])
    assert_accurate_grid(x, u, dim**0.5 * x.new_tensor([[0.5, 1, 1.5]]))
