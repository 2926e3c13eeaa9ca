"""Seeded random streams, and saving and restoring the global random generators."""

import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch

from beoskit._base.checks import whole_number
from beoskit._base.devices import HOST
from beoskit._base.threads import PROCESS_STATE

Seed: TypeAlias = int | torch.Generator | np.random.Generator | np.random.RandomState
"""A number gives the same draw every time. A generator is advanced, so that each draw differs."""

_SEEDS = 1 << 62


def seed_number(seed: Seed | None) -> int:
    """Return a number as it is, or draw one from a generator. None means torch's global one."""
    if seed is None:
        with PROCESS_STATE:
            return seed_number(torch.default_generator)
    if isinstance(seed, torch.Generator):
        return int(torch.randint(_SEEDS, (), generator=seed, device=seed.device))
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(seed).integers(_SEEDS))
    return whole_number("seed", seed, least=0)


def generator(seed: Seed | None, purpose: str) -> np.random.Generator:
    """Return a stream that is independent of those of other purposes with the same seed."""
    return np.random.default_rng([seed_number(seed), zlib.crc32(purpose.encode())])


@contextmanager
def restoring_generators(device: torch.device) -> Iterator[Callable[[], bool]]:
    """Restore the global generators of torch, Python and NumPy when the block ends.

    The function that it yields says whether torch's have been drawn from since the start.
    """
    with PROCESS_STATE:
        before = generator_states(device)
        try:
            yield lambda: not all(map(torch.equal, before["torch"], _torch_states(device)))
        finally:
            set_generator_states(device, before)


def generator_states(device: torch.device) -> dict[str, Any]:
    """Return the states of torch's global generators, Python's and NumPy's."""
    of_numpy = np.random.get_state(legacy=False)  # noqa: NPY002
    return {"torch": _torch_states(device), "python": random.getstate(), "numpy": of_numpy}


def seeded_states(device: torch.device, seed: int) -> dict[str, Any]:
    """Return the `generator_states` that follow seeding each library with this number."""
    devices = [HOST, device][: len(_torch_states(device))]
    return {
        "torch": [torch.Generator(each).manual_seed(seed % 2**64).get_state() for each in devices],
        "python": random.Random(seed).getstate(),
        "numpy": np.random.RandomState(seed % 2**32).get_state(legacy=False),
    }


def set_generator_states(device: torch.device, states: dict[str, Any]) -> None:
    """Set the global generators to states that `generator_states` returned."""
    torch.set_rng_state(states["torch"][0])
    for state in states["torch"][1:]:
        # Setting even the same state would make cuDNN draw a new seed for its dropout.
        if not torch.equal(state, _torch_states(device)[1]):
            getattr(torch, device.type).set_rng_state(state, device)
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])  # noqa: NPY002


def _torch_states(device: torch.device) -> list[torch.Tensor]:
    get_own = getattr(getattr(torch, device.type, None), "get_rng_state", None)
    return [torch.get_rng_state(), *([get_own(device)] if get_own else [])]


def unit_vectors(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    """Draw n points uniformly from the unit sphere in `dim` dimensions."""
    points = rng.standard_normal((n, dim))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points
