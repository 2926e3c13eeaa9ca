"""How beoskit behaves as a guest in someone's process."""

import ctypes
import gc
import os
import signal
import sys
import threading

import pytest
import torch

import beoskit as bk
from beoskit._kernels import ops
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit.two_layer.weights import Weights
from support.fresh_process import printed_by, reads_memory
from support.problems import four_spikes, random_problem

LIBC = ctypes.CDLL(None)


def endless_halfspaces():
    points = ops.pack(torch.randn(1_000_000, 4))
    u, t = torch.ones(2_000_000, 4), torch.zeros(2_000_000, 1, dtype=torch.float64)
    found = ops.empty_halfspaces(points.x, t.shape, sides=False, means=False)
    found.g.fill_(-1)
    return lambda: ops.halfspaces(points, u, t, found), lambda: found.g[-1] == -1


def endless_descent():
    network, x, y = random_problem(20_000, 20, 1000, dtype=torch.float32)
    objective = DescentJob(ops.pack(x), y, (True,) * 4, 1.0, StepRule())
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


class MallocCounts(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t),
                ("unused", ctypes.c_size_t * 2), ("in_use", ctypes.c_size_t),
                ("after", ctypes.c_size_t * 2)]  # fmt: skip


@pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.parametrize(("path", "rounds"), [("auto", 5000), ("autograd", 1000)])
@pytest.mark.slow
def test_many_calls_leak_nothing(path, rounds):
    """Allocations are counted, since a leak can fill holes in the heap without growing it."""
    network, x, y = random_problem(70, 5, 21)
    LIBC.mallinfo2.restype = MallocCounts

    def held_after(count):
        for _ in range(count):
            bk.Hessian(network, x, y, backend=path) @ torch.ones(148)
            bk.halfspace_stats(x, x, 0)
        gc.collect()
        counts = LIBC.mallinfo2()
        return torch.tensor([counts.mapped + counts.in_use, sys.getallocatedblocks()])

    before = held_after(100)
    size, objects = (held_after(rounds) - before) / rounds
    assert size < 30  # bytes: malloc gives at least 32
    assert objects < 0.5


@reads_memory
def test_no_call_holds_a_float_for_each_point_and_neuron():
    (grown,) = printed_by("""
import torch, beoskit as bk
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
