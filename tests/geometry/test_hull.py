import itertools
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine

import beoskit as bk
from beoskit.geometry import hull, hull_search
from support.problems import normal, seeds

SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]]


def by_every_face(x, row):
    """Return the least distance to the inside of any simplex of the other rows."""
    others, found = np.delete(x, row, 0) - x[row], []
    for size in range(1, min(len(others), x.shape[1] + 1) + 1):
        for first, *rest in itertools.combinations(others, size):
            edges = np.reshape(rest, (-1, len(first))) - first
            weights = np.linalg.lstsq(edges.T, -first)[0]
            if weights.min(initial=0) >= -1e-12 and weights.sum() <= 1 + 1e-12:
                found.append(np.linalg.norm(first + weights @ edges))
    return min(found)


def assert_proved(x, found, count=4):
    """Check the first few lower bounds in exact arithmetic."""
    exact = np.vectorize(Fraction)(x.double().numpy())
    for row in found.value.nonzero()[:count, 0].tolist():
        u = np.vectorize(Fraction)(found.direction[row].numpy())
        margin = (np.delete(exact[row] - exact, row, 0) @ u).min()
        assert margin > 0
        assert margin**2 >= Fraction(found.value[row].item()) ** 2 * (u @ u)


def test_the_square_and_its_centre(device, dtype):
    found = bk.hull_distance(torch.tensor(SQUARE, dtype=dtype, device=device))
    expected = torch.tensor([0.5**0.5] * 4 + [0], dtype=dtype, device=device)
    torch.testing.assert_close([found.value, found.upper], [expected, expected])
    torch.testing.assert_close(found.nearest, torch.full_like(expected, 0.5**0.5))
    outwards = (torch.tensor(SQUARE, dtype=torch.float64) - 0.5) * 2**0.5
    torch.testing.assert_close(found.direction.cpu(), outwards)
    assert found.value[4] == 0


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1, 1e9])
def test_the_identity_at_any_scale_and_offset(scale, offset):
    x = scale * torch.eye(5, dtype=torch.float64) + offset
    stored = (x[0, 0] - x[0, 1]).item()  # 1e4 + 1e-9 keeps only three digits of the second
    found = bk.hull_distance(x)
    assert found.value.tolist() == pytest.approx([1.25**0.5 * stored] * 5, rel=1e-12, abs=0)
    assert found.upper.tolist() == pytest.approx([1.25**0.5 * stored] * 5, rel=1e-12, abs=0)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200, 1e308])
def test_no_square_overflows_or_underflows(scale):
    found = bk.hull_distance(scale * (2 * np.array(SQUARE) - 1))
    assert (found.value.numpy() / scale).tolist() == pytest.approx([2**0.5] * 4 + [0])


def test_a_repeated_row_is_at_no_distance():
    x = normal(30, 40, seed=0)
    x[17] = x[4]
    found = bk.hull_distance(x)
    assert (found.value == 0).nonzero()[:, 0].tolist() == [4, 17]
    assert found.upper[[4, 17]].max() < 1e-10
    assert not found.direction[[4, 17]].any()
    assert bk.hull_distance(torch.ones(3, 2)).value.tolist() == [0, 0, 0]


@given(seed=seeds, n=st.integers(2, 7), dim=st.integers(1, 8), lattice=st.booleans())
def test_it_brackets_the_distance_to_the_nearest_face(seed, n, dim, lattice):
    x = normal(n, dim, seed=seed)
    x = x.round() if lattice else x
    found, true = bk.hull_distance(x, rows=[0], tol=1e-9), by_every_face(x.numpy(), 0)
    assert found.value.item() <= true + 1e-14
    assert true - 1e-14 <= found.upper.item() <= found.value.item() + 1e-8


def with_outlier(x):
    x[-1] *= 1e12
    return x


HARD = {
    "more rows than features": lambda: normal(150, 8, seed=1),
    "fewer": lambda: normal(60, 90, seed=2),
    "float32": lambda: normal(60, 20, seed=3).float(),
    "a circle": lambda: bk.Sphere(2).sample(400, dtype=torch.float64, seed=0),
    "raw units": lambda: torch.from_numpy(load_wine().data[:80]),
    "ten orders of magnitude": lambda: normal(60, 6, seed=4) * torch.logspace(-5, 5, 6),
    "an outlier": lambda: with_outlier(normal(60, 12, seed=5)),
    "far clusters": lambda: normal(60, 12, seed=6) + 1e6 * (torch.arange(60) % 2)[:, None],
    "near twins": lambda: normal(30, 12, seed=7).repeat(2, 1) + 1e-7 * normal(60, 12, seed=8),
}


