"""Torch's thread count, and the lock on state that all of Python's threads share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch

PROCESS_STATE = threading.RLock()
"""Held while beoskit borrows what all threads share: the global generators, and torch's flags."""

_T = TypeVar("_T")


class cached_property(Generic[_T]):
    """`functools.cached_property` without its lock, which in Python 3.11 a whole class shares.

    A thread that held that lock could wait for `PROCESS_STATE`, and the other way round.
    """

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, _: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Run torch and the kernels on this many threads. Torch's bits may depend on the count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
