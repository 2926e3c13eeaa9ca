"""Data that defeats one filter gets the same sides, and as accurate a g, from the next."""

import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from support import reference
from support.accuracy import assert_accurate_stats
from support.problems import normal


def scaled_rows(x, rows, factor):
    x[rows] *= factor
    return x


def one_hot(x):
    return torch.eye(x.shape[1], dtype=x.dtype)[x.argmax(1)]


def mixed_units(x):
    return torch.logspace(-3, 3, x.shape[1], dtype=x.dtype)


# Each takes normal points and directions.
AWKWARD = {
    "one-hot": lambda x, u: (one_hot(x), one_hot(u)),
    "zeros": lambda x, u: (0 * x, u),
    "binary": lambda x, u: ((x > 0).to(x), u.sign()),
    "a far row": lambda x, u: (scaled_rows(x, 7, 1e12), u),
    "many far rows": lambda x, u: (scaled_rows(x, slice(None, None, 9), 1e6), u),
    "mixed units": lambda x, u: (x * mixed_units(x), u / mixed_units(x)),
    "small": lambda x, u: (x * 1e-33, u),
    "subnormal": lambda x, u: (x * 1e-41, u),
    "subnormal directions": lambda x, u: (x, u * 1e-41),
    "large": lambda x, u: (x * 1e17, u * 1e17),
}


def side_values(x, u, t):
    """Return the definition, for numbers that float32 holds: their products are exact."""
    terms = u.double()[:, None] * x.double()
    return sum(terms.unbind(2)) - t.double()[:, None]


def counts_by_definition(x, u, t):
    values = side_values(x, u, t)
    return torch.stack([(values > 0).sum(1), (values < 0).sum(1)])


def counts_of(stats):
    return torch.stack([stats.upper.count, stats.lower.count]).cpu()


@pytest.mark.parametrize("kind", AWKWARD)
def test_sides_of_awkward_data(device, dtype, kind):
    """Each hyperplane passes through a point, as nearly as float64 can tell."""
    for dim in (5, 70):
        x, u = AWKWARD[kind](normal(150, dim, seed=0), normal(15, dim, seed=1))
        assert_sides_through_points(x.float().to(dtype), u.float().to(dtype), device)


def assert_sides_through_points(x, u, device):
    t = (x[:15].double() * u.double()).sum(1)
    expected = counts_by_definition(x, u, t)
    x, u = x.to(device), u.to(device)
    assert torch.equal(counts_of(bk.halfspace_stats(x, u, t.to(device))), expected)
    grid = torch.stack([t, t + 1], 1).to(device)
    assert torch.equal(counts_of(bk.halfspace_stats(x, u, grid))[..., 0], expected)

    theta = torch.cat([u.flatten(), t.to(u), u.new_ones(16)])
    _, mask = ops.project(ops.pack(x), theta)
    assert torch.equal(
        reference.unpack(mask, 150), side_values(x.cpu(), u.cpu(), t.to(u.dtype)) > 0
    )


@pytest.mark.parametrize("kind", ["one-hot", "binary", "many far rows", "small"])
def test_statistics_of_awkward_data(instruction_set, kind):
    x, u = AWKWARD[kind](normal(300, 17, seed=0), normal(3, 17, seed=1))
    assert_accurate_stats(x.float(), u.float(), 1.0 if kind == "binary" else 0.0)


@pytest.mark.parametrize("dim", [5, 70])
def test_many_ties_that_need_a_fused_multiply_add(instruction_set, dim):
    x, u = normal(2, dim, seed=0).repeat(35, 1), normal(20, dim, seed=1)
    t = u.new_tensor([reference.fused_dot(tuple(row), tuple(x[0].tolist())) for row in u.tolist()])
    assert (counts_of(bk.halfspace_stats(x, u, t)).sum(0) == 35).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rounded", ["points", "directions"])
def test_the_worst_rounding_to_16_bits(instruction_set, dtype, rounded, sign):
    """Every entry of one vector rounds the same way, and the other vector points along them all."""
    level = torch.full((1, 64), 4000 + 0.5 - 0.02 * sign, dtype=torch.float64)
    flat = torch.full_like(level, 4000)
    x, u = (level, flat) if rounded == "points" else (flat, level)
    # The last column sets the scale of both: 22,000 is the points' largest entry, and 32,700 the
    # length of a direction.
    x = torch.cat([x, x.new_zeros(1, 1)], 1).expand(4, -1)
    x = torch.cat([x, 22_000 * torch.eye(65)[-1:].expand(4, -1)])
    x = torch.cat([x, -x]).to(dtype)
    u = torch.cat([u, (32_700**2 - u.square().sum(1, keepdim=True)).sqrt()], 1).to(dtype)
    t = x[0].double() @ u[0].double() + torch.linspace(-2e5, 2e5, 40, dtype=torch.float64)
    u = u.expand(40, -1)
    assert torch.equal(counts_of(bk.halfspace_stats(x, u, t)), counts_by_definition(x, u, t))


@pytest.mark.parametrize("dim", [16, 17, 18, 19, 70])
def test_the_largest_entries_and_products_in_16_bits(instruction_set, dtype, dim):
    """Axes have the largest entries, and the diagonal the largest products and cross terms."""
    axes, diagonal = torch.eye(dim, dtype=dtype), torch.full((1, dim), dim**-0.5, dtype=dtype)
    u = torch.cat([axes, diagonal, -axes, -diagonal]).repeat(4, 1)
    t = torch.tensor([-0.9, -0.05, 0.05, 0.9]).repeat_interleave(len(u) // 4)
    for half in (axes + 0.1 * diagonal, diagonal):
        x = torch.cat([half, -half])
        assert torch.equal(counts_of(bk.halfspace_stats(x, u, t)), counts_by_definition(x, u, t))


@pytest.mark.parametrize("run", [1, 15, 1400])
def test_copies_of_a_point_beside_a_hyperplane(instruction_set, run):
    """Their margin is what is left of a long sum, in which every addition rounds the same way."""
    signs = torch.where(torch.arange(2048) % (2 * run) < run, 1.0, -1.0)[:, None]
    for place in torch.tensor([1.027, 1.041, 1.123, 0.7]):
        assert_accurate_stats(place * signs, torch.ones(1, 1), place.item() - 1e-4)


@pytest.mark.parametrize("t", [0.1, torch.tensor([[0.1, 0.2]])], ids=["single", "grid"])
def test_an_outlier_does_not_blur_the_side_without_it(instruction_set, t):
    x, u = normal(300, 17, seed=0, dtype=torch.float32), normal(9, 17, seed=1, dtype=torch.float32)
    x[7] *= 1e12
    u *= -(u @ x[7]).sign()[:, None]
    found = bk.halfspace_stats(x, u, t).upper.g.view(9, -1)[:, 0]
    expected = reference.halfspace_side(x, u, 0.1).g
    torch.testing.assert_close(found.double(), expected, rtol=1e-5, atol=0)
