import pytest
import torch

import beoskit as bk
import reference
from peers import autograd, by_hand
from workloads import PAPER, problem


def ours(network, x, y, vectors):
    hessian = bk.Hessian(network, x, y, loss="mse")
    return lambda: (hessian @ vectors.T).T


CONTENDERS = {
    "beoskit": ours,
    "autograd": autograd.hessian_products,
    "hand-written": by_hand.hessian_products,
}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize(("count", "density"), [(1, 0.1), (1, 0.5), (16, 0.5)])
def test_products(race, device, contender, count, density):
    network, x, y = problem(PAPER, device, density)
    vectors = bk.Sphere(len(reference.flat(network))).sample(count).to(device)
    expected = 2 * reference.hessian_operator(network, x, y)(vectors.T).T

    def check(products):
        assert torch.dist(reference.wide(products), expected) < 1e-2 * expected.norm()

    job = f"HVP, {count} at once, {density:.0%} dense"
    call = CONTENDERS[contender](network, x, y, vectors)
    race(job, contender, call, check, units=count, flops=2 * PAPER.matmul_flops)
