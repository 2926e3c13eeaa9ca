"""The cells of a text file or a sheet, before anything is known of their meaning."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit.tables.cells import TEXT

Row = tuple[int, list[Any]]
"""A line number and that line's cells."""

_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class RawCells:
    """The rows that are not empty, padded with empty cells to one width."""

    lines: np.ndarray
    """The line number of each row."""
    lengths: np.ndarray
    """The number of cells that each row had before the padding."""
    text: np.ndarray
    """Every cell as stripped text, which shows where the header is."""
    cells: np.ndarray
    """The same, but with the numbers that a sheet has typed."""

    @classmethod
    def of_text(cls, rows: Iterable[Row]) -> Self:
        """Collect rows of strings."""
        filled = (row for row in rows if any(cell.replace("\0", "").strip() for cell in row[1]))
        lines, lengths, text = _stack(filled, TEXT)
        return cls(lines, lengths, text, text)

    @classmethod
    def of_sheet(cls, rows: Iterable[Row]) -> Self:
        """Collect rows of numbers and stripped strings. A sheet's rows all have its width."""
        filled = (row for row in rows if any(cell != "" for cell in row[1]))
        lines, lengths, cells = _stack(filled, np.dtype(object))
        return cls(lines, np.full_like(lengths, cells.shape[1]), cells.astype(TEXT), cells)


def _stack(rows: Iterable[Row], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return line numbers, lengths and cells. It goes by blocks, as Python's strings are large."""
    lines: list[int] = []
    lengths: list[int] = []
    blocks, width, rows = [], 0, iter(rows)
    while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        lines += [line for line, _ in batch]
        lengths += [len(cells) for _, cells in batch]
        width = max(width, *lengths[-len(batch) :])
        size = f"Reading {len(lines):,} rows of up to {width:,} cells"
        require_memory(2 * TEXT.itemsize * len(lines) * width, size, "Look for a stray long row.")
        block = np.array([cells + [""] * (width - len(cells)) for _, cells in batch], dtype)
        blocks.append(np.strings.strip(block) if dtype == TEXT else block)
    if not blocks:
        raise InputError("The file has no rows. Give at least one.")
    stacked = np.full((len(lines), width), "", dtype, order="F")
    for first, block in zip(itertools.count(0, _ROWS_AT_ONCE), blocks):
        stacked[first : first + len(block), : block.shape[1]] = block
    return np.array(lines), np.array(lengths), stacked
