"""Ordinary input gives rise to no subnormal numbers, on which Intel processors are very slow."""

import numpy as np
import pytest
import torch

import beoskit as bk
from problems import normal


def underflows(call):
    """Read the calling thread's underflow flag, which NumPy checks after any ufunc."""
    events = []
    with np.errstate(all="ignore", under="call", call=lambda *event: events.append(event)):
        np.frompyfunc(lambda _: call() is None, 1, 1)(0)
    return bool(events)


def test_an_underflow_in_torch_is_seen():
    assert underflows(lambda: torch.tensor(1e-30) * 1e-10)


@pytest.mark.parametrize("length", [0.3, 3])
@pytest.mark.parametrize("t", [0.1, torch.linspace(-1, 1, 9)[None]], ids=["single", "grid"])
def test_halfspaces_of_any_length_do_not_underflow(instruction_set, dtype, set_threads, length, t):
    set_threads(1)
    x = normal(130, 5, seed=0, dtype=dtype)
    u = length * normal(20, 5, seed=1, dtype=dtype)
    assert not underflows(lambda: bk.halfspace_stats(x, u, t, means=True))
