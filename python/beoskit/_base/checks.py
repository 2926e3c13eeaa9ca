"""Checks of single numbers and options."""

import math
import operator
from collections.abc import Collection
from typing import Any

import torch

from beoskit._base.errors import InputError
from beoskit._base.memory import memory_limit

# Small calls are spared the reading of the limits.
_BYTES_ALWAYS_THERE = 1 << 24
# Days of work at a million a second. More is a slip, whatever the machine.
MOST_REPEATS = 10**11


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int, or raise InputError unless it is one of at least `least`."""
    try:
        number = operator.index(value)
    except TypeError:
        number = least - 1
    if number < least or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return number


def repeat_count(name: str, value: Any, *, least: int = 1) -> int:
    """Return a checked number of draws or steps. A number that would never end raises."""
    count = whole_number(name, value, least=least)
    if count > MOST_REPEATS:
        raise InputError(f"{name} is {count:,}, which would not end. Give at most 10¹¹.")
    return count


def positive_number(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, or raise InputError unless it is finite and positive."""
    try:
        number = math.nan if isinstance(value, str | bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        wanted = "zero or a positive finite number" if or_zero else "a positive finite number"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return number


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, or raise InputError unless it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")
    return value


def require_module(model: object) -> torch.nn.Module:
    """Return the model, or raise InputError if it is not a module."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    return model


def require_memory(needed: int, what: str, remedy: str, device: torch.device | None = None) -> None:
    """Raise InputError if the work needs more bytes than this process may have."""
    if needed < _BYTES_ALWAYS_THERE:
        return
    present, owner = memory_limit(device)
    if needed > present:
        size = f"{needed / 1e9:,.1f}" if needed < 1e24 else "over 10¹⁵"
        raise InputError(
            f"{what} needs {size} GB of memory and {owner} {present / 1e9:,.1f} GB. {remedy}"
        )
