"""Finds the header and the data in a grid of cells, as a text file or a sheet has them."""

import itertools
from collections.abc import Iterable

import numpy as np

from beoskit._base.errors import InputError
from beoskit.data.reading.numbers import is_missing, is_number
from beoskit.data.reading.table import TEXT, Table, normalise, option, shown

Row = tuple[int, list[str]]
"""A line number and that line's cells."""

_ROWS_AT_ONCE = 1000
_SAMPLE_ROWS = 200
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def to_table(rows: Iterable[Row], header_row: int | None, target: str | int | None) -> Table:
    """Return the data under its header. `header_row` is a line, 0 for none, or None to detect."""
    lines, cells = _filled_cells(rows)
    if header_row is None:
        header, first = _find_header(lines, cells, target)
    elif header_row == 0:
        header, first = None, 0
    elif header_row in lines:
        header = int(np.flatnonzero(lines == header_row)[0])
        first = header + 1
    else:
        raise InputError(f"Row {header_row} is empty. Correct {option('header_row')}.")
    if first == len(lines):
        raise InputError("There is a header but no rows of data. Give at least one.")

    skipped = first if header is None else header
    notes = [f"Skipped the text above row {lines[skipped]} as a title."] if skipped else []
    filled = np.flatnonzero((cells[skipped:] != "").any(axis=0))
    columns = [cells[first:, index] for index in filled]
    if header is None:
        notes.append("Found no header, so the columns are called 0, 1, 2 and so on.")
        return Table([str(i) for i in range(len(filled))], columns, lines[first:], notes)
    notes.append(f"Took row {lines[header]} as the header.")
    return _name_columns(Table(cells[header, filled].tolist(), columns, lines[first:], notes))


def _filled_cells(rows: Iterable[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Return the line numbers and stripped cells of the rows that are not empty."""
    lines: list[int] = []
    blocks = []
    filled = (row for row in rows if any(map(str.strip, row[1])))
    while batch := list(itertools.islice(filled, _ROWS_AT_ONCE)):
        width = max(len(cells) for _, cells in batch)
        padded = [cells + [""] * (width - len(cells)) for _, cells in batch]
        blocks.append(np.strings.strip(np.array(padded, TEXT)))
        lines += [line for line, _ in batch]
    if not blocks:
        raise InputError("The file has no rows. Give at least one.")
    grid = np.zeros((len(lines), max(block.shape[1] for block in blocks)), TEXT)
    for first, block in zip(itertools.count(0, _ROWS_AT_ONCE), blocks):
        grid[first : first + len(block), : block.shape[1]] = block
    return np.array(lines), grid


def _find_header(
    lines: np.ndarray, cells: np.ndarray, target: str | int | None
) -> tuple[int | None, int]:
    """Return the positions of the header, if there is one, and of the first row of data."""
    sample = cells[:_SAMPLE_ROWS]
    numbers = np.array([[is_number(cell) for cell in row] for row in sample.tolist()])
    missing = np.array([[is_missing(cell) for cell in row] for row in sample.tolist()])
    numeric = numbers[len(sample) // 2 :].mean(axis=0) >= 0.5
    widths = (sample != "").sum(axis=1)
    wide = 2 * widths > np.median(widths[len(sample) // 2 :])
    is_data = (numbers | missing)[:, numeric].all(axis=1) & numbers[:, numeric].any(axis=1)
    if not is_data.any():
        return 0, 1
    first = int(is_data.argmax())

    above = [row for row in range(first) if wide[row] or (row == first - 1 and not sample[row, 0])]
    named = [row for row in above if normalise(str(target)) in map(normalise, sample[row].tolist())]
    worded = [row for row in above if numbers[row, numeric].mean() < 0.5]
    if header := named[-1:] or worded[-1:]:
        return header[0], header[0] + 1

    # What is left is numbers: pandas' default names 0, 1, 2, ..., or a row of data with a slip.
    row = above[-1] if above else first
    names = sample[row, numbers[row]].tolist()
    counts_up = names == [str(i) for i in range(len(names))] and len(names) > 1
    whole_below = np.strings.isdecimal(sample[row + 1 :, numeric]).all()
    if counts_up and (above or not whole_below or not sample[row, 0]):
        return row, row + 1
    if above or (counts_up and len(names) > 2):
        raise InputError(
            f"Row {lines[row]} could be the header or data. Say which with "
            f"{option('header_row', str(lines[row]))}, or 0 for no header."
        )
    return None, first


def _name_columns(table: Table) -> Table:
    names, first = table.names, table.columns[0]
    for name, column in zip(names[1:], table.columns[1:], strict=True):
        if not name and 2 * np.count_nonzero(column != "") < len(column):
            row = int((column != "").argmax())
            raise InputError(
                f"Row {table.rows[row]} has {shown(column[row])} in a column with no header. "
                "Remove it, or quote any cell that holds the delimiter."
            )
    if normalise(first[-1]) in _TOTALS:
        raise InputError(f"Row {table.rows[-1]} begins {shown(first[-1])}. Delete such summaries.")

    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    if not names[-1] and first.tolist() == [str(i + 1) for i in range(len(first))]:
        names[:] = ["", *names[:-1]]  # R writes no header cell for its row names
    while len(names) > 1 and (not names[0] or names[0].startswith("Unnamed: 0")):
        del names[0], table.columns[0]
        table.notes.append("Left out the unnamed first column, as a row index.")
    table.names = [name or str(index) for index, name in enumerate(names)]
    return table
