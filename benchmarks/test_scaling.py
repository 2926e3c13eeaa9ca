"""beoskit against itself: threads, monitoring and growth. Also peak memory, beside the peers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from peers import ours
from workloads import PAPER, best_seconds, hyperplanes, problem, unit_vectors

SECONDS_FOR_RATIO = 40


def prepare(job, shape, device, steps=20):
    """For g, the shape's width is a twentieth of the number of directions."""
    network, x, y = problem(shape, device, 0.5 if job == "HVP" else None)
    if job == "GD step":
        return ours.descent(network, x, y, 0.002, steps)
    if job == "HVP":
        return ours.hessian_products(network, x, y, unit_vectors(network, 1))
    return ours.halfspace_weights(x, *hyperplanes(shape, 20 * shape.width, device))


def ratio(slow, fast):
    """The two take turns for long enough to outlast a busy spell of the machine."""
    times, end = [], time.perf_counter() + SECONDS_FOR_RATIO
    while time.perf_counter() < end:
        times.append([best_seconds(call, 2) for call in (slow, fast)])
    slowly, quickly = map(min, zip(*times, strict=True))
    return slowly / quickly


def on_threads(count, call):
    def limited():
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        for _ in range(3):
            answer = call()
        torch.set_num_threads(before)
        return answer

    return limited


@pytest.mark.parametrize("job", ["GD step", "HVP", "g"])
def test_two_threads(note, job):
    one, two = (on_threads(count, prepare(job, PAPER, "cpu")) for count in (1, 2))
    torch.testing.assert_close(one(), two(), rtol=0, atol=0)
    note(f"{job}: two threads give {ratio(one, two):.2f}× one")


def test_sharpness_every_25_steps(note, device):
    case = (*problem(PAPER, device), 0.4, 500)
    watched, plain = ours.descent(*case, sharpness_every=25), ours.descent(*case)
    assert watched() == plain()
    note(f"Sharpness every 25 steps adds {ratio(watched, plain) - 1:.0%} to training")


@pytest.mark.parametrize("job", ["GD step", "HVP", "g"])
@pytest.mark.parametrize("axis", ["n", "width"])
def test_growth(note, device, job, axis):
    large = PAPER._replace(**{axis: 10 * getattr(PAPER, axis)})
    slow, fast = prepare(job, large, device), prepare(job, PAPER, device)
    assert torch.as_tensor(slow()).isfinite().all()
    name = "n" if axis == "n" else "Q" if job == "g" else "K"
    note(f"{job}: ten times {name} takes {ratio(slow, fast):.1f}× the time")


MEMORY = """
import re, torch
from pathlib import Path
from peers import autograd, by_hand, ours
from workloads import *

def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
def measure(shape, count):
    network, x, y = problem(shape, "cpu")
    vectors, (u, t) = unit_vectors(network, 1), hyperplanes(shape, count, "cpu")
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    {}()
    return peak() - before
measure(Shape(100, 50, 100), 100)
print(measure({}, {}))
"""
HVP = "hessian_products(network, x, y, vectors)", "Shape(20_000, 50, 4096)", 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("job", "peer", "case"),
    [
        *(
            ("Hessian and one HVP at n = 20,000, K = 4096", peer, HVP)
            for peer in ("ours", "autograd", "by_hand")
        ),
        *(
            (f"g for {count:,} directions", "ours", ("halfspace_weights(x, u, t)", "PAPER", count))
            for count in (10**6, 4 * 10**6)
        ),
        (
            "g for 1,000,000 directions",
            "by_hand",
            ("halfspace_weights(x, u, t, 512)", "PAPER", 10**6),
        ),
    ],
)
def test_peak_memory(note, job, peer, case):
    code = MEMORY.format(f"{peer}.{case[0]}", *case[1:])
    # With a fixed threshold, malloc keeps no freed blocks for the job to reuse unseen.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}
    kilobytes = int(
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment
        )
    )
    assert kilobytes > 0
    note(f"Peak memory beyond the inputs, {job}, {peer}: {kilobytes / 1024:,.0f} MiB")
