"""Describes and checks the installation, for `beoskit info`."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import torch

from beoskit._base.devices import HOST, device_for
from beoskit._base.errors import InputError
from beoskit._kernels import backends


def describe_installation() -> dict[str, str]:
    """Return the versions and backends that a bug report needs."""
    versions = {name: version(name) for name in ("beoskit", "torch", "numpy")}
    system = {"python": platform.python_version(), "platform": platform.platform()}
    return versions | system | backends.describe_backends()


def check_installation() -> Iterator[str]:
    """Yield a line for each backend and precision, then raise if any was wrong."""
    failed = []
    for dtype in (torch.float32, torch.float64):
        for backend, fault in _faults(dtype):
            name = f"{backend} {str(dtype).removeprefix('torch.')}"
            yield f"{name + ':':25} {f'WRONG ({fault})' if fault else 'ok'}"
            failed += [name] if fault else []
    if failed:
        raise InputError(f"Wrong answers from {', '.join(failed)}. Report this output as a bug.")


def _faults(dtype: torch.dtype) -> Iterator[tuple[str, str | None]]:
    """Compare each backend that can run here with plain torch on the CPU. None falls back."""
    for name in backends.instruction_sets():
        with backends.using_instruction_set(name):
            fault = backends.trial_fault(HOST, "cpu", dtype)
        yield name, fault
    for card in filter(backends.can_run_cuda, backends.usable_gpus()):
        yield str(card), backends.trial_fault(card, "cuda", dtype)
    for device in backends.accelerators():
        if device_for(dtype, device) == device:
            yield f"torch on {device}", backends.trial_fault(device, "torch", dtype)
