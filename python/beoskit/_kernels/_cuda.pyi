from collections.abc import Callable

from torch import Tensor

from beoskit._kernels import _cpu

compiler: str

# Not a subclass when it runs, but it has the same methods.
class Kernels(_cpu.Kernels):
    def __init__(self, device: int, stream: int, allocate: Callable[[int], Tensor], /) -> None: ...
