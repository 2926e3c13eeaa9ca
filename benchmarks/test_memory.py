"""Peak memory beyond the inputs, against what each job has to hold and beside the peers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from workloads import PAPER, Shape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MIB = 1 << 20
LARGE = Shape(20_000, 50, 4096)
MEASURE = """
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


@pytest.fixture
def peak_bytes(note):
    def measure(call, shape, count=1):
        # With a fixed threshold, malloc keeps no freed blocks for the job to reuse unseen.
        environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "OMP_NUM_THREADS": "2"}
        command = [sys.executable, "-c", MEASURE.format(call, shape, count)]
        size = 1024 * int(
            subprocess.check_output(command, cwd=Path(__file__).parent, env=environment)
        )
        directions = f", Q = {count:,}" if count > 1 else ""
        note(f"Peak memory of {call} at {shape[:3]}{directions}: {size / MIB:,.0f} MiB")
        return size

    return measure


@pytest.mark.parametrize(
    ("call", "bytes_for_pair"),
    [
        ("hessian_products(network, x, y, vectors)", 2 / 8),  # two masks
        ("descent(network, x, y, 0.002, 20)", 1 / 8 + 1.05),  # one mask, and the screen
    ],
    ids=["Hessian", "descent"],
)
def test_a_pair_takes_far_less_than_a_float(peak_bytes, call, bytes_for_pair):
    """The lower bounds show that the measurement sees what it should."""
    pairs, data = LARGE.n * LARGE.width, 4 * LARGE.n * LARGE.dim
    allowed = bytes_for_pair * pairs + 4 * data + 8 * MIB
    assert pairs / 8 < peak_bytes(f"ours.{call}", LARGE) < allowed
    for peer in ("autograd", "by_hand"):
        assert peak_bytes(f"{peer}.{call}", LARGE) > 4 * pairs


def test_the_memory_for_g_grows_by_its_output_alone(peak_bytes):
    call = "ours.halfspace_weights(x, u, t)"
    few, many = peak_bytes(call, PAPER, 10**6), peak_bytes(call, PAPER, 4 * 10**6)
    assert many - few == pytest.approx(4 * 3 * 10**6, abs=2 * MIB)
    assert few - 4 * 10**6 < 16 * MIB
    peak_bytes("by_hand.halfspace_weights(x, u, t, 512)", PAPER, 10**6)
