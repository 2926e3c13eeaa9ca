"""Checks of single numbers and options."""

import functools
import math
import operator
import os
from collections.abc import Collection
from typing import Any

import torch

from beoskit._base.errors import InputError


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int, if it is one of at least `least`."""
    try:
        number = operator.index(value)
    except TypeError:
        number = least - 1
    if number < least or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return number


def positive_number(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, if it is finite and positive."""
    try:
        number = math.nan if isinstance(value, str | bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        wanted = "zero or a positive finite number" if or_zero else "a positive finite number"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return number


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")
    return value


@functools.cache
def memory_bytes(device: torch.device | None = None) -> int:
    """Return the memory of a GPU, or else that of the machine."""
    if device is not None and device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(needed: int, what: str, remedy: str, device: torch.device | None = None) -> None:
    """Refuse work that needs more bytes than there are."""
    present = memory_bytes(device)
    if needed > present:
        owner = "this machine" if device is None or device.type == "cpu" else device
        raise InputError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory and {owner} has "
            f"{present / 1e9:,.1f} GB. {remedy}"
        )
