"""A second file that holds the target."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import quote, quote_list
from beoskit.tables.bundles import one_hot_classes
from beoskit.tables.formats import read_table
from beoskit.tables.layout import NO_HEADER
from beoskit.tables.numbers import to_numbers
from beoskit.tables.table import ReadOptions, Table, option

_SAME_ROWS = "Give one label for each row, in the same order, and a name above them if in text."


def read_labels(path: Path, options: ReadOptions, features: Table) -> Table:
    """Return a table of one column, with a row for each row of the features."""
    rows = len(features.rows)
    if _has_lines(features):  # then `header_row` was meant for them
        options = replace(options, header_row=None)
    table = _read_with_rows(path, replace(options, drop=()), features)
    if len(table.rows) != rows:
        raise InputError(
            f"It has {len(table.rows):,} labels for {rows:,} rows of features. "
            + " ".join([*table.notes, _SAME_ROWS])
        )
    index = _find_column(table, options.target, features)
    name = table.names[index]
    name = "label" if name.isdecimal() else name
    return replace(table, names=[name], columns=[table.columns[index]])


def _read_with_rows(path: Path, options: ReadOptions, features: Table) -> Table:
    """Read the file. One column cannot show whether it has a header, but its length can."""
    table = read_table(path, options)
    if options.header_row is not None or len(table.names) != 1 or not _has_lines(table):
        return table
    name, cells = table.names[0], [str(cell) for cell in table.columns[0].tolist()]
    rows, has_header = len(features.rows), NO_HEADER not in table.notes
    if len(cells) == rows - 1 and has_header and name in cells:
        return read_table(path, replace(options, header_row=0))
    # Pandas calls an unnamed column 0, which could also be one label too many.
    if len(cells) == rows + 1 and not has_header and cells[0] == "0":
        by_pandas = (
            _has_lines(features) and features.names[0] == "0" and NO_HEADER not in features.notes
        )
        if by_pandas or "0" not in cells[1:]:
            return read_table(path, replace(options, header_row=int(table.rows[0])))
    return table


def _has_lines(table: Table) -> bool:
    """Say whether a table is from text or a sheet, whose rows count from 1."""
    return len(table.rows) > 0 and bool(table.rows[0] > 0)


def _find_column(table: Table, target: str | int | None, features: Table) -> int:
    """Return the target's position. Other columns that both files have must agree."""
    target = table.target if target is None else target
    chosen = None if target is None else table.find(target, "target")
    if len(table.names) == 1 or table.target is not None:
        return chosen or 0
    shared = [
        i for i, name in enumerate(table.names) if name in features.names and not name.isdecimal()
    ]
    for index in set(shared) - {chosen}:
        _require_same_order(table, index, features)
    others = [index for index in range(len(table.names)) if index not in shared]
    if chosen is not None or len(others) == 1:
        return others[0] if chosen is None else chosen
    classes = one_hot_classes(np.column_stack([to_numbers(c, ".") for c in table.columns]))
    if classes is None:
        raise InputError(
            f"It has the columns {quote_list(table.names)}. Choose one with {option('target')}. "
            f"If each line is one label with spaces in it, give {option('delimiter', ',')}."
        )
    table.names[0], table.columns[0] = "label", classes
    table.notes.append("Took the one-hot rows as classes from 0.")
    return 0


def _require_same_order(table: Table, index: int, features: Table) -> None:
    ours, theirs = table.columns[index], features.columns[features.names.index(table.names[index])]
    differs = to_numbers(ours, ".") != to_numbers(theirs, ".")
    differs &= ours.astype(object) != theirs.astype(object)
    if differs.any():
        row = int(differs.argmax())
        raise InputError(
            f"The cell in {table.cell(index, row)} holds {quote(ours[row])}, and the features have "
            f"{quote(theirs[row])} there. Put the rows of both files in the same order."
        )
