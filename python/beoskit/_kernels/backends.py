"""Chooses the compiled backend for a device."""

import os

# torch goes first, so that the compiled module finds torch's OpenMP runtime and shares its threads.
import torch

from beoskit._base.errors import InputError
from beoskit._kernels import _cpu

ISA_VARIABLE = "BEOSKIT_ISA"


def instruction_sets() -> list[str]:
    """Return the builds of the CPU kernels that this processor can run, fastest first."""
    return _cpu.instruction_sets()


def instruction_set() -> str:
    """Return the build of the CPU kernels in use."""
    usable = instruction_sets()
    chosen = os.environ.get(ISA_VARIABLE, "").strip().lower() or usable[0]
    if chosen not in usable:
        raise InputError(
            f"{ISA_VARIABLE}={chosen} is not an instruction set that this processor has. "
            f"Unset it, or choose from {', '.join(usable)}."
        )
    return chosen


def kernels_for(device: torch.device) -> _cpu.Kernels:
    """Return the kernels that work on `device`, set up for one call."""
    if device.type == "cpu":
        return _cpu.Kernels(instruction_set(), torch.get_num_threads())
    raise InputError(f"This build of beoskit has no kernels for {device}. Use the CPU.")


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the named device, if beoskit can work on it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}.") from None
    kernels_for(device)
    return device


def describe_backends() -> dict[str, str]:
    """Return what was built and what is in use."""
    threads = torch.get_num_threads() if _cpu.is_threaded() else "1 (built without OpenMP)"
    return {
        "compiler": _cpu.compiler,
        "instruction set": f"{instruction_set()} (available: {', '.join(instruction_sets())})",
        "threads": str(threads),
        "CUDA": "not built",
    }
