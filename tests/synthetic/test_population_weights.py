import numpy as np
import pytest
import torch
from scipy import integrate, stats

import beoskit as bk
from beoskit.synthetic import tails
from support.problems import normal

AXES = [[[1.0, 0.0]], [[0.0, 1.0]]]


def along_first_axis(law, t):
    return law.halfspace_weight(np.eye(1, law.dim), t).item()


@pytest.mark.parametrize(
    ("law", "t", "g"),
    [
        (bk.Sphere(2), 0, 0.18866975954102655),
        (bk.Sphere(3), 0.5, 5 / 256),
        (bk.Ball(1), -0.5, 5 / 256),
        (bk.Sphere(50), 0.25, 8.2712760291488228e-5),
        (bk.Sphere(50), 0.9, 9.9229572954046429e-41),
        (bk.Sphere(200), 0.5, 3.46043047150518e-30),
        (bk.Sphere(784), 0.1, 6.73824977847143e-8),
        (bk.Sphere(3072), 0.05, 4.189479822714e-8),
        (bk.Ball(2), 0.5, 0.0095876831900871914),
        (bk.Ball(2), 0.999999, 2.0378981294908155e-25),
        (bk.BetaRadial(1, alpha=1), 0.5, 5 / 256),
        (bk.Sphere(1), 0.5, 2**0.5 / 8),
        (bk.Sphere(5), 1, 0),
        (bk.BetaRadial(2, alpha=0.5), -3, 0),
    ],
)
def test_known_weights(law, t, g):
    assert along_first_axis(law, t) == pytest.approx(g, rel=1e-9, abs=0)


def test_two_axes(device):
    u = torch.tensor([[3.0, 4.0]], device=device)
    g = bk.BallMixture(AXES).halfspace_weight(u, 1.5)
    assert (g.item(), g.device) == (pytest.approx(0.018229747518867479, rel=1e-12), device)


@pytest.mark.parametrize(
    "law",
    [
        bk.Sphere(3),
        bk.Ball(3),
        bk.BetaRadial(3, alpha=0.3),
        bk.Gaussian(3, covariance=0.2),
        bk.Gaussian(3, mean=[0.3, 0, -0.1], covariance=[[0.5, 0.2, 0], [0.2, 0.1, 0], [0, 0, 0]]),
        bk.BallMixture(
            bk.BallMixture.random(3, m=2, components=3, seed=0).bases,
            centres=normal(3, 3, seed=0) / 3,
            radii=[1, 0.5, 0],
            weights=[5, 2, 1],
        ),
    ],
    ids=repr,
)
def test_a_large_sample_has_the_population_s_weight(law):
    u, t = torch.cat([normal(6, 3, seed=1), torch.eye(3)]), [[-0.4, -0.05, 0, 0.3]]
    sampled = bk.halfspace_weight(law.sample(400_000, dtype=torch.float64, seed=0), u, t)
    torch.testing.assert_close(law.halfspace_weight(u, t), sampled, rtol=0.02, atol=1e-4)


@pytest.mark.parametrize(("dim", "t"), [(2, 0.3), (50, 0), (50, 0.9), (3072, 0.05), (3072, 0.3)])
@pytest.mark.parametrize("alpha", [0.05, 1, 8])
def test_the_beta_radial_tail_is_the_integral_over_the_radius(dim, t, alpha):
    def over_radius(part):
        def at(radius):
            return (
                radius**part * tails.sphere_tail(dim, np.array([t / max(radius, 1e-300)]))[part][0]
            )

        return alpha * integrate.quad(at, t, 1, weight="alg", wvar=(0, alpha - 1), epsabs=0)[0]

    found = [part[0] for part in tails.beta_radial_tail(dim, alpha, np.array([t], dtype=float))]
    assert found == pytest.approx([over_radius(0), over_radius(1)], rel=1e-6, abs=0)


def test_the_gaussian_s_far_tail():
    margin = integrate.quad(stats.norm.sf, 20, 25, epsabs=0)[0]
    expected = margin * np.hypot(stats.norm.sf(20), stats.norm.pdf(20))
    assert along_first_axis(bk.Gaussian(2000), 20) == pytest.approx(expected, rel=1e-9, abs=0)
