"""Turns a file into features and a target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote
from beoskit.tables.encoding import Column, encode
from beoskit.tables.features import plan_features
from beoskit.tables.formats import read_table
from beoskit.tables.labels import read_labels
from beoskit.tables.numbers import find_decimal_mark, is_missing
from beoskit.tables.table import ReadOptions, Table, option
from beoskit.tables.target import Target, read_target


@dataclass(frozen=True)
class Dataset:
    """The result of `read_dataset`, in float64 and in the file's own units."""

    x: Tensor
    y: Tensor | None
    feature_names: list[str]
    target_name: str | None
    rows: Tensor
    """Where each row is in the file: its line in text or a sheet, or else its index from 0."""
    notes: list[str]
    """What was detected or left out, in sentences."""
    classes: list[str] | None = None
    """What the values 0, 1, 2 and so on of `y` stand for, unless they are the file's numbers."""
    columns: list[Column] | None = field(default=None, repr=False)
    """How the file's columns became `x`. Give it to `SavedNetwork`, to predict from raw tables."""
    _shape: tuple[int, ...] = field(default=(), repr=False)
    """The shape of a row before it was flattened, where the file is an array."""


def read_dataset(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    labels: str | PathLike[str] | None = None,
    drop: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    drop_incomplete: bool = False,
    positive: str | float | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a table from delimited text, idx, NPY, NPZ, PT, Parquet or xlsx, compressed or not.

    Categories become columns of 0 and 1, dates become days, and a missing feature is filled in.
    Rows with no target are left out, and so are columns that only name or number the rows. A bad
    cell among numbers is an error. The result's `notes` say what was done.

    Parameters:
        path: The file.
        target: The column or array to predict: a name, or a position from 0 (−1 is the last).
            Classes of text are numbered from 0, in alphabetical order.
        labels: A second file that has the target, with the same rows in the same order.
        drop: Columns or arrays to leave out.
        keep: Columns to use although they seem only to name or number the rows.
        drop_incomplete: Whether to leave out the rows that have a missing or bad cell.
        positive: A class of the target, which becomes 1 while all others become 0.
        delimiter: The character between cells, or "tab".
        decimal: The decimal mark, "." or ",".
        header_row: The line of the header, or 0 for none.
        sheet: The sheet of an xlsx file.
        encoding: The encoding of text, such as "shift_jis".
    """
    options = ReadOptions(
        target, labels, drop, keep, drop_incomplete, positive,
        delimiter, decimal, header_row, sheet, encoding,
    )  # fmt: skip
    return read_file(Path(path), options)


def read_file(path: Path, options: ReadOptions) -> Dataset:
    """Read a dataset, given the arguments of `read_dataset` as one object."""
    path, options, labels = path.expanduser(), options.checked(), options.labels
    with errors_naming_file(path):
        table = read_table(path, options if labels is None else replace(options, target=None))
    with errors_naming_file(path, table):
        own = _find_target(table, options.target if labels is None else None)
        features = _find_features(table, own, options.drop)
        if options.positive is not None and not own and labels is None:
            raise InputError(f"A positive class needs {option('target')} or {option('labels')}.")
        mark = _decimal_mark(table, features + own, options)
        target = read_target(table, own[0], mark, options) if own else None
    if labels is not None:
        second = Path(labels).expanduser()
        with errors_naming_file(second):
            source = read_labels(second, options, table)
        with errors_naming_file(second, source):
            target = read_target(source, 0, _decimal_mark(source, [0], options), options)
        table.notes += [f"{second.name}: {note}" for note in source.notes]
        features = _without_target(table, features, target.name)
    with errors_naming_file(path, table):
        return _to_dataset(table, features, mark, target, options)


def read_inputs(paths: Sequence[Path], options: ReadOptions) -> list[Dataset]:
    """Read only the features of each file. The target is left out unread, so it may hold anything.

    A column to leave out need not be in every file, but must be in one.
    """
    paths, options, tables = [path.expanduser() for path in paths], options.checked(), []
    for path in paths:
        with errors_naming_file(path):
            tables.append(read_table(path, options))
    given = [name for name in (options.target, *options.drop) if name is not None]
    known = [name for name in given if any(table.has(name) for table in tables)]
    found = []
    for path, table in zip(paths, tables, strict=True):
        absent = [name for name in known if not table.has(name)]
        table.notes += [f"It has no column {quote(name)} to leave out." for name in absent]
        with errors_naming_file(path, table):
            target = _find_target(table, None if options.target in absent else options.target)
            features = _find_features(table, target, [n for n in options.drop if n not in absent])
            own = replace(options, keep=list(filter(table.has, options.keep)))
            found.append(
                _to_dataset(table, features, _decimal_mark(table, features, own), None, own)
            )
    return found


@contextmanager
def errors_naming_file(path: Path, table: Table | None = None) -> Iterator[None]:
    """Add the file's name to an InputError, and any guess about the file that may explain it."""
    try:
        with np.errstate(all="ignore"):  # what is not finite gets a message of its own
            yield
    except InputError as error:
        message = " ".join([f"{path}: {error}", *(table.doubts if table else [])])
        raise InputError(message) from error.__cause__


def _find_target(table: Table, target: str | int | None) -> list[int]:
    """Return the position of the target, in a list that is empty if there is none."""
    target = table.target if target is None else target
    return [] if target is None else [table.find(target, "target")]


def _find_features(table: Table, targets: list[int], drop: Sequence[str | int]) -> list[int]:
    unused = set(map(normalise_name, table.unused))
    dropped = {table.find(name, "drop") for name in drop if normalise_name(str(name)) not in unused}
    features = [i for i in range(len(table.names)) if i not in dropped and i not in targets]
    if not features or len(table.rows) == 0:
        raise InputError(f"It has no {'rows' if features else 'features'}. Give at least one.")
    return features


def _without_target(table: Table, features: list[int], name: str) -> list[int]:
    """Keep the target out of the features, where their file has it too."""
    others = [index for index in features if table.names[index] != name] or features
    if others != features:
        table.notes.append(f"Left out the column {name!r}, which has the name of the labels.")
    return others


def _decimal_mark(table: Table, used: list[int], options: ReadOptions) -> str:
    mark = options.decimal or find_decimal_mark(table, used)
    if mark == ",":
        table.notes.append("Read commas as decimal marks.")
    return mark


def _to_dataset(
    table: Table, features: list[int], mark: str, target: Target | None, options: ReadOptions
) -> Dataset:
    kept, fills = {table.find(name, "keep") for name in options.keep}, not options.drop_incomplete
    used = np.isfinite(table.rows if target is None else target.values)
    columns = plan_features(table, features, kept, mark, used, fills=fills)
    if not columns:
        raise InputError(f"No feature is left. {table.notes[-1]}")
    x = encode(table, columns, strict=fills)
    used &= np.isfinite(x).all(axis=1)
    for index in (index for index, column in columns.items() if column.categories and not fills):
        used &= [not is_missing(cell) or cell == "None" for cell in table.columns[index].tolist()]
    if not used.any():
        raise InputError(f"Every row is incomplete. Leave out columns with {option('drop')}.")
    if not used.all():
        x, lost = x[used], table.rows[~used]
        why = "with no target" if fills else "that are incomplete"
        table.notes.append(f"Left out the rows {why}: {len(lost):,}, the first row {lost[0]}.")
    return Dataset(
        x=torch.from_numpy(x).contiguous(),
        y=None if target is None else torch.from_numpy(target.values[used]),
        feature_names=[name for column in columns.values() for name in column.feature_names],
        target_name=None if target is None else target.name,
        rows=torch.from_numpy(table.rows[used]),
        notes=table.notes + table.doubts,
        classes=None if target is None else target.classes,
        columns=list(columns.values()),
        _shape=table.shape,
    )
