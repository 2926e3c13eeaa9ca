import pytest
import torch

import beoskit as bk
from beoskit.geometry.directions import KINDS, DirectionStream
from support.fresh_process import printed_by, reads_memory
from support.problems import normal

THRESHOLDS = [0.5, -0.2, 0.0, 99.0]


@pytest.mark.parametrize("kind", KINDS)
def test_it_summarises_the_directions_that_it_draws(device, kind):
    x = normal(70, 3, seed=0, device=device)
    scan = bk.scan_halfspaces(
        x, THRESHOLDS, directions=101, kind=kind, quantiles=[0, 0.5, 0.9], seed=3
    )
    u = DirectionStream(x, kind, 3).draw(101)
    stats = bk.halfspace_stats(x, u, [THRESHOLDS])
    for spread, values in [(scan.g, stats.g), (scan.mass, stats.upper.count.double() / 70)]:
        torch.testing.assert_close(spread.mean, values.mean(0))
        torch.testing.assert_close(
            spread.quantiles, values.sort(0).values[[0, 50, 90]], rtol=2e-3, atol=0
        )
        torch.testing.assert_close([spread.min, spread.max], [values.amin(0), values.amax(0)])
        assert torch.equal(spread.min_direction, u[values.argmin(0)])
        assert torch.equal(spread.max_direction, u[values.argmax(0)])
    assert scan.to_frame()["g_q0.5"].tolist() == scan.g.quantiles[1].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("t", [0.3, THRESHOLDS])
def test_the_tile_size_changes_no_bit(dtype, kind, t):
    x = normal(70, 21, seed=0, dtype=dtype)
    first, *others = (
        bk.scan_halfspaces(x, t, directions=999, kind=kind, tile_size=size)
        for size in (None, 7, 512)
    )
    for other in others:
        torch.testing.assert_close(
            [vars(other.g), vars(other.mass)], [vars(first.g), vars(first.mass)], rtol=0, atol=0
        )


def test_the_kinds_of_direction():
    x = normal(500, 2, seed=0) * torch.tensor([100, 1]) + 5
    uniform, whitened, through = (DirectionStream(x, kind, 0).draw(2000) for kind in KINDS)
    slopes = [(u[:, 0] / u[:, 1]).abs().median().item() for u in (uniform, whitened, through)]
    assert slopes == pytest.approx([1, 0.01, 100], rel=0.25)
    torch.testing.assert_close(whitened.norm(dim=1), torch.ones(2000).double())


@pytest.mark.large
@reads_memory
@pytest.mark.slow
def test_memory_does_not_grow_with_the_directions():
    few, many = printed_by("""
import beoskit as bk
for count in (10**6, 10**7):
    bk.scan_halfspaces(bk.Sphere(3).sample(20), 0.1, directions=count)
    print(peak_bytes())
""")
    assert int(many) - int(few) < 9e6  # a byte for each further direction


def test_a_card_s_scan_repeats_at_any_tile_size_and_leaves_its_generator(gpu):
    x, state = normal(20, 4, seed=0, device=gpu), torch.cuda.get_rng_state(gpu)
    first, again, other = (
        bk.scan_halfspaces(x, [0.3, 0.1], directions=30, tile_size=size, seed=seed).g
        for size, seed in [(None, 0), (7, 0), (None, 1)]
    )
    torch.testing.assert_close(vars(first), vars(again), rtol=0, atol=0)
    assert not torch.equal(first.mean, other.mean)
    assert torch.equal(torch.cuda.get_rng_state(gpu), state)