@pytest.mark.parametrize("name", HARD)
def test_the_bounds_meet_and_the_lower_is_proved(name):
    x = HARD[name]()
    found = bk.hull_distance(x)
    outside = found.value > 0
    assert (found.value <= found.upper).all()
    assert (found.value / found.upper)[outside].min() > 0.998
    assert (found.upper[~outside] < 1e-12 * x.abs().max()).all()
    assert_proved(x, found)


def test_every_point_of_a_regular_polygon():
    angles = torch.arange(1000, dtype=torch.float64) * (2 * math.pi / 1000)
    found = bk.hull_distance(torch.stack([angles.cos(), angles.sin()], 1), rows=range(0, 1000, 9))
    assert found.value.numpy() == pytest.approx(1 - math.cos(2 * math.pi / 1000), rel=1e-6)


def test_a_subspace_of_many_dimensions_changes_nothing():
    flat, axes = normal(80, 3, seed=0), torch.linalg.qr(normal(500, 3, seed=1)).Q
    inner, outer = bk.hull_distance(flat, tol=0), bk.hull_distance(flat @ axes.T + 7, tol=0)
    assert torch.equal(inner.value == 0, outer.value == 0)
    torch.testing.assert_close(inner.value, outer.value)


@pytest.mark.parametrize(
    "rows", [[7, -1, 7], range(3), slice(5, 0, -2), np.arange(40) % 9 == 0, torch.tensor([2]), []]
)
def test_some_rows_are_measured_against_all(rows, monkeypatch):
    x = normal(40, 30, seed=0)
    whole, places = bk.hull_distance(x, tol=0), np.arange(40)[rows].reshape(-1)
    monkeypatch.setattr(hull, "_MOST_ROWS_AT_ONCE", 2)
    some = bk.hull_distance(x, rows=rows, tol=0)
    torch.testing.assert_close(some.direction, whole.direction[places.copy()])
    nearest = torch.cdist(x, x).fill_diagonal_(torch.inf).amin(1)
    torch.testing.assert_close(some.nearest, nearest[places.copy()])


def test_long_data_takes_no_matrix_of_pairs(capsys):
    """Which here would be 720 GB."""
    x = bk.Ball(3).sample(300_000, dtype=torch.float64, seed=0)
    x[:2] = torch.tensor([[3.0, 0, 0], [0, 0, 0]])
    found = bk.hull_distance(x, rows=[0, 1], progress="hull")
    assert found.value.tolist() == pytest.approx([2, 0], abs=0.02)
    assert "hull: 100%" in capsys.readouterr().err


def test_bounds_that_stay_apart_still_hold_and_are_warned_of(monkeypatch):
    x = normal(50, 6, seed=0)
    true = bk.hull_distance(x, tol=0)
    monkeypatch.setattr(
        hull_search, "quick_weights", lambda products: products[:, 0, 1:] * math.nan
    )
    with warnings.catch_warnings(action="error"):
        torch.testing.assert_close(bk.hull_distance(x, tol=0).value, true.value)
    monkeypatch.setattr("scipy.optimize.nnls", lambda a, *_, **__: (np.ones(a.shape[1]), 0))
    with pytest.warns(bk.BeoskitWarning, match="the first row 0, are further apart than tol"):
        found = bk.hull_distance(x)
    assert (found.value <= true.upper).all()
    assert (found.upper >= true.value).all()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[1, 2]], {}, "Give at least two"),
        ([[1, 2], [3, math.nan]], {}, "x has nan in row 1"),
        (SQUARE, {"rows": 3}, r"rows must be a list, such as \[7\]"),
        (SQUARE, {"rows": [5]}, "index 5 is out of bounds"),
        (SQUARE, {"rows": [0.5]}, "rows must be indices or a mask"),
        (SQUARE, {"rows": [True, False]}, "rows must be indices or a mask"),
        (SQUARE, {"tol": 1}, "must be below 1"),
        (SQUARE, {"tol": -1}, "tol must be zero or a positive"),
        (torch.ones(1, 1).expand(10**12, 9), {}, "GB of memory"),
    ],
)
def test_bad_arguments(x, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.hull_distance(x, **options)
