import pytest
import torch

import beoskit as bk
import reference
from peers import autograd, by_hand
from workloads import PAPER, best_seconds, hyperplanes, problem


def with_best_chunk(prepare):
    def prepare_tuned(x, u, t):
        chunks = [4**power // len(x) + 1 for power in range(8, 15 if x.is_cuda else 13)]
        trial = slice(2 * max(chunks))
        best = min(chunks, key=lambda chunk: best_seconds(prepare(x, u[trial], t[trial], chunk)))
        return prepare(x, u, t, best)

    return prepare_tuned


CONTENDERS = {
    "beoskit": lambda x, u, t: lambda: bk.halfspace_weight(x, u, t),
    "the definition in chunked torch": with_best_chunk(autograd.halfspace_weights),
    "hand-written": with_best_chunk(by_hand.halfspace_weights),
}


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("contender", CONTENDERS)
def test_a_million_directions(race, device, contender):
    _, x, _ = problem(PAPER, device)
    u, t = hyperplanes(PAPER, 10**6, device)
    expected = reference.halfspace_weight(x, u[::1000], t[::1000])

    def check(g):  # the peers put a few points on the wrong side
        torch.testing.assert_close(reference.wide(g[::1000]), expected, rtol=0.05, atol=1e-6)

    flops = 2 * PAPER._replace(width=len(u)).matmul_flops
    race("g for 10⁶ directions", contender, CONTENDERS[contender](x, u, t), check, flops=flops)
