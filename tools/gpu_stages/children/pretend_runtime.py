"""Adds events, side streams and graphs to the tests' pretend GPU, for a rehearsal."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from emulator import pretend_gpu

# They wait for the card, or copy between it and the host.
_NOT_CAPTURED = {"_local_scalar_dense", "_to_copy", "lift_fresh", "nonzero", "equal"}


def install(emulator: Path) -> None:
    """Give this process a pretend GPU for good. `torch.compile` leaves its function as it is."""
    patch = pytest.MonkeyPatch()
    pretend_gpu.install(pretend_gpu.load(emulator), patch).__enter__()
    patch.setattr(torch.cuda, "synchronize", lambda *_: None)
    patch.setattr(torch.cuda, "Event", Event)
    patch.setattr(torch.cuda, "Stream", object)
    patch.setattr(torch.cuda, "stream", nullcontext)
    patch.setattr(torch.cuda, "CUDAGraph", Graph)
    patch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
    patch.setattr(torch, "compile", lambda **_: lambda function: function)


class Event:
    """Reads the host's clock."""

    def __init__(self, *, enable_timing: bool) -> None:
        assert enable_timing

    def record(self) -> None:
        """Note the time."""
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Wait for nothing, since the emulator has finished."""

    def elapsed_time(self, end: "Event") -> float:
        """Return the milliseconds until a later event."""
        return 1000 * (end.seconds - self.seconds)


class Graph(TorchDispatchMode):
    """Records operations while it is entered, and replays them on the same memory."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._operations: list[tuple[Callable[..., Any], Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ in _NOT_CAPTURED:
            raise RuntimeError(f"{func} is not permitted when the stream is capturing")
        result = func(*args, **(kwargs or {}))
        if not func.is_view:
            self._operations.append((func, args, kwargs or {}, result))
        return result

    def replay(self) -> None:
        """Repeat the operations, without the Python that chose them."""
        with torch._C.DisableTorchFunction():
            for func, args, kwargs, result in self._operations:
                fresh = func(*args, **kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                    old.copy_(new)
