"""How beoskit behaves as a guest in someone's process."""

import os
import signal
import threading

import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from beoskit._kernels.interface import Objective, StepRule
from beoskit.network import Weights
from fresh_process import printed_by, reads_memory
from problems import four_spikes, random_problem


def endless_halfspaces():
    points = ops.pack(torch.randn(1_000_000, 4))
    u, t = torch.ones(2_000_000, 4), torch.zeros(2_000_000, 1, dtype=torch.float64)
    found = ops.empty_halfspaces(points.x, t.shape, sides=False, means=False)
    found.g.fill_(-1)
    return lambda: ops.halfspaces(points, u, t, found), lambda: found.g[-1] == -1


def endless_descent():
    network, x, y = random_problem(20_000, 20, 1000, dtype=torch.float32)
    objective = Objective(ops.pack(x), y, (True,) * 4, 1.0, StepRule())
    theta, rates = Weights.of(network).theta, torch.zeros(1_000_000, dtype=torch.float64)
    start = theta.clone()
    rates[-1] = 1
    return lambda: ops.descend(objective, theta, 0 * theta, rates), lambda: torch.equal(
        theta, start
    )


@pytest.mark.parametrize("prepare", [endless_halfspaces, endless_descent])
def test_ctrl_c_ends_a_kernel(prepare):
    """The signal comes from a Python thread, which can run only if the kernel frees the GIL."""
    call, is_unfinished = prepare()
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert is_unfinished()
    assert bk.sharpness(*four_spikes()).value == pytest.approx(1.75)


@reads_memory
def test_ten_thousand_calls_leak_nothing():
    """In this process a leak would fill the holes that earlier tests left in the heap."""
    kernels, autograd = printed_by("""
import torch, beoskit as bk
from fresh_process import resident_bytes
from problems import random_problem
network, x, y = random_problem(70, 5, 21)
def resident_after(rounds, path):
    for _ in range(rounds):
        bk.Hessian(network, x, y, backend=path) @ torch.ones(148)
        bk.halfspace_stats(x, x, 0)
    return resident_bytes()
for path in ("auto", "autograd"):
    before = resident_after(500, path)
    print(resident_after(5000, path) - before)
""")
    assert int(kernels) < 1e6
    assert int(autograd) < 1e6


@reads_memory
def test_no_call_holds_a_float_for_each_point_and_neuron():
    (grown,) = printed_by("""
import torch, beoskit as bk
from fresh_process import peak_bytes
def work(n):
    x, net = bk.Sphere(2).sample(n), bk.TwoLayerReLU.random(2, n)
    bk.train(net, x, x[:, 0], lr=1e-4, steps=1)
    bk.Hessian(net, x, x[:, 0]) @ torch.ones(4 * n + 1)
    bk.halfspace_stats(x, x, 0.1)
    return peak_bytes()
before = work(10)
print(work(20_000) - before)
""")
    # In bytes for each pair. A mask takes an eighth, so less than that was not measured.
    assert 1 / 10 < int(grown) / 20_000**2 < 1 / 2


def test_the_library_loads_nothing_for_plots_or_commands():
    loaded = printed_by("import sys, beoskit; beoskit.train; print(*sys.modules)")
    assert "beoskit.training.train" in loaded
    assert not {"matplotlib", "jinja2", "typer", "pandas", "joblib", "pydantic"} & set(loaded)
