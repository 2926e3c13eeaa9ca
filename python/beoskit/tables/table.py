"""A file's columns, before any is taken for a feature or the target."""

import difflib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Self

import numpy as np

from beoskit._base.checks import one_of, whole_number
from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote, quote_list


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_dataset`, but for the path."""

    target: str | int | None = None
    labels: str | PathLike[str] | None = None
    drop: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()
    drop_incomplete: bool = False
    positive: str | float | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    encoding: str | None = None

    def checked(self) -> Self:
        """Return checked options, with lists of columns and a delimiter of one character."""
        if self.decimal is not None:
            one_of("decimal", self.decimal, [".", ","])
        if self.header_row is not None:
            whole_number("header_row", self.header_row, least=0)
        delimiter = "\t" if self.delimiter in ("\\t", "tab") else self.delimiter
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise InputError(f"delimiter must be one character, or 'tab', not {delimiter!r}.")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"encoding must be one such as 'utf-8' or 'gbk', not {self.encoding!r}."
            ) from None
        drop, keep = (
            [given] if isinstance(given, str | int) else list(given or ())
            for given in (self.drop, self.keep)
        )
        return replace(self, drop=drop, keep=keep, delimiter=delimiter)


@dataclass
class Table:
    """Named columns, each of numbers, of stripped text, or of objects where it has both."""

    names: list[str]
    columns: list[np.ndarray]
    rows: np.ndarray
    """The number of each row: its line in a text file or sheet, or else its index from 0."""
    notes: list[str] = field(default_factory=list)
    """What was detected, in sentences."""
    doubts: list[str] = field(default_factory=list)
    """Notes that could explain a later error, which therefore repeats them."""
    target: str | None = None
    """The column that the format itself marks as the target."""
    unused: list[str] = field(default_factory=list)
    """The file's other arrays, which `drop` may name although they are not columns."""
    point_is_usual: bool = True
    """Whether 1.234 can be read as a little over one with no further evidence."""
    has_nulls: bool = False
    """Whether the format marks missing cells itself, so that no text stands for one."""
    shape: tuple[int, ...] = ()
    """The shape of a row before it was flattened, where the file is an array."""

    def has(self, name: str | int) -> bool:
        """Say whether this is the name or position of a column, or the name of another array."""
        known = map(normalise_name, self.names + self.unused)
        return normalise_name(str(name)) in known or is_position(name, len(self.names))

    def find(self, name: str | int, role: str) -> int:
        """Return the position of the column with this name, or else at this position."""
        wanted = str(name)
        for same in (str, normalise_name):
            found = [i for i, known in enumerate(self.names) if same(known) == same(wanted)]
            if len(found) == 1 and isinstance(name, str):
                return found[0]
            if len(found) > 1:
                raise InputError(
                    f"{role}: {len(found)} columns are called {wanted!r}. "
                    f"Give the position of one instead: {' or '.join(map(str, found))}."
                )
        if is_position(name, len(self.names)):
            return int(name) % len(self.names)
        nearest = difflib.get_close_matches(wanted, self.names, n=1)
        advice = (
            f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {quote_list(self.names)}."
        )
        raise InputError(f"{role}: there is no column {wanted!r}. {advice}")

    def handle(self, column: int) -> str:
        """Return how a user can name this column: its name, or its position if that repeats."""
        name = self.names[column]
        return name if self.names.count(name) == 1 else str(column)

    def cell(self, column: int, row: int) -> str:
        """Say where a cell is."""
        return f"row {self.rows[row]}, column {quote(self.names[column])}"

    def refuse(self, column: int, faulty: np.ndarray, wanted: str = "a finite number") -> None:
        """Raise an error that names the first faulty cell of a column, if there is one."""
        if faulty.any():
            row = int(faulty.argmax())
            raise InputError(
                f"The cell in {self.cell(column, row)} holds {quote(self.columns[column][row])}, "
                f"which is not {wanted}. Correct such cells, or empty them if they are missing. "
                f"The column has {faulty.sum():,}."
            )


def is_position(name: str | int, columns: int) -> bool:
    """Say whether a name could be the position of one of so many columns."""
    return str(name).removeprefix("-").isdecimal() and -columns <= int(name) < columns


def option(name: str, *values: str) -> str:
    """Name an option of `read_dataset` for users of the commands and of Python alike."""
    flag = "--" + name.replace("_", "-")
    uses = [f"{flag} {_argument(value)}" for value in values]
    return f"{' '.join(uses) or flag} ({name}= in Python)"


def _argument(value: str) -> str:
    value = " ".join(value.split())
    return shlex.quote(value) if value.isprintable() else repr(value)
