"""The precision of a device's arithmetic, and where float64 numbers live if it has none."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

HOST = torch.device("cpu")


def float64_device(device: torch.device) -> torch.device:
    """Return the device for float64 work: the given one, or the CPU if it lacks float64."""
    if device.type == "xpu":
        return device if torch.xpu.get_device_properties(device).has_fp64 else HOST
    return HOST if device.type == "mps" else device


def is_autocast_on(device: torch.device) -> bool:
    """Say whether `torch.autocast` is active for this kind of device."""
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Keep float32 products in float32, whatever `torch.autocast` the caller is in."""
    return torch.autocast(device.type, enabled=False) if is_autocast_on(device) else nullcontext()


def without_cudnn(device: torch.device) -> AbstractContextManager[object]:
    """Switch cuDNN off for a while, if it serves this device."""
    is_on = device.type == "cuda" and torch.backends.cudnn.enabled
    return _changed(torch.backends.cudnn, "enabled", False) if is_on else nullcontext()


@contextmanager
def exact_convolutions(device: torch.device) -> Iterator[None]:
    """Switch off cuDNN's TF32 for a while, unless the user has asked for it.

    Since torch 2.9 a setting follows the one above it until it is first set, and nothing can make
    it follow again. So the setting of convolutions is touched only if it has been set before.
    """
    cudnn: Any = torch.backends.cudnn
    with ExitStack() as changes:
        if device.type == "cuda" and not hasattr(torch.backends, "fp32_precision"):
            changes.enter_context(_changed(cudnn, "allow_tf32", False))
        elif device.type == "cuda" and cudnn.fp32_precision == "none":
            changes.enter_context(_changed(cudnn, "fp32_precision", "ieee"))
            if cudnn.conv.fp32_precision == "tf32":
                changes.enter_context(_changed(cudnn.conv, "fp32_precision", "ieee"))
        yield


@contextmanager
def _changed(settings: object, name: str, value: object) -> Iterator[None]:
    before = getattr(settings, name)
    setattr(settings, name, value)
    try:
        yield
    finally:
        setattr(settings, name, before)


def device_for(dtype: torch.dtype, device: torch.device) -> torch.device:
    """Return the given device, or the CPU if that device lacks this dtype."""
    return float64_device(device) if dtype == torch.float64 else device


def move_to(tensor: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the tensor in `dtype` on `device`, or on the CPU if the device lacks the dtype."""
    if tensor.dtype == dtype and tensor.device == device:
        return tensor
    # Two steps, so that a device without float64 never has to convert to it or from it.
    if dtype == torch.float64:
        return tensor.to(float64_device(device)).to(dtype)
    return tensor.to(dtype).to(device)


def to_float64(tensor: Tensor) -> Tensor:
    """Return the tensor in float64: on its own device, or on the CPU if that lacks float64."""
    return move_to(tensor, torch.float64, tensor.device)


def cast_like(tensor: Tensor, other: Tensor) -> Tensor:
    """Return the tensor with the dtype and device of `other`."""
    return move_to(tensor, other.dtype, other.device)
