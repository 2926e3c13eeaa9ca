"""Chooses the backend for a device: the compiled kernels where they are fit, and else torch."""

import functools
import importlib.util
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

# torch goes first, so that the compiled module finds torch's OpenMP runtime and shares its threads.
import torch

from beoskit._base.checks import one_of
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.waiting import is_capturing
from beoskit._kernels import _cpu, cards, plain, trial

ISA_VARIABLE = "BEOSKIT_ISA"
BACKEND_VARIABLE = "BEOSKIT_BACKEND"

Kernels = _cpu.Kernels | plain.Kernels


@dataclass(frozen=True)
class BackendChoice:
    """The backend that serves a device, and why."""

    name: Literal["cpu", "cuda", "torch"]
    reason: str
    is_fallback: bool = False
    """Whether the CUDA kernels were expected to serve."""


_ON_CPU = BackendChoice("cpu", "the compiled kernels serve every CPU")
_insisted: ContextVar[str] = ContextVar("backend", default="auto")
_verdicts: dict[torch.device, BackendChoice] = {}
_warned: set[torch.device] = set()
_first_use = threading.Lock()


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
    """Run the CPU kernels of the whole process, and of those it starts, on this build a while."""
    before = os.environ.get(ISA_VARIABLE)
    try:
        os.environ[ISA_VARIABLE] = name
        instruction_set.cache_clear()
        yield
    finally:
        os.environ.pop(ISA_VARIABLE, None)
        os.environ.update({} if before is None else {ISA_VARIABLE: before})
        instruction_set.cache_clear()


@contextmanager
def using_backend(name: Literal["auto", "torch", "compiled"]) -> Iterator[None]:
    """Overrule the choice of backend, in this thread.

    "compiled" runs the CUDA kernels untried and with no fallback, so it is for checking them.
    """
    token = _insisted.set(one_of("name", name, ["auto", "torch", "compiled"]))
    try:
        yield
    finally:
        _insisted.reset(token)


@functools.cache
def cuda_module() -> ModuleType | None:
    """Return the CUDA kernels' module, or None if they were not built."""
    name = "beoskit._kernels._cuda"
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def choose_backend(device: torch.device) -> BackendChoice:
    """Return the backend for a tensor's device. A card is checked on its first use."""
    choice = _choice(device)
    if choice.is_fallback:
        with _first_use:
            is_news = device not in _warned
            _warned.add(device)
        if is_news:
            message = f"beoskit uses its slower torch backend on {device}: {choice.reason}."
            warnings.warn(message, BeoskitWarning, stacklevel=2)
    return choice


def is_compiled(device: torch.device) -> bool:
    """Say whether compiled kernels serve a device, with no warning if they do not."""
    return _choice(device).name != "torch"


def _choice(device: torch.device) -> BackendChoice:
    insisted = _insisted.get()
    if insisted == "torch":
        return BackendChoice("torch", "it was asked for")
    if insisted == "auto" and _environment_forces_torch():
        return BackendChoice("torch", f"{BACKEND_VARIABLE}=torch is set")
    if device.type == "cpu":
        return _ON_CPU
    if device.type != "cuda" or torch.version.hip:
        kind = "ROCm" if device.type == "cuda" else device.type
        return BackendChoice("torch", f"there are no compiled kernels for {kind}")
    if insisted == "compiled":
        return BackendChoice("cuda", "it was asked for")
    with _first_use:
        if device not in _verdicts:
            if is_capturing(device):
                raise InputError(
                    f"beoskit checks {device} on first use, which cannot be done in a CUDA graph. "
                    "Make the same call once before capturing it."
                )
            _verdicts[device] = _try_card(device)
        return _verdicts[device]


def _environment_forces_torch() -> bool:
    value = os.environ.get(BACKEND_VARIABLE, "")
    if value.strip().lower() not in ("", "auto", "torch"):
        raise InputError(
            f"{BACKEND_VARIABLE}={value} is not understood. Unset it, or choose from auto, torch."
        )
    return value.strip().lower() == "torch"


def _try_card(device: torch.device) -> BackendChoice:
    if cause := _why_not_cuda(device):
        return BackendChoice("torch", cause, is_fallback=True)
    for dtype in (torch.float32, torch.float64):
        if fault := trial_fault(device, "cuda", dtype):
            return BackendChoice(
                "torch", f"in the check of the CUDA kernels, {fault}", is_fallback=True
            )
    return BackendChoice("cuda", "the CUDA kernels passed their check on this card")


