"""Data with far more columns than rows takes no d×d matrix, which here would be 320 GB."""

import numpy as np
import pytest
import torch

import beoskit as bk
from support.problems import normal

DIM = 200_000


def test_depth_and_whitened_scans():
    x = normal(4, DIM, seed=0)
    assert bk.halfspace_depth(x, x).value.tolist() == [1 / 4] * 4
    scan = bk.scan_halfspaces(x, 0, directions=3, kind="whitened")
    standard = (x - x.mean(0)) / x.std(0)
    direction = scan.g.max_direction[0] * x.std(0)
    torch.testing.assert_close(direction @ torch.linalg.pinv(standard) @ standard, direction)


def test_depth_in_a_plane_of_many_dimensions():
    plane = normal(30, 2, seed=0)
    x = plane @ normal(2, 1000, seed=1)
    assert (
        bk.halfspace_depth(x, x).value.tolist() == bk.halfspace_depth(plane, plane).value.tolist()
    )


def test_gaussians():
    assert bk.Gaussian(DIM, covariance=4).sample(2, seed=0).std() == pytest.approx(2, rel=0.01)
    line = torch.linspace(1, 2, DIM, dtype=torch.float64)
    drawn = bk.Gaussian.like(torch.stack([line, 3 * line])).sample(3, dtype=line.dtype, seed=0)
    torch.testing.assert_close(drawn, drawn[:, :1] * line)


def test_a_gaussian_like_few_rows_is_that_of_their_covariance():
    x = normal(4, 9, seed=0) * torch.logspace(-3, 3, 9) + 5
    x[:, 2] = 1
    like = bk.Gaussian.like(x)
    given = bk.Gaussian(9, mean=x.mean(0), covariance=np.cov(x.T, bias=True))
    u = normal(5, 9, seed=1)
    torch.testing.assert_close(
        like.sample(6, dtype=x.dtype, seed=0), given.sample(6, dtype=x.dtype, seed=0)
    )
    torch.testing.assert_close(like.halfspace_weight(u, 1), given.halfspace_weight(u, 1))
