"""Seeded random streams that leave the global generators alone."""

import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch

from beoskit._base.checks import whole_number

Seed: TypeAlias = int | torch.Generator | np.random.Generator | np.random.RandomState
"""A number gives the same draw every time. A generator is advanced, so that each draw differs."""

_SEEDS = 1 << 62


def seed_number(seed: Seed) -> int:
    """Return the seed itself, or the next one from a generator."""
    if isinstance(seed, torch.Generator):
        return int(torch.randint(_SEEDS, (), generator=seed, device=seed.device))
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(seed).integers(_SEEDS))
    return whole_number("seed", seed, least=0)


def generator(seed: Seed, purpose: str) -> np.random.Generator:
    """Return a stream that is independent of those of other purposes with the same seed."""
    return np.random.default_rng([seed_number(seed), zlib.crc32(purpose.encode())])


@contextmanager
def global_generators_kept(device: torch.device) -> Iterator[Callable[[], bool]]:
    """Put back the generators that a user's code may draw from, and of which there are no copies.

    The function that it yields says whether torch's have been drawn from since the start.
    """
    library: Any = getattr(torch, device.type, None)
    gpus = [device] if hasattr(library, "get_rng_state") else []

    def states() -> list[torch.Tensor]:
        return [torch.get_rng_state(), *(library.get_rng_state(gpu) for gpu in gpus)]

    before, of_python, of_numpy = states(), random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
            yield lambda: not all(map(torch.equal, before, states()))
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)  # noqa: NPY002


def unit_vectors(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    """Draw n points uniformly from the unit sphere in `dim` dimensions."""
    points = rng.standard_normal((n, dim))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points