def can_run_cuda(device: torch.device) -> bool:
    """Say whether the CUDA kernels can be launched on a card, whether or not they are right."""
    return not torch.version.hip and _why_not_cuda(device) is None


def _why_not_cuda(device: torch.device) -> str | None:
    try:
        module = cuda_module()
        return _how_to_build() if module is None else cards.why_unfit(device, module.compiler)
    except Exception as error:  # whatever it is, the torch backend does without
        return f"loading the CUDA kernels raised {first_line(error)}"


def _how_to_build() -> str:
    return (
        f"the CUDA kernels were not built ({_cpu.why_no_cuda}). With nvcc on the PATH, "
        "`BEOSKIT_CUDA=ON pip install --force-reinstall --no-deps .` builds them"
    )


def trial_fault(device: torch.device, backend: str, dtype: torch.dtype) -> str | None:
    """Run every job of the named backend on a device, and describe what went wrong, if anything."""
    try:
        with kernels_for(torch.empty(0, dtype=torch.uint8, device=device), backend) as kernels:
            return trial.first_fault(kernels, device, dtype)
    except Exception as error:  # as above
        return f"a job raised {first_line(error)}"


def first_line(error: Exception) -> str:
    """Return an error's type and the start of its message."""
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(". ")


def kernels_for(tensor: torch.Tensor, name: str | None = None) -> AbstractContextManager[Kernels]:
    """Give the named backend's kernels for one call, or those chosen for a tensor's device."""
    if (name or choose_backend(tensor.device).name) == "torch":
        return nullcontext(plain.Kernels())
    if tensor.is_cpu:
        return _cpu_kernels(instruction_set(), torch.get_num_threads())
    return _cuda_kernels(tensor.device)


@functools.cache
def _cpu_kernels(name: str, threads: int) -> AbstractContextManager[_cpu.Kernels]:
    return nullcontext(_cpu.Kernels(name, threads))


@contextmanager
def _cuda_kernels(device: torch.device) -> Iterator[_cpu.Kernels]:
    module = cuda_module()
    if module is None:
        raise InputError(f"beoskit cannot insist on CUDA: {_how_to_build()}.")
    index = device.index  # which torch takes as it is, where it would parse a device
    with torch.cuda.device(index):
        allocate = functools.partial(torch.empty, dtype=torch.uint8, device=device)
        yield module.Kernels(index, torch.cuda.current_stream(index).cuda_stream, allocate)


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the named device, if there is one and the environment's settings make sense."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(
            f"device must be one of torch's, such as 'cpu', 'cuda:N' or 'mps', not {name!r}."
        ) from None
    instruction_set()
    _environment_forces_torch()
    if device.type == "cpu":
        return torch.device("cpu")
    if (device.index or 0) >= _device_count(device.type):
        raise InputError(
            f"There is no device {device}: {_describe_gpus()}. Use the CPU, with --device cpu."
        )
    return device


def _device_count(kind: str) -> int:
    count = getattr(getattr(torch, kind, None), "device_count", None)
    return 0 if count is None else int(count())


def usable_gpus() -> list[torch.device]:
    """Return the devices that torch calls "cuda". Each is served by some backend."""
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def accelerators() -> list[torch.device]:
    """Return every GPU: those of `usable_gpus`, and those of Apple and Intel."""
    others = [torch.device(kind, i) for kind in ("mps", "xpu") for i in range(_device_count(kind))]
    return usable_gpus() + others


def describe_backends() -> dict[str, str]:
    """Return what was built, and what is in use on each device and why."""
    threads = torch.get_num_threads() if _cpu.is_threaded() else "1 (built without OpenMP)"
    choices = {device: _choice(device) for device in [torch.device("cpu"), *accelerators()]}
    return {
        "compiler": _cpu.compiler,
        "instruction set": f"{instruction_set()} (available: {', '.join(instruction_sets())})",
        "threads": str(threads),
        "CUDA": f"{_describe_build()}; {_describe_gpus()}",
    } | {f"{device} backend": f"{each.name} ({each.reason})" for device, each in choices.items()}


def _describe_build() -> str:
    try:
        module = cuda_module()
    except ImportError as error:
        return f"built, but loading it raised {first_line(error)}"
    return f"built by {module.compiler}" if module else f"not built ({_cpu.why_no_cuda})"


def _describe_gpus() -> str:
    names = [
        torch.cuda.get_device_name(gpu) if gpu.type == "cuda" else str(gpu)
        for gpu in accelerators()
    ]
    if names:
        return f"torch sees {', '.join(names)}"
    has_support = torch.version.cuda or torch.version.hip
    return "torch sees no GPU" if has_support else "this torch has no CUDA support"
