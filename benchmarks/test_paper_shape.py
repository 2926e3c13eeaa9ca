"""Every job at n = 2000, d = 50 and K = 1024, beside every peer.

The contender "plain" is beoskit on its plain-torch backend.
"""

from functools import partial

import numpy as np
import pytest
import torch

import beoskit as bk
import jobs
from peers import autograd, by_hand, lanczos, libraries, ours, with_jax
from workloads import PAPER, PAPER_LR, Shape, hyperplanes, problem


def contenders(**prepare):
    return pytest.mark.parametrize(
        ("contender", "prepare"), list(prepare.items()), ids=list(prepare)
    )


@contenders(
    beoskit=ours.descent,
    plain=ours.descent,
    autograd=autograd.descent,
    compiled=autograd.compiled_descent,
    jax=with_jax.descent,
    handwritten=by_hand.descent,
)
def test_first_500_steps(race, device, contender, prepare):
    jobs.descent(race, "GD step", contender, prepare, PAPER, device, PAPER_LR, 500)


@contenders(beoskit=ours.own_loop, sequential=autograd.descent)
@pytest.mark.parametrize("shape", [PAPER, Shape(16, 2, 8)], ids=["paper", "tiny"])
def test_a_plain_torch_loop(race, device, contender, prepare, shape):
    job = f"Step of a torch loop, n = {shape.n}"
    jobs.descent(race, job, contender, prepare, shape, device, 0.01, 50)


@contenders(
    beoskit=ours.hessian_products,
    plain=ours.hessian_products,
    autograd=autograd.hessian_products,
    jax=with_jax.hessian_products,
    curvlinops=libraries.curvlinops_products,
    handwritten=by_hand.hessian_products,
)
@pytest.mark.parametrize(("count", "density"), [(1, 0.1), (1, 0.5), (16, 0.5)])
def test_hessian_products(race, device, contender, prepare, count, density):
    job = f"HVP × {count}, {density:.0%} dense"
    jobs.hessian_products(race, job, contender, prepare, PAPER, device, count, density)


@contenders(
    beoskit=ours.sharpness,
    plain=ours.sharpness,
    pyhessian=libraries.pyhessian_sharpness,
    curvlinops=libraries.curvlinops_sharpness,
    handwritten=partial(lanczos.sharpness, by_hand.hessian_products),
)
def test_sharpness_from_scratch(race, device, contender, prepare):
    settings = lanczos.STEPS if contender == "handwritten" else jobs.TOLERANCES
    jobs.sharpness(race, "Sharpness to 1e-4", contender, prepare, PAPER, device, settings)


@contenders(
    beoskit=ours.halfspace_weights,
    plain=ours.halfspace_weights,
    definition=jobs.with_best_chunk(autograd.halfspace_weights),
    handwritten=jobs.with_best_chunk(by_hand.halfspace_weights),
)
def test_a_million_directions(race, device, contender, prepare):
    jobs.halfspace_weights(race, "g, 10⁶ directions", contender, prepare, PAPER, device, 10**6)


def one_threshold_at_a_time(x, u, grid):
    return lambda: torch.stack([bk.halfspace_weight(x, u, t) for t in grid[0].tolist()], 1)


@contenders(beoskit=ours.halfspace_weights, singly=one_threshold_at_a_time)
def test_a_grid_of_thresholds(race, device, contender, prepare):
    _, x, _ = problem(PAPER, device)
    u, grid = hyperplanes(PAPER, 20_000, device)[0], torch.linspace(-0.3, 0.3, 64)[None]
    expected = one_threshold_at_a_time(x.double(), u[:100], grid)().float()
    race(
        "g, 64 thresholds",
        contender,
        prepare(x, u, grid),
        lambda g: torch.testing.assert_close(g[:100], expected, rtol=1e-4, atol=1e-8),
    )


@pytest.mark.parametrize("contender", ["beoskit", "data-depth"])
def test_depth(race, note, device, contender):
    """data-depth has 1,000 directions for its best solver. The lower mean is the better bound."""
    x = bk.Gaussian(10).sample(2000, dtype=torch.float64, seed=0)
    if contender == "beoskit":

        def call():
            return bk.halfspace_depth(x[:200].to(device), x).value.cpu().numpy()
    else:
        halfspace = pytest.importorskip("depth.model.multivariate").halfspace

        def call():
            return halfspace(
                x[:200].numpy(), x.numpy(), exact=False, solver="neldermead", NRandom=1000
            )

    def check(values):
        assert 1 / 2000 <= np.min(values) < np.mean(values) < 0.005
        note(f"Mean depth by {contender}: {np.mean(values):.5f}")

    race("Depth, d = 10", contender, call, check, units=200)
