"""Races beoskit and its peers, and prints the headline table in Markdown.

The contenders on a job take turns, so that a busy spell of the machine meets them all.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

import jobs
from beoskit._kernels.backends import instruction_set
from chart import draw_chart
from peers import autograd, by_hand, lanczos, libraries, ours, with_jax
from workloads import IMAGES, PAPER, PAPER_LR, times_for

CPU = torch.device("cpu")
SECONDS_IN_TURN = 0.15
# Idle threads spin for a while, which would slow the next contender.
SECONDS_BETWEEN_TURNS = 0.03
STARTS = 5
COLUMNS = ["Autograd", "Hand-written torch"]


class Entry(NamedTuple):
    """A function from `jobs`, a contender's way to prepare its call, and the job's arguments."""

    job: Callable
    prepare: Callable
    arguments: tuple


def races():
    """Return each row's entries.

    A dense peer's cost is the same for every step and direction, so it runs only a share of them.
    """
    beoskits = {"beoskit": ours}
    by_torch = {"Autograd": autograd, "Hand-written torch": by_hand}

    def descent(shape, steps, peer_steps, after=0):
        counts = dict.fromkeys(beoskits, steps)
        job = partial(jobs.descent, after=after)
        return {
            name: Entry(job, peer.descent, (shape, CPU, PAPER_LR, counts.get(name, peer_steps)))
            for name, peer in (beoskits | by_torch | {"JAX": with_jax}).items()
        }

    def products(density):
        peers = beoskits | by_torch | {"JAX": with_jax}
        prepares = {name: peer.hessian_products for name, peer in peers.items()}
        return {
            name: Entry(jobs.hessian_products, prepare, (PAPER, CPU, 1, density))
            for name, prepare in (prepares | {"curvlinops": libraries.curvlinops_products}).items()
        }

    def sharpness(prepare, settings):
        job = partial(jobs.sharpness, starts=STARTS)
        return Entry(job, prepare, (PAPER, CPU, settings))

    def halfspaces(prepare, count):
        return Entry(
            partial(jobs.halfspace_weights, units=count / 10**6), prepare, (PAPER, CPU, count)
        )

    return {
        "GD step, over the first 500": descent(PAPER, 500, 50),
        "GD step, from 1,000 to 1,500": descent(PAPER, 500, 50, after=1000),
        "GD step, over 100 at n = 1000, d = 784": descent(IMAGES, 100, 25),
        "g for 10⁶ directions": {
            **{name: halfspaces(peer.halfspace_weights, 10**6) for name, peer in beoskits.items()},
            **{
                name: halfspaces(jobs.with_best_chunk(peer.halfspace_weights), 50_000)
                for name, peer in by_torch.items()
            },
        },
        "Sharpness from scratch, right to 1e-4": {
            **{name: sharpness(peer.sharpness, jobs.TOLERANCES) for name, peer in beoskits.items()},
            **{
                name: sharpness(partial(lanczos.sharpness, peer.hessian_products), lanczos.STEPS)
                for name, peer in by_torch.items()
            },
            "PyHessian": sharpness(libraries.pyhessian_sharpness, jobs.TOLERANCES),
        },
        "One HVP, 10% dense": products(0.1),
        "One HVP, 50% dense": products(0.5),
    }


def turn(call, seconds):
    time.sleep(SECONDS_BETWEEN_TURNS)
    return statistics.median(times_for(call, seconds))


def race(entries, least_rounds, least_seconds):
    """Return beoskit's seconds, and the median over the rounds of each other's time over its."""
    calls = {name: jobs.checked_calls(*entry) for name, entry in entries.items()}
    seconds = {name: [] for name in calls}
    end = time.perf_counter() + least_seconds
    while len(seconds["beoskit"]) < least_rounds or time.perf_counter() < end:
        for name, parts in calls.items():
            share = SECONDS_IN_TURN / len(parts)
            seconds[name].append(
                statistics.mean(turn(call, share) / units for call, units in parts)
            )
    own = seconds.pop("beoskit")
    return statistics.median(own), {
        name: statistics.median(theirs / mine for theirs, mine in zip(times, own, strict=True))
        for name, times in seconds.items()
    }


def table_row(job, seconds, ratios):
    def cell(name):
        ratio = ratios[name]
        return f"{ratio:.{1 if ratio < 10 else 0}f}×"

    own = f"{seconds:.2f} s" if seconds > 0.1 else f"{1000 * seconds:.2f} ms"
    others = ", ".join(f"{name} {cell(name)}" for name in ratios if name not in COLUMNS)
    cells = [job, own, *(cell(name) if name in ratios else "" for name in COLUMNS), others]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="least turns for each contender")
    parser.add_argument("--seconds", type=float, default=8, help="least time for each row")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of rows")
    parser.add_argument("--chart", help="an image file to draw the ratios in")
    options = parser.parse_args()

    torch.set_float32_matmul_precision("highest")
    name = {"avx512": "AVX-512", "avx2": "AVX2"}.get(instruction_set(), instruction_set())
    header = [f"{name}, {torch.get_num_threads()} threads", "beoskit", *COLUMNS, "Others"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    found = {}
    for job, entries in races().items():
        if any(part in job for part in options.only):
            seconds, found[job] = race(entries, options.rounds, options.seconds)
            print(table_row(job, seconds, found[job]), flush=True)
    print()
    if options.chart:
        draw_chart(found, options.chart)


if __name__ == "__main__":
    main()
