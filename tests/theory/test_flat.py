import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import beoskit as bk
from support.problems import normal, seeds

CIRCLE = [[1, 0], [0, 1], [-1, 0], [0, -1]]


@pytest.mark.parametrize(
    ("y", "output_bias", "width", "top"),
    [
        ([1, -1, 1, -1], True, 4, 1.75),
        ([1, -1, 1, -1], False, 4, 0.75),
        ([1, 0, -2, 0], True, 2, 1.9635254915624),
        ([0, 0, 0, 0], True, 1, 1),
    ],
)
def test_known_interpolants(device, dtype, y, output_bias, width, top):
    x, y = (torch.tensor(a, dtype=dtype, device=device) for a in (CIRCLE, y))
    network = bk.flat_interpolant(x, y, output_bias=output_bias)
    assert network.width == width
    torch.testing.assert_close(network(x), y)
    assert bk.sharpness(network, x, y).value == pytest.approx(top)
    assert bk.flat_sharpness(y, output_bias=output_bias) == pytest.approx(top, rel=1e-12)


@given(seed=seeds, n=st.integers(1, 60), dim=st.integers(3, 9), output_bias=st.booleans())
def test_it_fits_and_has_the_exact_sharpness(seed, n, dim, output_bias):
    x, y = bk.Sphere(dim).sample(n, seed=seed, dtype=torch.float64), 3 * normal(n, seed=seed)
    network = bk.flat_interpolant(x, y, output_bias=output_bias)
    exact = bk.flat_sharpness(y, output_bias=output_bias)
    torch.testing.assert_close(network(x), y)
    assert bk.sharpness(network, x, y, tol=1e-9).value == pytest.approx(exact, rel=1e-6)
    assert exact <= 1 + (y.abs().max() ** 2 + 2) / n + 1e-12


@pytest.mark.parametrize(
    ("dtype", "angle"), [(torch.float32, 3e-4), (torch.float64, 1e-8), (torch.float64, 0)]
)
def test_points_that_rounding_cannot_separate_are_named(dtype, angle):
    angles = torch.tensor([3, 1, 2, 1 + angle], dtype=torch.float64)
    x = torch.stack([angles.cos(), angles.sin()], 1).to(dtype)
    with pytest.raises(bk.InputError, match="Rows 1 and 3 of x are too close"):
        bk.flat_interpolant(x, x[:, 0])


def test_the_sphere_keeps_the_paper_s_neurons():
    network = bk.flat_interpolant(CIRCLE, [1, 0, -2, 0])
    assert network.w.tolist() == [[2, 0], [-4, 0]]
    assert (network.b.tolist(), network.v.tolist()) == ([1, 2], [1, -1])
    assert bk.flat_sharpness([1, -1, 1, -1], x=CIRCLE) == 1.75


@given(
    seed=seeds,
    n=st.integers(1, 30),
    scale=st.sampled_from([1e-4, 0.3, 1e3]),
    offset=st.sampled_from([0, 50]),
    output_bias=st.booleans(),
)
def test_any_corners_are_fitted_with_the_exact_sharpness(seed, n, scale, offset, output_bias):
    x = scale * (normal(n, 25, seed=seed) * torch.logspace(-2, 0, 25) + offset)
    y = (3 * normal(n, seed=seed + 1)).round()
    network = bk.flat_interpolant(x, y, output_bias=output_bias)
    exact = bk.flat_sharpness(y, x=x, output_bias=output_bias)
    torch.testing.assert_close(network(x), y)
    assert bk.sharpness(network, x, y, tol=1e-9).value == pytest.approx(exact, rel=1e-6)


def test_real_images(device, dtype):
    x = torch.tensor(load_digits().data[:60] / 64, dtype=dtype, device=device)
    y = normal(60, seed=0, dtype=dtype, device=device).sign()
    network = bk.flat_interpolant(x, y)
    torch.testing.assert_close(network(x), y, rtol=1e-4, atol=0)
    assert bk.sharpness(network, x, y).value == pytest.approx(bk.flat_sharpness(y, x=x), rel=1e-4)
    assert bk.flat_sharpness(y, x=x) < 1.05


SQUARE = [[0, 0], [2, 0], [0, 2], [2, 2]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([[2, 0]], "^Rows 1 and 4 of x are the same. No neuron"),
        ([[1, 1]], "^Row 4 of x is inside the hull of the others. No neuron"),
        ([[1, 0], [1, 1], [3, 3]], "^Rows 3, 4 and 5 of x are inside"),
        ([[0, 0], [1, 1], [2, 2]], "^Rows 0 and 4 .* same. Rows 3 and 6 .* too. Row 5 .* inside"),
        ([[1, k / 30] for k in range(30)], r"^Rows 4, 5, .*, 23 and 10 more of x are inside"),
        ([[1, -1e-12]], "^Row 4 of x is too near the hull .* Centre and scale x.$"),
    ],
)
def test_rows_that_cannot_be_cut_off_are_named(more, message):
    x = torch.tensor(SQUARE + more, dtype=torch.float64) + 0.3
    with pytest.raises(bk.InputError, match=message):
        bk.flat_interpolant(x, torch.ones(len(x)))


def test_a_label_of_zero_needs_no_corner():
    x, y = [*SQUARE, [1, 1]], [1.0, 2.0, 3.0, 4.0, 0.0]
    assert bk.flat_interpolant(x, y)(x).tolist() == pytest.approx(y)
    assert not bk.activation_rates(bk.flat_interpolant(x[::-1], [0] * 5), x).any()
    with pytest.raises(bk.InputError, match="Rows 0 and 4 of x are the same"):
        bk.flat_interpolant([*SQUARE, [0, 0]], y)
