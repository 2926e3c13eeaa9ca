"""The memory in which descent on the CPU keeps its screen. See csrc/cpu/screen.h."""

from dataclasses import dataclass

import torch
from torch import Tensor

from beoskit._base.memory import memory_limit
from beoskit._kernels import _cpu

_MOST_BYTES = 1 << 30
_MOST_SHARE_OF_MEMORY = 1 / 16
# Making a screen costs more than a step without one, so a few steps do without.
_LEAST_STEPS = 3


@dataclass
class Screen:
    """A cache of coarse sides, which one call leaves for the next. No result depends on it.

    It takes about a byte for each point and neuron, or nothing if that would be too much. Like the
    weights, it serves one call at a time.
    """

    memory: Tensor | None = None
    _steps: int = 0
    _wanted: int = 0

    def prepare(self, x: Tensor, width: int, steps: int) -> None:
        """Make `memory` fit a call that is about to take this many steps."""
        self._steps += steps
        if self._steps < _LEAST_STEPS:
            return
        wanted = _cpu.screen_size(len(x), x.shape[1], width)
        if wanted != self._wanted:
            fits = 0 < wanted <= min(_MOST_BYTES, _MOST_SHARE_OF_MEMORY * memory_limit().size)
            self.memory = x.new_zeros(wanted, dtype=torch.uint8) if fits else None
            self._wanted = wanted
