"""NPY, NPZ, Parquet and xlsx files. Nothing is unpickled."""

import importlib
import zipfile
from pathlib import Path
from types import ModuleType

import numpy as np

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit.data.reading.grid import to_table
from beoskit.data.reading.table import TEXT, Table, listed, normalise, option

_FEWER_ROWS = "Use fewer rows."


def read_npy(path: Path) -> Table:
    """Read a matrix, whose columns are called 0, 1, ..., or an array with named fields."""
    array = np.lib.format.open_memmap(path, mode="r")
    require_memory(3 * 8 * array.size, "Reading it", _FEWER_ROWS)
    if array.dtype.names and array.ndim == 1:
        columns = [_column(name, array[name]) for name in array.dtype.names]
        return Table(list(array.dtype.names), columns, np.arange(len(array)))
    return _matrix("The array", array, prefix="")


def read_npz(path: Path, target: str | int | None) -> Table:
    """Read the array x, and the target: the array y, unless another is named."""
    require_memory(8 * _unzipped_size(path), "Reading it", _FEWER_ROWS)
    with np.load(path, allow_pickle=False) as arrays:
        keys = {normalise(key): key for key in arrays.files}
        if "x" not in keys:
            raise InputError(
                f"It has no array x, only {listed(arrays.files)}. Use numpy.savez(file, x=…, y=…)."
            )
        table = _matrix("x", arrays[keys["x"]], prefix="x")
        if name := keys.get(normalise(str(target or "y"))):
            labels = np.atleast_1d(arrays[name].squeeze())
            if labels.shape != table.rows.shape:
                raise InputError(
                    f"{name} has shape {labels.shape} and x has {len(table.rows)} rows. "
                    "Give one label for each row."
                )
            table.names.append(name)
            table.columns.append(_column(name, labels))
            table.target = name
    return table


def read_parquet(path: Path) -> Table:
    """Read every column but a stored pandas index."""
    with _reader("pyarrow.parquet", "parquet").ParquetFile(path) as file:
        cells = file.metadata.num_rows * file.metadata.num_columns
        require_memory(4 * 8 * cells, "Reading it", _FEWER_ROWS)
        frame = file.read().to_pandas()
    names = [str(name).strip() for name in frame.columns]
    columns = [_column(name, frame.iloc[:, i].to_numpy()) for i, name in enumerate(names)]
    notes = [f"Left out the index {name!r}." for name in frame.index.names if name is not None]
    return Table(names, columns, np.arange(len(frame)), notes)


def read_xlsx(
    path: Path, sheet: str | None, header_row: int | None, target: str | int | None
) -> Table:
    """Read the named sheet, or the only one that is not empty."""
    require_memory(4 * _unzipped_size(path), "Reading it", _FEWER_ROWS)
    with path.open("rb") as file:
        book = _reader("openpyxl", "xlsx").load_workbook(file, read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # some programs store wrong ones
        filled = [page.title for page in book.worksheets if any(map(any, page.values))]
        chosen = [name for name in filled if sheet is None or normalise(name) == normalise(sheet)]
        if len(chosen) != 1:
            raise InputError(
                f"The sheets with data are: {listed(filled) or 'none'}. "
                f"Choose one with {option('sheet')}."
            )
        cells = ([_text(value) for value in row] for row in book[chosen[0]].values)
        table = to_table(enumerate(cells, start=1), header_row, target)
    table.notes.insert(0, f"Read the sheet {chosen[0]!r}.")
    return table


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _column(name: str, values: np.ndarray) -> np.ndarray:
    if values.ndim != 1:
        raise InputError(f"{name} has more than one number in each row. Split it into columns.")
    if values.dtype.kind in "biuf":
        return values
    return np.strings.strip(
        (values.astype(str) if values.dtype.kind != "T" else values).astype(TEXT)
    )


def _matrix(name: str, array: np.ndarray, prefix: str) -> Table:
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} has shape {array.shape}. Give at least one row and one column.")
    matrix = np.array(array.reshape(len(array), -1), order="F")
    notes = [f"Flattened each row's {array.shape[1:]} numbers."] if array.ndim > 2 else []
    names = [f"{prefix}{index}" for index in range(matrix.shape[1])]
    return Table(names, [_column(name, c) for c in matrix.T], np.arange(len(matrix)), notes)


def _unzipped_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _reader(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"Reading {extra} needs {package}. Run: pip install {package}") from None
