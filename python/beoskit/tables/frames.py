"""Parquet files and xlsx workbooks, whose readers are optional."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote_list
from beoskit.tables.cells import to_cell, to_column
from beoskit.tables.files import FEWER_ROWS, open_archive
from beoskit.tables.layout import to_table
from beoskit.tables.raw_cells import RawCells
from beoskit.tables.table import ReadOptions, Table, option

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_COPIES = 4
_ROWS_AT_ONCE = 16_384


def read_parquet(path: Path, _: ReadOptions) -> Table:
    """Read every column but a stored pandas index."""
    arrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
    with (
        path.open("rb") as opened,
        parquet.ParquetFile(opened, page_checksum_verification=True) as file,
    ):
        stored = arrow.Table.from_batches(list(_read_batches(file)), file.schema_arrow)
    stored.validate(full=True)
    frame = stored.to_pandas()
    notes = [f"Left out the index {name!r}." for name in frame.index.names if name is not None]
    return replace(frame_to_table(frame), notes=notes, has_nulls=True)


def frame_to_table(frame: "DataFrame") -> Table:
    """Convert a DataFrame to a table."""
    columns = [to_column(_values(series)) for _, series in frame.items()]
    return Table([str(name).strip() for name in frame.columns], columns, np.arange(len(frame)))


def _read_batches(file: Any) -> Iterator[Any]:
    """Yield rows while there is memory, since lists and text show their size only when read."""
    cells = file.metadata.num_rows * file.metadata.num_columns
    require_memory(_COPIES * 8 * cells, "Reading it", FEWER_ROWS)
    size = 0
    for batch in file.iter_batches(_ROWS_AT_ONCE):
        size += batch.nbytes
        require_memory(_COPIES * size, "Reading it", FEWER_ROWS)
        yield batch


def _values(series: "Series[Any]") -> np.ndarray:
    values = series.to_numpy()
    return np.where(series.isna(), "", values) if values.dtype.kind == "O" else values


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    """Read the named sheet, or the only one that is not empty."""
    import pandas as pd  # noqa: PLC0415 - slow to import

    importlib.import_module("openpyxl")  # so that the error names it
    file = open_archive(path, _COPIES)
    book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = [str(name) for name, frame in book.items() if not frame.empty]
    sheet = options.sheet
    chosen = [
        name for name in filled if sheet is None or normalise_name(name) == normalise_name(sheet)
    ]
    if len(chosen) != 1:
        raise InputError(
            f"The sheets with data are: {quote_list(filled) or 'none'}. "
            f"Choose one with {option('sheet')}."
        )
    rows = (list(map(to_cell, row)) for row in book[chosen[0]].to_numpy())
    table = to_table(RawCells.of_sheet(enumerate(rows, start=1)), options)
    table.notes.insert(0, f"Read the sheet {chosen[0]!r}.")
    return table
