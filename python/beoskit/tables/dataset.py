"""Turns a file into features and a target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import one_of, whole_number
from beoskit._base.errors import InputError
from beoskit._base.names import normalise, shown
from beoskit.tables.features import read_features
from beoskit.tables.formats import read_table
from beoskit.tables.labels import read_labels
from beoskit.tables.numbers import find_decimal_mark
from beoskit.tables.table import Options, Table, option
from beoskit.tables.target import read_classes, read_target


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
    _shape: tuple[int, ...] = field(default=(), repr=False)
    """Of a row's numbers before they were flattened, where the file is an array."""


def read_dataset(
    path: str | PathLike[str],
    target: str | int | None = None,
    *,
    labels: str | PathLike[str] | None = None,
    drop: Sequence[str | int] = (),
    drop_incomplete: bool = False,
    positive: str | float | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a table from delimited text, idx, NPY, NPZ, PT, Parquet or xlsx, compressed or not.

    `target` and the columns to `drop` are names, or positions from 0 (−1 is the last). Every other
    column is a feature. In a file of several arrays, they may also be the names of arrays. With
    `labels`, the target comes from that second file, which has the same rows in the same order.

    A target of two class labels becomes 0 and 1, in alphabetical order; `positive` makes one class
    1 and all others 0. A cell that is not a number is an error, unless `drop_incomplete` leaves
    its row out. The other options settle what cannot be detected; `header_row` is a line number,
    or 0 for no header.
    """
    return read_with_target(
        Path(path),
        Options(target, drop, delimiter, header_row, sheet, encoding),
        labels=labels,
        drop_incomplete=drop_incomplete,
        positive=positive,
        decimal=decimal,
    )


def read_with_target(
    path: Path,
    options: Options,
    *,
    labels: str | PathLike[str] | None,
    drop_incomplete: bool,
    positive: str | float | None,
    decimal: str | None,
    as_classes: bool = False,
) -> Dataset:
    """Do `read_dataset`'s work. With `as_classes`, any number of classes are numbered from 0."""
    path, options = path.expanduser(), _checked(options, decimal)
    with _naming(path):
        table = read_table(path, options if labels is None else replace(options, target=None))
    with _naming(path, table):
        own = _find_target(table, options.target if labels is None else None)
        features = _find_features(table, own, options.drop)
        if positive is not None and not own and labels is None:
            raise InputError(f"A positive class needs {option('target')} or {option('labels')}.")

    source, source_path, targets = table, path, own
    if labels is not None:
        source_path, targets = Path(labels).expanduser(), [0]
        with _naming(source_path):
            source = read_labels(source_path, options, table)
        features = _without_target(table, features, source.names[0])

    with _naming(path, table):
        mark = _decimal_mark(table, features + own, decimal)
        x = read_features(table, features, mark, drop_incomplete)
    with _naming(source_path, source):
        mark = mark if source is table else _decimal_mark(source, targets, decimal)
        read = read_classes if as_classes else read_target
        y = read(source, targets[0], mark, positive, drop_incomplete) if targets else None
    if source is not table:
        table.notes += [f"{source_path.name}: {note}" for note in source.notes + source.doubts]
    with _naming(path, table):
        return _complete_rows(table, features, x, y, source.names[targets[0]] if targets else None)


def read_inputs(
    paths: Sequence[Path], options: Options, *, drop_incomplete: bool, decimal: str | None
) -> list[Dataset]:
    """Read only the features of each file. The target is left out unread, so it may hold anything.

    A column to leave out need not be in every file, but must be in one.
    """
    paths, options, tables = [path.expanduser() for path in paths], _checked(options, decimal), []
    for path in paths:
        with _naming(path):
            tables.append(read_table(path, options))
    given = [name for name in (options.target, *options.drop) if name is not None]
    known = [name for name in given if any(table.has(name) for table in tables)]
    found = []
    for path, table in zip(paths, tables, strict=True):
        absent = [name for name in known if not table.has(name)]
        table.notes += [f"It has no column {shown(name)} to leave out." for name in absent]
        with _naming(path, table):
            target = _find_target(table, None if options.target in absent else options.target)
            features = _find_features(table, target, [n for n in options.drop if n not in absent])
            mark = _decimal_mark(table, features, decimal)
            x = read_features(table, features, mark, drop_incomplete)
            found.append(_complete_rows(table, features, x, None, None))
    return found


def _checked(options: Options, decimal: str | None) -> Options:
    if decimal is not None:
        one_of("decimal", decimal, [".", ","])
    if options.header_row is not None:
        whole_number("header_row", options.header_row, least=0)
    delimiter = "\t" if options.delimiter in ("\\t", "tab") else options.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"delimiter must be one character, or 'tab', not {delimiter!r}.")
    try:
        "a".encode("utf-8" if options.encoding is None else options.encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"encoding must be one such as 'utf-8', 'shift_jis' or 'gbk', not {options.encoding!r}."
        ) from None
    drop = [options.drop] if isinstance(options.drop, str | int) else list(options.drop)
    return replace(options, drop=drop, delimiter=delimiter)


@contextmanager
def _naming(path: Path, table: Table | None = None) -> Iterator[None]:
    """Put the file's name before an error, and after it any guess that may have led to it."""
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
    unused = set(map(normalise, table.unused))
    dropped = {table.find(name, "drop") for name in drop if normalise(str(name)) not in unused}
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


def _decimal_mark(table: Table, used: list[int], decimal: str | None) -> str:
    mark = decimal or find_decimal_mark(table, used)
    if mark == ",":
        table.notes.append("Read commas as decimal marks.")
    return mark


def _complete_rows(
    table: Table, features: list[int], x: np.ndarray, y: np.ndarray | None, target_name: str | None
) -> Dataset:
    kept = np.isfinite(x).all(axis=1) & (True if y is None else np.isfinite(y))
    if not kept.any():
        raise InputError(f"Every row is incomplete. Leave out columns with {option('drop')}.")
    if not kept.all():
        x, lost = x[kept], table.rows[~kept]
        table.notes.append(f"Left out incomplete rows: {len(lost)}, the first row {lost[0]}.")
    return Dataset(
        x=torch.from_numpy(x).contiguous(),
        y=None if y is None else torch.from_numpy(y[kept]),
        feature_names=[table.names[index] for index in features],
        target_name=target_name,
        rows=torch.from_numpy(table.rows[kept]),
        notes=table.notes + table.doubts,
        _shape=table.shape,
    )
