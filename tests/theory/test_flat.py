import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import beoskit as bk
from problems import normal, seeds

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


def test_points_off_the_sphere_are_refused():
    with pytest.raises(bk.InputError, match="x has norm 2 in row 1"):
        bk.flat_interpolant([[1, 0], [0, 2]], [1, 1])
