"""Times each contender on a job, once its answer is checked, and prints the ratios."""

import math
from collections import defaultdict
from contextlib import nullcontext

import pytest
import torch

from beoskit._kernels.backends import describe_backends, using_backend
from peers import ours
from workloads import best_seconds, times_for

SECONDS_IN_PASS = 0.3
SECONDS = defaultdict(dict)
FLOPS = {}
MATMUL_RATES = []
NOTES = []


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.addoption("--passes", type=int, default=5, help="times to go through the races")


def pytest_generate_tests(metafunc):
    if "race" in metafunc.fixturenames:
        metafunc.parametrize("lap", range(metafunc.config.option.passes))


def pytest_collection_modifyitems(items):
    """Whole passes follow each other, so that no contender meets only a busy machine."""
    items.sort(
        key=lambda item: item.callspec.params.get("lap", 0) if hasattr(item, "callspec") else 0
    )


@pytest.fixture
def device(request):
    torch.set_float32_matmul_precision("highest")
    return torch.device(request.config.getoption("device"))


@pytest.fixture
def note():
    """Add a line to the summary."""
    return NOTES.append


@pytest.fixture
def backend_of_contender(device, contender):
    """Give "plain" the torch backend, and refuse to time that under the kernels' name."""
    with using_backend("torch") if contender == "plain" else nullcontext():
        assert ours.backend(device) == ("torch" if contender == "plain" else device.type)
        yield


@pytest.fixture
def race(device, lap, backend_of_contender):
    def race(job, contender, call, check, *, units=1, flops=None):
        """Time `call`, which does `units` of the job, each worth `flops` as matrix products."""
        if contender not in SECONDS[job]:
            check(call())
        best = min(times_for(call, SECONDS_IN_PASS)) / units
        SECONDS[job][contender] = min(SECONDS[job].get(contender, math.inf), best)
        FLOPS[job] = flops
        if flops and contender == "beoskit":
            MATMUL_RATES.append(matmul_rate(device))

    return race


def matmul_rate(device):
    size = 2048 if device.type == "cpu" else 8192
    square = torch.ones(size, size, device=device)
    return 2 * size**3 / best_seconds(lambda: square @ square)


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    terminalreporter.section("peer time over beoskit's")
    write(", ".join(f"{name}: {value}" for name, value in describe_backends().items()))
    if peak := max(MATMUL_RATES, default=None):
        write(f"torch's float32 matmul peak: {peak / 1e9:.0f} GFLOP/s")
    for job, seconds in SECONDS.items():
        if own := seconds.pop("beoskit", None):
            share = f", {FLOPS[job] / own / peak:.0%} of that peak" if FLOPS[job] else ""
            write(f"{job}: {1000 * own:.4g} ms{share}")
            for peer, theirs in seconds.items():
                write(f"    {theirs / own:6.1f}×  {peer} ({1000 * theirs:.4g} ms)")
    for job, seconds in SECONDS.items():
        if {"plain", "handwritten"} <= seconds.keys():
            ratio = seconds["plain"] / seconds["handwritten"]
            write(f"{job}: the plain-torch backend takes {ratio:.2f}× hand-written torch's time")
    for line in NOTES:
        write(line)
