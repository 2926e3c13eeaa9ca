"""Reads the tables that a spec names."""

import warnings
from pathlib import Path
from typing import NamedTuple

from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.names import quote_list
from beoskit.experiments.classes import numbered_classes
from beoskit.experiments.sweeps.data import FileRows
from beoskit.experiments.sweeps.grid import ReadSection, SweepGrid
from beoskit.storage.tensor_files import digest
from beoskit.tables.dataset import Dataset, read_file
from beoskit.tables.table import ReadOptions
from beoskit.tables.transform import Standardizer


class LoadedFile(NamedTuple):
    """A file as a sweep uses it."""

    digest: str
    """A hash of the file's numbers."""
    rows: FileRows
    paths: list[Path]
    """The table, and any file of labels."""
    notes: list[str]
    """The notes from reading the file."""


def load_rows(folder: Path, grid: SweepGrid, name: str, as_classes: bool) -> LoadedFile:
    """Read a file, and standardise its rows."""
    labels = grid.read.labels if grid.read else None
    paths = [folder / Path(each).expanduser() for each in [name, *filter(None, [labels])]]
    data = _read(paths, grid)
    transform = Standardizer.fit(data.x, data.y)
    if data.y is None:
        target, y = {}, None
    elif as_classes:
        numbers, classes = numbered_classes(data)
        target, y = {"classes": numbers.double()}, numbers.numpy()
        if alone := [classes[i] for i in (numbers.bincount() == 1).nonzero()[:, 0].tolist()]:
            message = f"In {name}, each of these classes has only one row: {quote_list(alone)}."
            warnings.warn(message, BeoskitWarning, stacklevel=2)
    elif "target" in grid.teacher and len(data.classes or ()) > 2:
        raise InputError(f"The target of {name} is classes. Give teacher = 'classes'.")
    else:
        target, y = {"y": data.y}, transform.labels(data.y).numpy()
    rows = FileRows(transform.inputs(data.x).numpy(), y)
    notes = [f"{name}: {note}" for note in data.notes]
    return LoadedFile(digest({"x": data.x} | target)[:20], rows, paths, notes)


def _read(paths: list[Path], grid: SweepGrid) -> Dataset:
    read = (grid.read or ReadSection()).model_dump()
    read["labels"] = paths[1] if paths[1:] else None
    try:
        return read_file(paths[0], ReadOptions(target=grid.target, drop=grid.drop, **read))
    except InputError as error:
        advice = " In a spec, options other than target and drop go in the table [read]."
        raise InputError(str(error) + advice * ("= in Python" in str(error))) from None
