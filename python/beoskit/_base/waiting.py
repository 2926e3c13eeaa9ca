"""Checks for NaN that stall a GPU as little as possible, and not at all in a CUDA graph."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

# Torch shares out smaller sums too, and then waits for any thread whose core is busy.
_LEAST_FOR_THREADS = 1 << 18


def is_capturing(device: torch.device) -> bool:
    """Say whether work is going into a CUDA graph, where no number can be read or checked."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def start_finite_check(tensor: Tensor) -> Callable[[], bool]:
    """Return a function that says whether the tensor's sum is finite.

    It waits only for the sum, so a card goes on with any work that was queued in between.
    """
    if is_capturing(tensor.device):
        return lambda: True
    if tensor.is_cpu and tensor.numel() < _LEAST_FOR_THREADS:
        with np.errstate(all="ignore"):
            number = tensor.numpy().sum()
        return lambda: math.isfinite(number)
    total = tensor.sum()
    if not total.is_cuda:
        return lambda: math.isfinite(total)
    on_host = total.to("cpu", non_blocking=True)  # into pinned memory
    copied = torch.cuda.current_stream(total.get_device()).record_event()

    def finish() -> bool:
        copied.synchronize()
        return math.isfinite(on_host)

    return finish
