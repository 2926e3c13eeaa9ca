"""A file's columns, before any is taken for a feature or the target."""

import difflib
import shlex
from dataclasses import dataclass, field

import numpy as np

from beoskit._base.errors import InputError

TEXT = np.dtypes.StringDType()


@dataclass
class Table:
    """Named columns, each of numbers or of stripped text."""

    names: list[str]
    columns: list[np.ndarray]
    rows: np.ndarray
    """The number of each row: its line in a text file or sheet, or else its index from 0."""
    notes: list[str] = field(default_factory=list)
    """What was detected, in sentences."""
    target: str | None = None
    """The column that the format itself marks as the target."""
    point_is_usual: bool = True
    """Whether 1.234 can be read as a little over one with no further evidence."""

    def find(self, name: str | int, role: str) -> int:
        """Return the position of the column with this name, or else at this position."""
        wanted = str(name)
        for same in (str, normalise):
            found = [i for i, known in enumerate(self.names) if same(known) == same(wanted)]
            if len(found) == 1 and isinstance(name, str):
                return found[0]
            if len(found) > 1:
                raise InputError(
                    f"{role}: {len(found)} columns are called {wanted!r}. "
                    f"Give the position of one instead: {' or '.join(map(str, found))}."
                )
        if wanted.removeprefix("-").isdecimal() and -len(self.names) <= int(name) < len(self.names):
            return int(name) % len(self.names)
        nearest = difflib.get_close_matches(wanted, self.names, n=1)
        advice = (
            f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {listed(self.names)}."
        )
        raise InputError(f"{role}: there is no column {wanted!r}. {advice}")

    def cell(self, column: int, row: int) -> str:
        """Say where a cell is."""
        return f"row {self.rows[row]}, column {shown(self.names[column])}"


def normalise(name: str) -> str:
    """Remove what people do not count as a difference between two names."""
    return " ".join(name.casefold().split())


def shown(text: object) -> str:
    """Quote a user's text for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(texts: list[str]) -> str:
    """Quote the first few and the last of some texts."""
    if len(texts) <= 12:
        return ", ".join(map(shown, texts))
    return f"{', '.join(map(shown, texts[:8]))}, …, {shown(texts[-1])}"


def option(name: str, value: str | None = None) -> str:
    """Name an option of `read_dataset` for users of the commands and of Python alike."""
    flag = "--" + name.replace("_", "-")
    argument = "" if value is None else " " + shlex.quote(" ".join(value.split()))
    return f"{flag}{argument} ({name}= in Python)"
