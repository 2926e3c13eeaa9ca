"""How much memory this process may have."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

_PROCESS = Path("/proc/self")
_GROUPS = Path("/sys/fs/cgroup")
# Each with its flag, and the field of /proc/self/status that counts against it.
_ULIMITS = {resource.RLIMIT_AS: ("-v", "VmSize"), resource.RLIMIT_DATA: ("-d", "VmData")}


class Limit(NamedTuple):
    """A number of bytes, and the words that go before it in a message."""

    size: int
    owner: str


def memory_limit(device: torch.device | None = None) -> Limit:
    """Return the memory of a CUDA card, or else the tightest limit on that of the host."""
    if device is not None and device.type == "cuda":
        return Limit(int(torch.cuda.get_device_properties(device).total_memory), f"{device} has")
    machine = Limit(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine has")
    return min([machine, *_ulimits(), *_control_groups(), *_slurm()])


def _ulimits() -> Iterator[Limit]:
    """Yield the room left under each ulimit. Torch's libraries alone take gigabytes of it."""
    for kind, (flag, field) in _ULIMITS.items():
        allowed = resource.getrlimit(kind)[0]
        if allowed != resource.RLIM_INFINITY:
            used = re.search(rf"{field}:\s*(\d+) kB", _read(_PROCESS / "status"))
            yield Limit(allowed - 1024 * int(used[1] if used else 0), f"ulimit {flag} leaves")


def _control_groups() -> Iterator[Limit]:
    """Yield the limits of this process's group and of those above it, in cgroups v1 and v2."""
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if (size := _read(_GROUPS / controllers / folder / name).strip()).isdecimal():
                yield Limit(int(size), "this container or job has")


def _slurm() -> Iterator[Limit]:
    """Yield the job's allowance, which Slurm may enforce by polling and not through a group."""

    def number(name: str) -> int:
        value = os.environ.get(f"SLURM_{name}", "")
        return int(value) if value.isdecimal() else 0

    if mebibytes := number("MEM_PER_NODE") or number("MEM_PER_CPU") * number("CPUS_ON_NODE"):
        yield Limit(mebibytes << 20, "this Slurm job has")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
