import pytest
import torch
from hypothesis import given

import beoskit as bk
from support.problems import normal, problem, random_problem, seeds


def test_duplicates_opposites_and_constants(device, dtype):
    w = [[3, 4], [0.3, 0.4], [-6, -8], [0, 0], [1, 0], [-7, 0], [0, 1]]
    b, v = [1, 0.1, -2, -2, 0, 0, 0], [1, 2, -0.1, 3, 7, -1, 0]
    network, x, _ = problem(normal(50, 2, seed=0), [0], w, b, v, 0.5, dtype=dtype, device=device)
    form = bk.reduced_form(network)
    assert form.directions.tolist() == [pytest.approx([0.6, 0.8])]
    assert (form.thresholds.item(), form.variation()) == pytest.approx((0.2, 5))
    assert form.variation(x) == pytest.approx(5 * bk.halfspace_weight(x, [[3, 4]], 1).item())
    torch.testing.assert_close(form(x).to(dtype), network(x), atol=1e-5, rtol=1e-5)


@given(seed=seeds)
def test_it_depends_on_the_function_alone(seed):
    network, x, _ = random_problem(30, 3, 9, seed=seed)
    w, b, v, beta = network.parameters()
    gains = normal(9, seed=seed + 9)
    split = bk.TwoLayerReLU(
        torch.cat([w, gains[:, None] * w]),
        torch.cat([b, gains * b]),
        torch.cat([3 * v, -2 * v / gains.abs()]),
        beta,
    )
    form = bk.reduced_form(split)
    assert len(form.coefficients) == 9
    assert form.variation() == pytest.approx(bk.path_norm(network))
    assert form.variation(x) == pytest.approx(bk.weighted_path_norm(network, x))
    torch.testing.assert_close(form(x), split(x))


def test_hyperplanes_that_miss_the_ball_are_affine_on_it():
    network = bk.TwoLayerReLU([[1, 0], [0, 2], [1, 1], [-1, -1]], [0.5, 3, -2, 2], [1, 1, 1, 5])
    form, x = bk.reduced_form(network, radius=1), bk.Ball(2).sample(50, seed=0)
    assert (form.variation(), form.slope.tolist()) == (1, pytest.approx([1, 1]))
    torch.testing.assert_close(form(x), network(x))
