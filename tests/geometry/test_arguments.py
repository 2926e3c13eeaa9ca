import numpy as np
import pytest
import torch

import beoskit as bk
from beoskit.geometry import hyperplanes
from support import reference
from support.problems import normal


@pytest.mark.parametrize(
    ("x", "u", "t", "expected"),
    [
        (torch.float32, torch.float32, None, torch.float32),
        (torch.float16, torch.bfloat16, None, torch.float32),
        (torch.float32, torch.float64, None, torch.float64),
        (torch.int32, torch.float32, None, torch.float64),
        (torch.float32, torch.float32, torch.float64, torch.float64),
    ],
)
def test_the_widest_array_governs_the_dtype(x, u, t, expected):
    threshold = 0.5 if t is None else torch.ones(1, dtype=t)
    found = bk.halfspace_weight(torch.ones(2, 2, dtype=x), torch.ones(1, 2, dtype=u), threshold)
    assert found.dtype == expected


def test_a_python_threshold_keeps_its_precision(device):
    x = torch.ones(1, 1, device=device)
    assert bk.halfspace_stats(x, x, 1 - 1e-12).upper.count.item() == 1


@pytest.mark.parametrize("rows", [1, 5])
def test_a_grid_of_thresholds(device, rows):
    x, u, t = (
        normal(*shape, seed=shape[0], device=device) for shape in [(70, 3), (5, 3), (rows, 4)]
    )
    stats = bk.halfspace_stats(x, u, t, means=True)
    for column in range(4):
        expected = reference.halfspace_side(x, u, t[:, column])
        assert torch.equal(stats.upper.count[:, column].cpu(), expected.count)
        torch.testing.assert_close(stats.upper.mean[:, column].cpu(), expected.mean, equal_nan=True)
        torch.testing.assert_close(
            stats.g[:, column].cpu(), reference.halfspace_weight(x, u, t[:, column])
        )


def test_tiles_join_up(monkeypatch):
    x, u, t = normal(70, 3, seed=0), normal(50, 3, seed=1), normal(50, seed=2)
    whole = bk.halfspace_weight(x, u, t)
    monkeypatch.setattr(hyperplanes, "_TILE_NUMBERS", 35)
    assert torch.equal(bk.halfspace_weight(x, u, t), whole)
    u[44] = 0
    with pytest.raises(bk.InputError, match="u is zero in row 44"):
        bk.halfspace_weight(x, u, t)


def test_no_directions(device):
    assert bk.halfspace_stats(torch.ones(3, 2, device=device), np.ones((0, 2)), 0).g.shape == (0,)
