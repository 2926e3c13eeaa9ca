"""What beoskit raises and warns of."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An argument, file or setting that beoskit cannot use. The message says what to change."""


class ModelError(InputError):
    """An error that a user's model or loss raised. The original is its `__cause__`."""


class NotFiniteError(InputError):
    """A NaN or Inf, in an input or in a computed result."""


class DamagedFileError(InputError):
    """A stored file that is not as beoskit wrote it."""


class CheckpointError(InputError):
    """A checkpoint that this run cannot resume from."""


class BeoskitWarning(UserWarning):
    """A result that needs care, such as a diverged run or an unconverged eigenvalue."""


@contextmanager
def explain_errors(context: str, remedy: str = "") -> Iterator[None]:
    """Turn Python's and torch's errors in a user's code into a `ModelError` that says where."""
    try:
        yield
    except (RuntimeError, TypeError, ValueError, LookupError, AttributeError) as error:
        is_users_own = type(error).__module__.partition(".")[0] not in ("builtins", "torch")
        if is_users_own or type(error).__name__ == "OutOfMemoryError":
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        cause = f"it has no key {cause}" if isinstance(error, KeyError) else cause
        raise ModelError(f"{context}: {cause}. {remedy}".strip()) from error
