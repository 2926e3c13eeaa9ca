"""How the work is cut up. The torch backend's tuning constants are here."""

from torch import Tensor

from beoskit._kernels.interface import WORD_BITS

# Enough for the calls on a tile to cost little beside its arithmetic.
_NUMBERS_ON_CPU = 1 << 21
_NUMBERS_ON_GPU = 1 << 25
_NUMBERS_IN_CACHE = 1 << 17
# A matrix product may add its terms one by one, with an error that grows as their number does.
MOST_TERMS = 256
_POINTS_ON_CPU = 2048
# What the host takes at a time of the pairs that are in doubt.
RECHECKED_NUMBERS = 1 << 19


def items_in_tile(numbers_each: int, like: Tensor) -> int:
    """Return how many items of this many numbers fit in a tile, on a tensor's device."""
    return max((_NUMBERS_ON_CPU if like.is_cpu else _NUMBERS_ON_GPU) // numbers_each, 1)


def most_points(like: Tensor) -> int:
    """Return how many points a tile may have. A GPU needs large tiles to be kept busy."""
    return _POINTS_ON_CPU if like.is_cpu else _NUMBERS_ON_GPU // 128


def cached_parts(matrix: Tensor) -> tuple[Tensor, ...]:
    """Cut a tile's rows into parts that stay in a CPU's cache from one operation to the next."""
    return (
        matrix.split(max(_NUMBERS_IN_CACHE // matrix.shape[1], 1)) if matrix.is_cpu else (matrix,)
    )


def slices(count: int, size: int) -> list[slice]:
    """Cut a range into slices of this size. The last may be shorter."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def point_tiles(count: int, numbers_each: int, like: Tensor) -> list[slice]:
    """Cut points into tiles, each of which starts on a word of a mask."""
    words = min(items_in_tile(numbers_each * WORD_BITS, like), most_points(like) // WORD_BITS)
    return slices(count, words * WORD_BITS)
