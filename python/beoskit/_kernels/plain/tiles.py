"""How the work is cut up. The torch backend's tuning constants are here."""

from torch import Tensor

from beoskit._kernels.interface import WORD_BITS

# A CPU wants a tile that stays in its cache, and a GPU one that is worth a launch.
_NUMBERS_ON_CPU = 1 << 19
_NUMBERS_ON_GPU = 1 << 24
# The most terms that a matrix product adds up in the working precision.
MOST_TERMS = 2048


def fitting(numbers_each: int, like: Tensor) -> int:
    """Return how many things of this size make a tile on a tensor's device."""
    return max((_NUMBERS_ON_CPU if like.is_cpu else _NUMBERS_ON_GPU) // numbers_each, 1)


def runs(count: int, size: int) -> list[slice]:
    """Cut a range into runs of this size, and a last that may be shorter."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def point_tiles(count: int, numbers_each: int, like: Tensor) -> list[slice]:
    """Cut points into tiles, each of which starts on a word of a mask."""
    words = min(fitting(numbers_each * WORD_BITS, like), MOST_TERMS // WORD_BITS)
    return runs(count, words * WORD_BITS)
