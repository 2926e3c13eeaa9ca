"""The cells of the GPU check's table: each contender on each job, timed with CUDA events."""

import math
import statistics
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch

import beoskit as bk
import jobs
from beoskit._kernels import backends
from peers import autograd, by_hand, lanczos, ours
from peers.graphs import Replay, graphed
from workloads import PAPER, Shape

GPU = torch.device("cuda", 0)
BATCHES = 10
LEAST_BATCHES = 3


class Size(NamedTuple):
    shape: Shape
    steps: int
    directions: int
    seconds: float  # for which a cell is timed


FULL = Size(PAPER, 500, 10**6, 0.5)
SMALL = Size(Shape(70, 5, 21), 3, 40, 1e-6)


class Contender(NamedTuple):
    descent: Callable
    hessian_products: Callable
    sharpness: Callable
    halfspace_weights: Callable
    settings: list = lanczos.STEPS
    backend: str | None = None  # that must serve beoskit
    tf32: bool = False


def beoskit_on(backend):
    prepare = ours.descent, ours.hessian_products, ours.sharpness, ours.halfspace_weights
    return Contender(*prepare, jobs.TOLERANCES, backend)


def eagerly(peer):
    return Contender(
        peer.descent,
        peer.hessian_products,
        partial(lanczos.sharpness, peer.hessian_products),
        jobs.with_best_chunk(peer.halfspace_weights),
    )


def in_graphs(compiled=False, tf32=False):
    products = partial(by_hand.hessian_products, compiled=compiled)
    return Contender(
        graphed(partial(by_hand.descent, compiled=compiled)),
        graphed(products),
        partial(lanczos.sharpness, products, replayed=Replay),
        jobs.with_best_chunk(
            graphed(partial(by_hand.halfspace_weights, compiled=compiled)),
            stand_in=graphed(by_hand.halfspace_weights),  # each chunk size would be compiled anew
        ),
        tf32=tf32,
    )


# The others are compared with the first. Compiling takes longest, and so comes last.
CONTENDERS = {
    "beoskit": beoskit_on("cuda"),
    "beoskit on plain torch": beoskit_on("torch"),
    "Hand-written torch": eagerly(by_hand),
    "In a CUDA graph": in_graphs(),
    "In a graph with TF32 (less accurate)": in_graphs(tf32=True),
    "Autograd": eagerly(autograd),
    "`torch.compile` in a graph": in_graphs(compiled=True),
}


def races(size, contender):
    """Return each job's function from `jobs`, its contender, and its own arguments."""
    rough, products = contender.tf32, contender.hessian_products
    return {
        "GD step": (jobs.descent, contender.descent, 0.4, size.steps, rough),
        "One HVP": (jobs.hessian_products, products, 1, 0.5, rough),
        "Each of 16 HVPs": (jobs.hessian_products, products, 16, 0.5, rough),
        "Sharpness": (jobs.sharpness, contender.sharpness, contender.settings, rough),
        "g": (jobs.halfspace_weights, contender.halfspace_weights, size.directions),
    }


def cells(small):
    """Return a function for each (job, contender), which gives seconds or why there are none."""
    size = SMALL if small else FULL
    return {
        (job, name): partial(measure, size, contender, *race)
        for name, contender in CONTENDERS.items()
        for job, race in races(size, contender).items()
    }


def measure(size, contender, job, prepare, *arguments):
    times = []

    def race(_job, _contender, call, check, *, units=1, flops=None):
        check(call())
        times.append(median_seconds(call, size.seconds) / units)
        check(call())

    torch.set_float32_matmul_precision("high" if contender.tf32 else "highest")
    with backends.using_backend("torch") if contender.backend == "torch" else nullcontext():
        if contender.backend and (serving := ours.backend(GPU)) != contender.backend:
            return f'not timed: the backend was "{serving}"'
        try:
            job(race, None, None, prepare, size.shape, GPU, *arguments)
        except jobs.WrongAnswerError as error:
            print(error)
            return "wrong answer"
    return times[0]


def median_seconds(call, seconds):
    def batch(count):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
        for _ in range(count):
            call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    count = math.ceil(seconds / BATCHES / batch(1))
    batch(count)  # brings the clocks up
    times = []
    while len(times) < LEAST_BATCHES or sum(times) < seconds:
        times.append(batch(count))
    return statistics.median(times) / count


def caption(small):
    shape, steps, directions, _ = SMALL if small else FULL
    kernels = backends.cuda_module()
    return (
        f"n = {shape.n}, d = {shape.dim}, K = {shape.width}, in float32. A GD step is the mean of "
        f"the first {steps}, the HVPs are 50% dense, sharpness is from scratch to 1e-4 (1e-3 with "
        f"TF32), and g is for {directions:,} directions. beoskit {bk.__version__} is timed only "
        'where `H.backend` is "cuda"; its kernels were '
        f"{f'built by {kernels.compiler}' if kernels else 'not built'}."
    )
