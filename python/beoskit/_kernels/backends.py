"""Chooses the compiled backend for a device."""

import functools
import importlib.util
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType

# torch goes first, so that the compiled module finds torch's OpenMP runtime and shares its threads.
import torch

from beoskit._base.errors import InputError
from beoskit._kernels import _cpu

ISA_VARIABLE = "BEOSKIT_ISA"


def instruction_sets() -> list[str]:
    """Return the builds of the CPU kernels that this processor can run, fastest first."""
    return _cpu.instruction_sets()


@functools.cache
def instruction_set() -> str:
    """Return the build of the CPU kernels in use. The environment is read at the first call."""
    usable = instruction_sets()
    chosen = os.environ.get(ISA_VARIABLE, "").strip().lower() or usable[0]
    if chosen not in usable:
        raise InputError(
            f"{ISA_VARIABLE}={chosen} is not an instruction set that this processor has. "
            f"Unset it, or choose from {', '.join(usable)}."
        )
    return chosen


@contextmanager
def using_instruction_set(name: str) -> Iterator[None]:
    """Run the CPU kernels of the whole process on this build for a while."""
    before = instruction_set()
    try:
        _choose(name)
        yield
    finally:
        _choose(before)


def _choose(name: str) -> None:
    os.environ[ISA_VARIABLE] = name
    instruction_set.cache_clear()


@functools.cache
def cuda_module() -> ModuleType | None:
    """Return the CUDA kernels' module, or None if they were not built."""
    name = "beoskit._kernels._cuda"
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def kernels_for(tensor: torch.Tensor) -> AbstractContextManager[_cpu.Kernels]:
    """Give the kernels that work on a tensor's device, set up for one call."""
    if tensor.is_cpu:
        return _cpu_kernels(instruction_set(), torch.get_num_threads())
    return _cuda_kernels(tensor.device)


@functools.cache
def _cpu_kernels(name: str, threads: int) -> AbstractContextManager[_cpu.Kernels]:
    return nullcontext(_cpu.Kernels(name, threads))


@contextmanager
def _cuda_kernels(device: torch.device) -> Iterator[_cpu.Kernels]:
    module = _require_cuda(device)
    with torch.cuda.device(device):
        allocate = functools.partial(torch.empty, dtype=torch.uint8, device=device)
        yield module.Kernels(device.index, torch.cuda.current_stream(device).cuda_stream, allocate)


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the named device, if beoskit can work on it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}.") from None
    if device.type == "cpu":
        instruction_set()
        return torch.device("cpu")
    _require_cuda(device)
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {device}: {_describe_gpus()}. Use --device cpu.")
    return device


def usable_gpus() -> list[torch.device]:
    """Return the GPUs that both torch and this build can work on."""
    count = torch.cuda.device_count() if cuda_module() else 0
    return [torch.device("cuda", index) for index in range(count)]


def describe_backends() -> dict[str, str]:
    """Return what was built and what is in use."""
    threads = torch.get_num_threads() if _cpu.is_threaded() else "1 (built without OpenMP)"
    cuda = cuda_module()
    return {
        "compiler": _cpu.compiler,
        "instruction set": f"{instruction_set()} (available: {', '.join(instruction_sets())})",
        "threads": str(threads),
        "CUDA": f"built by {cuda.compiler}; {_describe_gpus()}" if cuda else "not built",
    }


def _require_cuda(device: torch.device) -> ModuleType:
    if device.type != "cuda":
        raise InputError(f"beoskit has no kernels for {device}. Use the CPU or CUDA.")
    module = cuda_module()
    if module is None:
        raise InputError(
            "beoskit was built without CUDA. Use the CPU, or put nvcc on the PATH and rebuild: "
            "BEOSKIT_CUDA=ON pip install --force-reinstall --no-deps ."
        )
    return module


def _describe_gpus() -> str:
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    if names:
        return f"torch sees {', '.join(names)}"
    return "torch sees no GPU" if torch.version.cuda else "this torch has no CUDA support"
