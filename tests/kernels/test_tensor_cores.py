"""What float32 on a card's tensor cores must get right: the filter's band, and fixed point."""

from contextlib import nullcontext

import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from emulator.card import card_of
from support import reference
from support.accuracy import assert_accurate_stats
from support.problems import normal


@pytest.fixture(params=[1, -1], ids=["up", "down"])
def worst_rounding(gpu, backend, request):
    """A real card has only its own rounding."""
    card = card_of(request.getfixturevalue("emulator")) if backend == "emulator" else None
    with card.setting("worst_rounding", request.param) if card else nullcontext():
        yield


def assert_same_sides(x, u, t):
    """Each of the three projections has its own band."""
    values = reference.side_values(x, u, t)
    theta = torch.cat([u.flatten(), t, torch.ones_like(t), t[:1]])
    assert torch.equal(reference.unpack(ops.project(ops.pack(x), theta)[1], len(x)), values > 0)
    planes, grid = bk.halfspace_stats(x, u, t), bk.halfspace_stats(x, u, torch.stack([t, 9 * t], 1))
    for side, inside in [("upper", values > 0), ("lower", values < 0)]:
        assert torch.equal(getattr(planes, side).count.cpu(), inside.sum(1))
        assert torch.equal(getattr(grid, side).count[:, 0].cpu(), inside.sum(1))


# Powers of two lose nothing to the split. The others lose the most: each part is just under, or
# just over, half a unit of the one before.
@pytest.mark.parametrize("size", [1.0, 1 + 2**-8 - 2**-16 + 2**-17 - 2**-23, 1 + 2**-8 + 2**-17])
@pytest.mark.parametrize("dim", [1, 16, 64])
@pytest.mark.usefixtures("worst_rounding")
def test_the_band_holds_where_every_error_has_one_sign(gpu, dim, size):
    """The points lie along the direction, so no term cancels and the band has no slack."""
    x = torch.tensor([[size], [-size]], device=gpu).expand(2, dim).contiguous()
    shifts = torch.logspace(-24, -12, 20, base=2, device=gpu)
    t = dim * size * size * torch.cat([1 + shifts, 1 - shifts])
    assert_same_sides(x, x[:1].repeat(len(t), 1), t)


@pytest.mark.usefixtures("worst_rounding")
def test_the_band_holds_for_what_two_parts_leave_out(gpu):
    """g's directions are normalised first, so it takes many to meet a bad split."""
    u = (1 + 2**-8 * (1 + normal(64, 1, seed=0) / 200)) * torch.tensor([[0.5, 0.5, 0.5, 0]])
    u[:, 3] = (1 - u.square().sum(1)).sqrt()
    size = 1 + 2**-8 - 2**-17 - 2**-23
    x = torch.tensor([[size, size, size, 0], [-size, -size, -size, 0]], device=gpu)
    u = u.to(x)
    for shift in (1e-5, -1e-5, 2e-5, -2e-5):
        assert_same_sides(x, u, (u * x[0]).sum(1) * (1 + shift))


@pytest.mark.parametrize(("x_scale", "u_scale"), [(1e-38, 1), (1e-35, 1e3), (1e-19, 1e-19)])
@pytest.mark.usefixtures("worst_rounding")
def test_the_band_holds_where_subnormal_parts_are_flushed(gpu, x_scale, u_scale):
    x = (normal(40, 20, seed=0) * x_scale).float().to(gpu)
    u = (normal(40, 20, seed=1) * u_scale).float().to(gpu)
    assert_same_sides(x, u, (x * u).sum(1) * 0.999)


def test_a_recheck_by_the_whole_warp_gives_way_where_the_order_of_the_sum_matters(gpu):
    """In order the 1 is lost. One lane has both large terms, so across lanes it would be kept."""
    x = torch.zeros(2, 64)
    x[0, [0, 1, 32]] = torch.tensor([2.0**60, 1, -(2.0**60)])
    assert_same_sides(x.to(gpu), torch.ones(1, 64, device=gpu), torch.tensor([0.5], device=gpu))


def test_the_largest_floats_are_not_rounded_up_to_infinity(gpu):
    x = torch.finfo(torch.float32).max * torch.tensor([[1.0], [-1.0], [0.0]], device=gpu)
    assert_same_sides(x, x.new_tensor([[1e-10], [-1e-10]]), x.new_tensor([1e27, 1e27]))


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("outlier", [1, 1e4, 1e12])
def test_g_keeps_its_accuracy_with_outliers_and_offsets(gpu, offset, outlier):
    x, u = normal(200, 9, seed=0), normal(12, 9, seed=1)
    x[[0, 77]] *= outlier
    x = (x + offset).float()
    t = (u @ x.double().T).sort().values[:, [0, 1, 2, 3, 50, 100] * 2].diagonal()
    t[6:] = -t[6:] + 2 * offset * u[6:].sum(1)
    assert_accurate_stats(x.to(gpu), u.float().to(gpu), t.float().to(gpu))


def test_each_column_has_its_own_quantum(gpu):
    x = (normal(100, 3, seed=0) * torch.tensor([1e-12, 1, 1e12])).float()
    found, expected = (
        bk.halfspace_stats(rows, rows.new_tensor([[0, 1, 0]]), 0.5, means=True).lower.mean
        for rows in (x.to(gpu), x.double())
    )
    torch.testing.assert_close(found.cpu().double(), expected, rtol=1e-5, atol=0)


def test_a_few_directions_with_ties_among_many_without(gpu):
    x, u = normal(700, 5, seed=0).round().float(), normal(170, 5, seed=1).float()
    u[[3, 140]] = u[[3, 140]].sign()
    assert_accurate_stats(x.to(gpu), u.to(gpu), 1.0)
