"""What the emulated card counts, and how it can be set to behave."""

import ctypes
from contextlib import contextmanager


class Card(ctypes.Structure):
    """As in include/executor.h."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("launches", "waits", "is_capturing", "worst_rounding")
    )

    @contextmanager
    def setting(self, name, value):
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, 0)


def card_of(module):
    return Card.in_dll(ctypes.CDLL(module.__file__), "card")
