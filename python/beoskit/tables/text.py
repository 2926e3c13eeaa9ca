"""Delimited text: CSV, TSV and their kin."""

import contextlib
import csv
import io
import itertools
import math
import re
from collections.abc import Iterator

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.text import decode
from beoskit.tables.layout import to_table
from beoskit.tables.numbers import is_number
from beoskit.tables.raw_cells import RawCells, Row
from beoskit.tables.table import ReadOptions, Table, option

FORMATS = "Save it as CSV or other delimited text, idx, NPY, NPZ, PT, Parquet or xlsx."
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_OTHER_ENCODING = f"give its encoding, such as shift_jis or gbk, with {option('encoding')}."
_END = "\uffff"  # Unicode keeps it out of text
_NAME = re.compile(r"(?=.*[^\W\deE])[^,;|\t]*", re.DOTALL)
_SAMPLE_ROWS = 100
_SAMPLE_COLUMNS = 100


def read_text(content: bytes, options: ReadOptions) -> Table:
    """Read the content of a delimited text file."""
    text, doubts = _decode(content, options.encoding)
    try:
        table = _split(io.StringIO(text, newline=None), options)
    except InputError as error:
        raise InputError(" ".join([str(error), *doubts])) from None
    table.doubts += doubts
    return table


def _decode(content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """Return the text, and a sentence on its encoding if that was a guess."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), []
        except UnicodeError as error:
            raise InputError(
                f"It is not {encoding} ({error}). Correct {option('encoding')}."
            ) from None
    remedy = f". {FORMATS} If it is text, "
    text, guess = decode(content, remedy + _OTHER_ENCODING)
    doubt = f"Took the encoding for {guess}. If the text looks wrong, {_OTHER_ENCODING}"
    return text, [doubt] if guess else []


def _split(text: io.StringIO, options: ReadOptions) -> Table:
    delimiter = options.delimiter or max(_DELIMITERS, key=lambda each: -_misfit(text, each))
    aligned = delimiter == " " and not _has_single_spaces(text)
    table = to_table(RawCells.of_text(_rows(text, delimiter, aligned)), options)
    between = _DELIMITERS.get(delimiter, repr(delimiter))
    table.notes.insert(0, f"Read text with {between} between cells.")
    table.point_is_usual = delimiter != ";"
    if len(table.names) == 1:
        table.doubts.append(f"If it has several columns, give {option('delimiter')}.")
    if options.delimiter is None and delimiter == "," and _may_be_one_column(table):
        raise InputError(
            "It may be two columns of whole numbers, or one with decimal commas. "
            f"Say which with {option('delimiter', ',')}, or ';' for one column."
        )
    return table


def _rows(text: io.StringIO, delimiter: str, aligned: bool) -> Iterator[Row]:
    """Yield the rows. In `aligned` text, a run of spaces and tabs is one delimiter."""
    text.seek(0)
    start = text.readline().strip()
    quote = "'" if start.startswith("'") and start.endswith("'") else '"'
    text.seek(0)
    lines = (line.expandtabs().strip().removeprefix("# ") for line in text) if aligned else text
    # Unlike pandas' reader, this one tells a row's line, and a short row from empty cells.
    # A quote that is never closed swallows even this line after the last.
    reader = csv.reader(
        itertools.chain(lines, [_END]),
        delimiter=delimiter,
        quotechar=quote,
        skipinitialspace=aligned or delimiter != " ",
    )
    line = 1
    with contextlib.suppress(csv.Error):  # or it stops at the csv module's limit for a cell
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            yield line, cells
            line = reader.line_num + 1
    raise InputError(f"Row {line} has a cell that does not end. Is a quote left open?")


def _misfit(text: io.StringIO, delimiter: str) -> float:
    """Count the digits that a delimiter leaves in cells that are neither numbers nor names."""
    try:
        sample = itertools.islice(_rows(text, delimiter, delimiter == " "), _SAMPLE_ROWS)
        rows = [cells[:_SAMPLE_COLUMNS] for _, cells in sample if any(cells)]
    except InputError:
        return math.inf
    cells = [cell.strip() for cell in itertools.chain(*rows)]
    is_split = 2 * sum(len(row) > 1 for row in rows[len(rows) // 2 :]) > len(rows) / 2
    if not is_split or (delimiter == " " and not any(map(is_number, cells))):
        return math.inf  # or the spaces are between words
    odd = (cell for cell in cells if not (is_number(cell) or _NAME.fullmatch(cell)))
    return sum(map(str.isdecimal, itertools.chain(*odd)))


def _has_single_spaces(text: io.StringIO) -> bool:
    """Say whether one space parts all cells, so that two in a row have an empty cell between."""
    shapes = {(len(cells), all(cells)) for _, cells in _rows(text, " ", aligned=False) if cells}
    return len({length for length, _ in shapes}) == 1 and any(full for _, full in shapes)


def _may_be_one_column(table: Table) -> bool:
    titled = table.names == ["0", "1"] and table.rows[0] > 1
    return titled and bool(np.strings.isdecimal(table.columns[1]).all())
