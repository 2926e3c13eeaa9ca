"""Reads the tables that a spec names."""

from pathlib import Path
from typing import NamedTuple

from beoskit._base.errors import InputError
from beoskit.experiments.sweeps.data import Rows
from beoskit.experiments.sweeps.grid import Grid, Reading
from beoskit.storage.tensor_files import digest
from beoskit.tables.dataset import Dataset, read_with_target
from beoskit.tables.table import Options
from beoskit.tables.transform import Standardizer


class Loaded(NamedTuple):
    """A file as a sweep uses it."""

    digest: str
    """Of its numbers."""
    rows: Rows
    paths: list[Path]
    """The table, and any file of labels."""
    notes: list[str]
    """What the reader says of it."""


def load_rows(folder: Path, grid: Grid, name: str, as_classes: bool) -> Loaded:
    """Read a file, and standardise its rows."""
    labels = grid.read.labels if grid.read else None
    paths = [folder / Path(each).expanduser() for each in [name, *filter(None, [labels])]]
    data = _read(paths, grid, as_classes)
    transform = Standardizer.fit(data.x, data.y)
    if data.y is None:
        target, y = {}, None
    elif as_classes:  # numbered anew, since a class may have lost all its rows as incomplete
        target, y = {"classes": data.y}, data.y.unique(return_inverse=True)[1].numpy()
    else:
        target, y = {"y": data.y}, transform.labels(data.y).numpy()
    rows, notes = Rows(transform.inputs(data.x).numpy(), y), [f"{name}: {n}" for n in data.notes]
    return Loaded(digest({"x": data.x} | target)[:20], rows, paths, notes)


def _read(paths: list[Path], grid: Grid, as_classes: bool) -> Dataset:
    read = grid.read or Reading()
    layout = read.model_dump(include={"delimiter", "header_row", "sheet", "encoding"})
    try:
        return read_with_target(
            paths[0],
            Options(grid.target, grid.drop, **layout),
            labels=paths[1] if read.labels else None,
            drop_incomplete=read.drop_incomplete,
            positive=read.positive,
            decimal=read.decimal,
            as_classes=as_classes,
        )
    except InputError as error:
        message = str(error)
        if "= in Python" in message:
            message += " In a spec, options other than target and drop go in the table [read]."
        if "positive=" in message and not as_classes:
            message += " To learn all the classes, give teacher = 'classes'."
        raise InputError(message) from None
