"""Where float64 numbers live, since some devices have none."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

HOST = torch.device("cpu")


def wide_device(device: torch.device) -> torch.device:
    """Return the device that does the float64 part of this one's work: itself, or the host."""
    if device.type == "xpu":
        return device if torch.xpu.get_device_properties(device).has_fp64 else HOST
    return HOST if device.type == "mps" else device


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Keep float32 products in float32, whatever `torch.autocast` the caller is in."""
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()


@contextmanager
def cudnn_without(flag: str, device: torch.device) -> Iterator[None]:
    """Switch off a flag of `torch.backends.cudnn` for a while, if it matters on this device."""
    try:
        was_on = device.type == "cuda" and getattr(torch.backends.cudnn, flag)
    except RuntimeError:  # the user has chosen a precision by torch's newer settings
        was_on = False
    if not was_on:
        yield
        return
    setattr(torch.backends.cudnn, flag, False)
    try:
        yield
    finally:
        setattr(torch.backends.cudnn, flag, True)


def holder(dtype: torch.dtype, device: torch.device) -> torch.device:
    """Return the device itself, or the host if it lacks this dtype."""
    return wide_device(device) if dtype == torch.float64 else device


def moved(tensor: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the tensor in `dtype`, on the `holder` of that for `device`."""
    if tensor.dtype == dtype and tensor.device == device:
        return tensor
    # Two steps, so that a device without float64 never has to convert to it or from it.
    if dtype == torch.float64:
        return tensor.to(wide_device(device)).to(dtype)
    return tensor.to(dtype).to(device)


def wide(tensor: Tensor) -> Tensor:
    """Return the tensor in float64, on its `wide_device`."""
    return moved(tensor, torch.float64, tensor.device)


def like(tensor: Tensor, other: Tensor) -> Tensor:
    """Return the tensor with the dtype and device of `other`."""
    return moved(tensor, other.dtype, other.device)
