"""Delimited text: CSV, TSV and their kin."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit.data.reading.grid import Row, to_table
from beoskit.data.reading.numbers import is_number
from beoskit.data.reading.table import Table, option

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SAMPLE_ROWS = 100
_SAMPLE_COLUMNS = 100
# Two copies of a 16-byte cell and one of its number, for a cell as short as "0,".
_MEMORY_FOR_FILE_BYTE = 20


def read_text(
    path: Path, delimiter: str | None, header_row: int | None, target: str | int | None
) -> Table:
    """Read a delimited text file."""
    needed = _MEMORY_FOR_FILE_BYTE * path.stat().st_size
    require_memory(needed, "Reading it as text", "Save it as NPZ or Parquet, or use fewer rows.")
    decoded = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best()
    if decoded is None:
        raise InputError("It is not text. Give CSV, TSV, NPY, NPZ, Parquet or xlsx, named as such.")
    text = io.StringIO(str(decoded), newline=None)
    chosen = delimiter or max(_DELIMITERS, key=lambda candidate: _fit(text, candidate))

    table = to_table(_rows(text, chosen), header_row, target)
    table.notes.insert(0, f"Read text with {_DELIMITERS.get(chosen, repr(chosen))} between cells.")
    table.point_is_usual = chosen != ";"
    if delimiter is None and chosen == "," and _may_be_one_column(table):
        raise InputError(
            "It may be two columns of whole numbers, or one with decimal commas. "
            f"Say which with {option('delimiter', ',')}, or ';' for one column."
        )
    return table


def _rows(text: io.StringIO, delimiter: str) -> Iterator[Row]:
    text.seek(0)
    lines = (line.strip().removeprefix("# ") for line in text) if delimiter == " " else text
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {line} cannot be read ({error}). Is a quote left open?") from None


def _fit(text: io.StringIO, delimiter: str) -> float:
    """Rate a delimiter by the share of the digits that it leaves inside numbers."""
    try:
        rows = [cells for _, cells in itertools.islice(_rows(text, delimiter), _SAMPLE_ROWS)]
    except InputError:
        return 0
    rows = [cells[:_SAMPLE_COLUMNS] for cells in rows if any(cells)]
    if 2 * sum(len(cells) > 1 for cells in rows[len(rows) // 2 :]) <= len(rows) / 2:
        return 0
    cells = [cell.strip() for cell in itertools.chain(*rows)]
    digits = [sum(map(str.isdecimal, cell)) for cell in cells]
    return (1 + sum(itertools.compress(digits, map(is_number, cells)))) / (1 + sum(digits))


def _may_be_one_column(table: Table) -> bool:
    titled = table.names == ["0", "1"] and table.rows[0] > 1
    return titled and bool(np.strings.isdecimal(table.columns[1]).all())
