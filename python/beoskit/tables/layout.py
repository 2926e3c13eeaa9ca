"""Cuts a grid into names and columns, leaving out its title, units and row names."""

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote
from beoskit.tables.cells import to_column
from beoskit.tables.first_rows import FirstRows
from beoskit.tables.header import count_subheads, find_header
from beoskit.tables.numbers import is_number
from beoskit.tables.raw_cells import RawCells
from beoskit.tables.table import ReadOptions, Table, option

NO_HEADER = "Found no header, so the columns are called 0, 1, 2 and so on."
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def to_table(grid: RawCells, options: ReadOptions) -> Table:
    """Return the data under its header, which is found unless `header_row` gives it."""
    _refuse_wrapped(grid)
    header, start = _locate(grid, options)
    first = start
    if header is not None:
        first += 1 + count_subheads(FirstRows(grid, header), has_levels=header > 0)
    if first == len(grid.lines):
        raise InputError("There is a header but no rows of data. Give at least one.")

    filled = np.flatnonzero((grid.text[start:] != "").any(axis=0))
    names = [""] * len(filled) if header is None else grid.text[header, filled].tolist()
    columns = [grid.text[first:, index] for index in filled]
    table = Table(names, columns, grid.lines[first:], _describe(grid, header, start, first))
    if header is not None:
        is_short = grid.lengths[header] < np.median(grid.lengths[first:])
        _align_names(table, is_short)
        _refuse_summary(table, options.target)
        _drop_row_names(table)
    table.names = [name or str(index) for index, name in enumerate(table.names)]
    kept = filled[len(filled) - len(table.names) :]
    is_whole = grid.lengths[first:] > filled[-1]
    if not is_whole.all():
        row = first + int(is_whole.argmin())
        short = f"Row {grid.lines[row]} has {grid.lengths[row]} cells where others have more."
        if not options.drop_incomplete:
            raise InputError(f"{short} Complete such rows, or give {option('drop_incomplete')}.")
        table.notes.append(f"{short} Left out such rows: {np.count_nonzero(~is_whole):,}.")
    table.rows = table.rows[is_whole]
    table.columns = [to_column(grid.cells[first:, index][is_whole]) for index in kept]
    return table


def _refuse_wrapped(grid: RawCells) -> None:
    last = grid.lengths[-12:]
    if len(last) >= 6 and np.ptp(last) > 0 and any((last[k:] == last[:-k]).all() for k in (2, 3)):
        raise InputError(
            f"Its rows have {last.max()} and {last.min()} cells in turn, so each record seems to "
            "wrap over several lines. Save a copy with one record on each line."
        )


def _locate(grid: RawCells, options: ReadOptions) -> tuple[int | None, int]:
    if options.header_row is None:
        return find_header(FirstRows(grid), options.target)
    if options.header_row == 0:
        return None, 0
    if options.header_row not in grid.lines:
        raise InputError(f"Row {options.header_row} is empty. Correct {option('header_row')}.")
    header = int(np.searchsorted(grid.lines, options.header_row))
    return header, header


def _describe(grid: RawCells, header: int | None, start: int, first: int) -> list[str]:
    notes = [f"Skipped the text above row {grid.lines[start]} as a title."] if start else []
    if header is None:
        return [*notes, NO_HEADER]
    notes.append(f"Took row {grid.lines[header]} as the header.")
    if header and FirstRows(grid, header - 1).follows(0, 1):
        upper = str(grid.lines[header - 1])
        notes.append(f"If row {upper} has the names, give {option('header_row', upper)}.")
    for row in range(header + 1, first):
        example = next(cell for cell in grid.text[row].tolist() if cell)
        notes.append(
            f"Skipped row {grid.lines[row]} as units or remarks, such as {quote(example)}."
        )
    return notes


def _align_names(table: Table, header_is_short: bool) -> None:
    """Move the names to the right where the header has no cell for row names, as in R."""
    names = table.names
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    named = [index for index, name in enumerate(names) if name]
    _refuse_stray_cells(table, named[0] if named else 0)
    lacking = len(names) - 1 - named[-1] if named else 0
    if lacking == 0:
        return
    first = table.columns[0].tolist()
    counts = first == [str(i + 1) for i in range(len(first))]
    if (counts and lacking == 1) or (header_is_short and _are_row_names(table.columns[:lacking])):
        table.names = [""] * lacking + names[:-lacking]
    elif header_is_short or (names[0] and _rises(first)):
        raise InputError(
            f"The header names {len(names) - lacking} of {len(names)} columns, and it is not clear "
            "which. Give every column a name, or quote any cell that holds the delimiter."
        )
    else:
        table.notes.append("The last column has no name in the header.")


def _are_row_names(columns: list[np.ndarray]) -> bool:
    """Say whether columns tell all rows apart, the first of several being an outer level."""
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    outer = columns[0]
    groups = 1 + np.count_nonzero(outer[1:] != outer[:-1])
    is_level = not is_number(outer[0]) or groups == len(set(outer.tolist())) < len(outer)
    return len(set(rows)) == len(rows) and (len(columns) == 1 or is_level)


def _rises(cells: list[str]) -> bool:
    """Say whether cells are rising whole numbers, as the row names of a subset are."""
    whole = len(cells) > 2 and all(map(str.isdecimal, cells))
    return whole and bool((np.diff([float(cell) for cell in cells]) > 0).all())


def _refuse_stray_cells(table: Table, start: int) -> None:
    for name, column in zip(table.names[start:], table.columns[start:], strict=True):
        if not name and 2 * np.count_nonzero(column != "") < len(column):
            row = int((column != "").argmax())
            raise InputError(
                f"Row {table.rows[row]} has {quote(column[row])} in a column with no header. "
                "Give that column a name, or quote any cell that holds the delimiter."
            )


def _refuse_summary(table: Table, target: str | int | None) -> None:
    """Raise if the last row is a total. 'Average' may also be a class, which is no summary."""
    first = table.columns[0]
    last = normalise_name(first[-1])
    is_target = normalise_name(str(target)) in (normalise_name(table.names[0]), "0")
    if last in _TOTALS and last not in map(normalise_name, first[:-1].tolist()):
        if is_target and not is_number(first[0]):
            return
        raise InputError(
            f"Row {table.rows[-1]} begins {quote(first[-1])}. If it sums up the others, save a "
            "copy without it. If it is data, call it something else."
        )


def _drop_row_names(table: Table) -> None:
    names = table.names
    while len(names) > 1 and (not names[0] or names[0].startswith("Unnamed: 0")):
        del names[0], table.columns[0]
        table.notes.append("Left out the unnamed first column, as a row index.")
