"""Turns a sweep's spec into its cells, checking everything before any of them runs."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import charset_normalizer

from beoskit._base.checks import MOST_REPEATS, repeat_count
from beoskit._base.errors import InputError
from beoskit.experiments.sweeps.cell import Cell, Rows
from beoskit.experiments.sweeps.grid import Grid, Reading, checked_grid
from beoskit.storage.tensor_files import digest
from beoskit.tables.dataset import read_dataset
from beoskit.tables.transform import Standardizer

_MOST_CELLS = 100_000
_SHARED_AXES = (
    "n",
    "teacher",
    "signal",
    "noise",
    "width",
    "lr",
    "steps",
    "time",
    "warmup",
    "weight_decay",
    "loss",
    "clip",
    "seeds",
)
_OWN_AXES = {
    "mixture": ("d", "m", "components"),
    "beta": ("d", "alpha"),
    "file": ("file",),
    "file_gaussian": ("file",),
}


@dataclass
class Spec:
    """A checked sweep."""

    title: str
    folder: Path
    """What the paths of files are relative to."""
    cells: list[Cell] = field(default_factory=list)
    files: dict[str | None, Rows] = field(default_factory=dict)
    """By `Cell.file_digest`."""


def read_spec(source: str | PathLike[str] | Mapping[str, Any]) -> Spec:
    """Read a TOML file, or a mapping with the same keys."""
    if isinstance(source, Mapping):
        return _expand(dict(source), "sweep", Path())
    path = Path(source).expanduser()
    try:
        text = str(
            charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        )
        return _expand(tomllib.loads(text), path.stem, path.parent)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def _expand(table: dict[str, Any], name: str, folder: Path) -> Spec:
    spec, cases = Spec(str(table.pop("title", name)), folder), table.pop("case", [{}])
    if (
        not isinstance(cases, list)
        or not cases
        or not all(isinstance(case, Mapping) for case in cases)
    ):
        raise InputError("case must be a list of tables. Write each under its own [[case]].")
    cells: dict[str, Cell] = {}
    for case in cases:
        # A case that gives the length of a run in either way replaces both.
        replaced = {"steps", "time"} if {"steps", "time"} & set(case) else set()
        shared = {key: value for key, value in table.items() if key not in replaced}
        for cell in _cells(checked_grid(shared | dict(case)), spec, _MOST_CELLS - len(cells)):
            cells.setdefault(cell.key, cell)
    spec.cells = list(cells.values())
    return spec


def _cells(grid: Grid, spec: Spec, room: int) -> Iterator[Cell]:
    if (grid.steps is None) == (grid.time is None):
        raise InputError("Give either steps, or time, which is lr × steps.")
    if grid.distribution is None and grid.file is None:
        raise InputError("The key 'distribution' is missing. Give it, or a file.")
    files = {name: _load(name, grid, spec) for name in grid.file or ()}
    for kind in grid.distribution or ["file"]:
        own = _OWN_AXES.get(kind, ("d",))
        for key in (key for key in own if getattr(grid, key) is None):
            raise InputError(f"The distribution {kind!r} needs the key {key!r}.")
        axes = {key: getattr(grid, key) or [None] for key in (*own, *_SHARED_AXES)}
        room -= math.prod(map(len, axes.values()))
        if room < 0:
            raise InputError(f"The grid has more than {_MOST_CELLS:,} cells. Split it.")
        for values in itertools.product(*axes.values()):
            chosen: dict[str, Any] = dict.fromkeys(["file", "m", "components", "alpha"]) | dict(
                zip(axes, values, strict=True)
            )
            yield _cell(kind, chosen, grid, files.get(chosen["file"]), spec)


def _cell(kind: str, chosen: dict[str, Any], grid: Grid, file: str | None, spec: Spec) -> Cell:
    time, seed, rows = chosen.pop("time"), chosen.pop("seeds"), spec.files.get(file)
    if time is not None and time / chosen["lr"] > MOST_REPEATS:
        raise InputError(f"time = {time:g} at lr = {chosen['lr']:g} would not end. Lower time.")
    steps = chosen["steps"] if time is None else round(time / chosen["lr"])
    chosen["steps"] = repeat_count("steps", steps, least=0)
    if rows is not None:
        chosen["d"] = rows.x.shape[1]
    cell = Cell(
        distribution=kind, file_digest=file, fresh=grid.fresh, depth=grid.depth, seed=seed, **chosen
    )
    if cell.m is not None and cell.m > cell.d:
        raise InputError(f"m = {cell.m} is more than d = {cell.d}. Put them in separate [[case]]s.")
    if kind == "file" and rows is not None and cell.n + 2 > len(rows.x):
        raise InputError(
            f"n = {cell.n} leaves no fresh rows in {cell.file}, which has {len(rows.x)}."
        )
    if cell.teacher == "target" and (kind != "file" or rows is None or rows.y is None):
        raise InputError("teacher = 'target' needs the distribution 'file', and the key 'target'.")
    return cell


def _load(name: str, grid: Grid, spec: Spec) -> str:
    options = (grid.read or Reading()).model_dump()
    options["labels"] = options["labels"] and spec.folder / Path(options["labels"]).expanduser()
    try:
        path = spec.folder / Path(name).expanduser()
        data = read_dataset(path, grid.target, drop=grid.drop, **options)
    except InputError as error:
        hint = " In a spec, options other than target and drop go in the table [read]."
        raise InputError(f"{error}{hint if '= in Python' in str(error) else ''}") from None
    transform = Standardizer.fit(data.x, data.y)
    y = None if data.y is None else transform.labels(data.y).numpy()
    key = digest({"x": data.x} | ({} if data.y is None else {"y": data.y}))[:20]
    spec.files[key] = Rows(transform.inputs(data.x).numpy(), y)
    return key
