import pytest

import beoskit as bk
from peers import autograd, by_hand
from workloads import PAPER, problem


def ours(network, x, y, lr, steps):
    return lambda: bk.train(network, x, y, lr=lr, steps=steps, loss="mse").history.loss.iloc[-1]


CONTENDERS = {"beoskit": ours, "autograd": autograd.descent, "hand-written": by_hand.descent}


@pytest.mark.benchmark(min_rounds=3)
@pytest.mark.parametrize("contender", CONTENDERS)
def test_first_500_steps_of_the_paper(race, device, contender):
    network, x, y = problem(PAPER, device)
    early = CONTENDERS[contender](network, x, y, 0.4, 3)()
    assert early == pytest.approx(autograd.descent(network, x, y, 0.4, 3)(), rel=1e-3)
    expected = ours(network, x, y, 0.4, 500)()

    def check(loss):  # at the edge, rounding decides the phase of the oscillation
        assert loss == pytest.approx(expected, rel=0.3)

    call = CONTENDERS[contender](network, x, y, 0.4, 500)
    race("GD step", contender, call, check, units=500, flops=2 * PAPER.matmul_flops)
