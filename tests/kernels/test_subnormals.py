"""Ordinary input gives rise to no subnormal numbers, on which Intel processors are very slow."""

import numpy as np
import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.two_layer.weights import Weights
from support import reference
from support.problems import normal, random_problem


def underflows(call):
    """Read the calling thread's underflow flag, which NumPy checks after any ufunc."""
    events = []
    with np.errstate(all="ignore", under="call", call=lambda *event: events.append(event)):
        np.frompyfunc(lambda _: call() is None, 1, 1)(0)
    return bool(events)


def test_an_underflow_in_torch_is_seen():
    assert underflows(lambda: torch.tensor(1e-30) * 1e-10)


@pytest.mark.parametrize("length", [0.3, 3])
@pytest.mark.parametrize("t", [0.1, torch.linspace(-1, 1, 9)[None]], ids=["single", "grid"])
def test_halfspaces_of_any_length_do_not_underflow(instruction_set, dtype, set_threads, length, t):
    set_threads(1)
    x = normal(130, 5, seed=0, dtype=dtype)
    u = length * normal(20, 5, seed=1, dtype=dtype)
    assert not underflows(lambda: bk.halfspace_stats(x, u, t, means=True))


def is_subnormal(values):
    return (values != 0) & (values.abs() < torch.finfo(values.dtype).tiny)


@pytest.mark.compiled
@pytest.mark.parametrize("rule", [StepRule(weight_decay=0.5), StepRule(momentum=0.5)])
def test_what_decays_ends_at_zero(device, dtype, rule):
    """The neuron is dead, so its weights halve in each step, or else its velocity does."""
    start = torch.finfo(dtype).tiny * 2.0**60
    theta = torch.tensor([start, 2 * start, start, 0], dtype=dtype, device=device)
    velocity, x = -theta / 8, theta.new_ones(1, 1)
    objective = DescentJob(ops.pack(x), x.new_zeros(1), (True,) * 4, 1.0, rule)
    for _ in range(8):
        ops.descend(objective, theta, velocity, x.new_ones(10, dtype=torch.float64))
        assert not is_subnormal(torch.cat([theta, velocity])).any()
    assert not (velocity if rule.momentum else theta).any()
    assert theta[:3].all() == (rule.weight_decay == 0)


@pytest.mark.parametrize("dim", [5, 21])
def test_subnormal_weights_still_count(instruction_set, dim):
    network, x, y = random_problem(260, dim, 130, beta=0, dtype=torch.float32)
    for parameter, factor in [(network.w, 1e-40), (network.b, 1e-40), (network.v, 1e37)]:
        parameter.data *= factor
    expected = reference.outputs(reference.flat(network), network, x)
    torch.testing.assert_close(network.predict(x).double(), expected, rtol=0, atol=1e-8)
    theta, rates = Weights.of(network).theta, torch.zeros(1, dtype=torch.float64)
    objective = DescentJob(ops.pack(x), 0 * y, (False, False, True, True), 2.0, StepRule())
    loss = ops.descend(objective, theta, 0 * theta, rates)[0, 0]
    assert loss.item() == pytest.approx(expected.square().mean().item(), rel=1e-5)


@pytest.mark.parametrize("flush", [False, True])
def test_the_floating_point_mode_is_left_as_it_was(instruction_set, flush):
    case = random_problem(70, 21, 9, dtype=torch.float32)
    flush = torch.set_flush_denormal(flush) and flush
    try:
        bk.train(*case, lr=0.1, steps=5, weight_decay=0.1)
        bk.halfspace_weight(case.x, case.x, 0)
        assert (torch.tensor(1e-30) * 1e-10 == 0) == flush
    finally:
        torch.set_flush_denormal(False)
