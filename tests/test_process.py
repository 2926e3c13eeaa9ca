"""How beoskit behaves as a guest in someone's process."""

import os
import resource
import signal
import subprocess
import sys
import threading

import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from beoskit._kernels.interface import Objective, StepRule
from beoskit.network import Weights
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


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("path", ["auto", "autograd"])
def test_ten_thousand_calls_leak_nothing(path):
    network, x, y = random_problem(70, 5, 21)

    def resident_bytes_after(rounds):
        for _ in range(rounds):
            bk.Hessian(network, x, y, backend=path) @ torch.ones(148)
            bk.halfspace_stats(x, x, 0)
        with open("/proc/self/statm") as statm:  # noqa: PTH123
            return int(statm.read().split()[1]) * resource.getpagesize()

    before = resident_bytes_after(500)
    assert resident_bytes_after(5000) - before < 1e6


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in other units elsewhere")
def test_no_call_holds_a_float_for_each_point_and_neuron():
    grown = run_python("""
import resource, torch, beoskit as bk
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
def work(n):
    x, net = bk.Sphere(2).sample(n), bk.TwoLayerReLU.random(2, n)
    bk.train(net, x, x[:, 0], lr=1e-4, steps=1)
    bk.Hessian(net, x, x[:, 0]) @ torch.ones(4 * n + 1)
    bk.halfspace_stats(x, x, 0.1)
    return peak()
before = work(10)
print(work(20_000) - before)
""")
    assert int(grown) < 20_000**2 / 2  # half a byte a pair; the two masks take a quarter


def test_the_library_loads_nothing_for_plots_or_commands():
    loaded = run_python("import sys, beoskit; beoskit.train; print(*sys.modules)").split()
    assert not {"matplotlib", "jinja2", "typer", "pandas", "joblib", "pydantic"} & set(loaded)
