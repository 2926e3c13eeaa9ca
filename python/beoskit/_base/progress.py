"""Progress bars."""

import sys
from typing import Any

from tqdm.auto import tqdm

_SECONDS_BETWEEN_LOGGED_UPDATES = 5


def progress_bar(progress: bool | str, total: int, unit: str, *, done: int = 0) -> "tqdm[Any]":
    """Return a bar that shows if `progress` is true, and has it as a title if it is text."""
    return tqdm(
        total=total,
        initial=done,
        desc=progress if isinstance(progress, str) else None,
        unit=unit,
        disable=not progress,
        mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_UPDATES,
    )
