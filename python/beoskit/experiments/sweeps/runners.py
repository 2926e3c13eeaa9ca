"""Runs cells on this machine or on a Dask cluster, and yields their rows as they finish."""

import itertools
from collections.abc import Generator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import filelock
import joblib
import torch

from beoskit._base.errors import InputError
from beoskit._kernels.backends import resolve_device, usable_gpus
from beoskit.experiments.sweeps.cell import Cell
from beoskit.experiments.sweeps.cell_training import failure, run_cell
from beoskit.experiments.sweeps.data import FileRows

Finished = Generator[tuple[Cell, dict[str, Any]], None, None]
_CONNECT_SECONDS = 10
# Less is done before a new process has imported torch.
_WORK_TO_START_WORKERS = 2e11


def run_locally(
    cells: list[Cell], files: Mapping[str | None, FileRows], device: str, jobs: int | None
) -> Finished:
    """Share torch's threads between `jobs` new processes. With "cuda", each keeps to one GPU."""
    devices = [str(resolve_device(device))]
    if devices == ["cuda"]:
        devices = [str(gpu) for gpu in usable_gpus()]
    cores = min(torch.get_num_threads(), joblib.cpu_count())
    if jobs is None and sum(cell.work for cell in cells) < _WORK_TO_START_WORKERS:
        jobs = 1
    jobs = min(jobs or (cores if devices == ["cpu"] else len(devices)), len(cells))
    threads = max(cores // jobs, 1)
    try:
        with (
            TemporaryDirectory() as claims,
            joblib.parallel_config("loky", inner_max_num_threads=1),
        ):
            run = joblib.delayed(partial(_run, devices=devices, claims=claims, threads=threads))
            calls = (run(cell, files.get(cell.file_digest)) for cell in cells)
            yield from joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls)
    except BrokenProcessPool:
        raise InputError(
            "A worker was killed, perhaps for lack of memory. The finished cells are stored: run "
            "the sweep again, with fewer --jobs."
        ) from None


def run_on_cluster(
    cells: list[Cell], files: Mapping[str | None, FileRows], device: str, scheduler: str
) -> Finished:
    """Give each cell one thread of a worker. The data goes through the scheduler, not a disk."""
    try:
        import distributed  # noqa: PLC0415 - an extra
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'beoskit[dask]'.") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler} ({error}).") from None
    with client:
        # Unlike scattered data, the result of a task is made again if its worker is lost.
        shared = {key: client.submit(FileRows, rows.x, rows.y) for key, rows in files.items()}
        futures = {
            client.submit(run_cell, cell, shared.get(cell.file_digest), device, 1): cell
            for cell in cells
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            cell = futures[future]
            try:
                row = future.result()
            except Exception as error:  # such as a cell that kills every worker that takes it
                row = asdict(cell) | failure(error)
            yield cell, row


def _run(
    cell: Cell, rows: FileRows | None, *, devices: list[str], claims: str, threads: int
) -> tuple[Cell, dict[str, Any]]:
    number = _claim_number(claims)[0] if len(devices) > 1 else 0
    return cell, run_cell(cell, rows, devices[number % len(devices)], threads)


@lru_cache(maxsize=1)
def _claim_number(folder: str) -> tuple[int, object]:
    """Return the least number that no other living process has, and the lock that keeps it."""
    numbers = itertools.count()
    while True:
        number = next(numbers)
        with suppress(filelock.Timeout):
            return number, filelock.FileLock(Path(folder, str(number))).acquire(blocking=False)
