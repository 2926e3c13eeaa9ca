"""Whether a card and its driver can load the CUDA kernels that were built."""

import ctypes
import re

import torch

Version = tuple[int, int]

_LEAST_CAPABILITY = (8, 0)  # for bfloat16 tensor cores


def why_unfit(device: torch.device, compiler: str) -> str | None:
    """Say why this card cannot run the build that `compiler` describes, or return None.

    `compiler` reads "nvcc 12.8.93 for 80-real 90", with CMake's names: "80-real" is machine code,
    "80-virtual" is PTX for the driver to compile, and "80" is both.
    """
    capability = torch.cuda.get_device_capability(device)
    card = f"the card has compute capability {_dotted(capability)}"
    if capability < _LEAST_CAPABILITY:
        return f"{card}, and the CUDA kernels need {_dotted(_LEAST_CAPABILITY)}"
    build = re.fullmatch(r"nvcc (\d+)\.(\d+)\S* for (.*)", compiler)
    if build is None:
        return None
    toolkit, driver = (int(build[1]), int(build[2])), driver_version()
    old = f"the driver has CUDA {_dotted(driver)}, and the kernels were built by {compiler}"
    if driver[0] < toolkit[0]:
        return old
    targets = [re.fullmatch(r"(\d+)(\d)(|-real|-virtual)", name) for name in build[3].split()]
    if not all(targets):  # such as "native"
        return None
    usable = [
        (int(target[1]), target[3])
        for target in filter(None, targets)
        if (int(target[1]), int(target[2])) <= capability
    ]
    if any(major == capability[0] and kind != "-virtual" for major, kind in usable):
        return None
    if all(kind == "-real" for _, kind in usable):
        return f"{card}, and the CUDA kernels were built by {compiler}"
    return f"{card} and needs PTX compiled, but {old}" if driver < toolkit else None


def driver_version() -> Version:
    """Return the newest CUDA that the driver supports."""
    number = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    return number.value // 1000, number.value % 1000 // 10


def _dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
