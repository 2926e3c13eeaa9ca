"""Turns a file into features and a target."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import one_of, whole_number
from beoskit._base.errors import InputError
from beoskit.data.reading import binary
from beoskit.data.reading.columns import read_feature, read_target
from beoskit.data.reading.numbers import find_decimal_mark
from beoskit.data.reading.table import Table, option
from beoskit.data.reading.text import read_text

# What the libraries raise on a damaged file.
_DAMAGE = (ValueError, KeyError, EOFError, ParseError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Dataset:
    """The result of `read_dataset`: the numbers as in the file, in float64."""

    x: Tensor
    y: Tensor | None
    feature_names: list[str]
    target_name: str | None
    rows: Tensor
    """Where each row is in the file: its line in text or a sheet, or else its index from 0."""
    notes: list[str]
    """What was detected or left out, in sentences."""


def read_dataset(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    drop: Sequence[str | int] = (),
    drop_incomplete: bool = False,
    positive: str | float | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read a table from CSV or other delimited text, NPY, NPZ, Parquet or xlsx.

    `target` and the columns to `drop` are names, or positions from 0 (−1 is the last). Every other
    column is a feature. An NPZ file holds the arrays x and y.

    A target of two class labels becomes 0 and 1, in alphabetical order; `positive` makes one class
    1 and all others 0. A cell that is not a number is an error, unless `drop_incomplete` leaves
    its row out. The other options settle what cannot be detected; `header_row` is a line number,
    or 0 for no header.
    """
    path = Path(path).expanduser()
    if decimal is not None:
        one_of("decimal", decimal, [".", ","])
    if header_row is not None:
        whole_number("header_row", header_row, least=0)
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"delimiter must be one character, or 'tab', not {delimiter!r}.")
    try:
        table = _read_table(path, target, delimiter, header_row, sheet)
        dropped = [drop] if isinstance(drop, str | int) else drop
        return _select(table, target, dropped, drop_incomplete, positive, decimal)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_table(
    path: Path,
    target: str | int | None,
    delimiter: str | None,
    header_row: int | None,
    sheet: str | None,
) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return binary.read_npy(path)
        if suffix == ".npz":
            return binary.read_npz(path, target)
        if suffix in (".parquet", ".pq"):
            return binary.read_parquet(path)
        if suffix in (".xlsx", ".xlsm"):
            return binary.read_xlsx(path, sheet, header_row, target)
        return read_text(path, delimiter, header_row, target)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror or error}. Check the file and its path.") from None
    except _DAMAGE as error:
        raise InputError(f"It is not a {suffix} file of plain numbers ({error}).") from None


def _select(
    table: Table,
    target: str | int | None,
    drop: Sequence[str | int],
    drop_incomplete: bool,
    positive: str | float | None,
    decimal: str | None,
) -> Dataset:
    target = table.target if target is None else target
    targets = [] if target is None else [table.find(target, "target")]
    left_out = {table.find(name, "drop") for name in drop}.union(targets)
    features = [index for index in range(len(table.names)) if index not in left_out]
    if not features or len(table.rows) == 0:
        raise InputError(f"It has no {'rows' if features else 'features'}. Give at least one.")
    if positive is not None and not targets:
        raise InputError(f"A positive class needs {option('target')}.")
    mark = decimal or find_decimal_mark(table, features + targets)
    if mark == ",":
        table.notes.append("Read commas as decimal marks.")

    x = np.empty((len(table.rows), len(features)))
    for position, index in enumerate(features):
        x[:, position] = read_feature(table, index, mark, drop_incomplete)
    y = read_target(table, targets[0], mark, positive, drop_incomplete) if targets else None
    kept = np.isfinite(x).all(axis=1) & (True if y is None else np.isfinite(y))
    if not kept.any():
        raise InputError(f"Every row is incomplete. Leave out columns with {option('drop')}.")
    if not kept.all():
        x, lost = x[kept], table.rows[~kept]
        table.notes.append(f"Left out incomplete rows: {len(lost)}, the first row {lost[0]}.")
    return Dataset(
        x=torch.from_numpy(x),
        y=None if y is None else torch.from_numpy(y[kept].astype(np.float64)),
        feature_names=[table.names[index] for index in features],
        target_name=table.names[targets[0]] if targets else None,
        rows=torch.from_numpy(table.rows[kept]),
        notes=table.notes,
    )
