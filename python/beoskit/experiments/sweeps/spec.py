"""Turns a sweep's spec into its cells, checking everything before any of them runs."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from beoskit._base.checks import MOST_REPEATS, repeat_count
from beoskit._base.errors import InputError
from beoskit._base.losses import SQUARED_ERRORS
from beoskit._base.text import decode
from beoskit.experiments.sweeps.cell import Cell
from beoskit.experiments.sweeps.data import FileRows
from beoskit.experiments.sweeps.files import load_rows
from beoskit.experiments.sweeps.grid import SweepGrid, checked_grid
from beoskit.worst_case.search import sharpness_limit

_MOST_CELLS = 100_000
_SHARED_AXES = (
    *("n", "teacher", "signal", "noise"),
    *("width", "hidden_layers", "activation", "init", "init_scale"),
    *("optimizer", "momentum", "batch_size", "lr", "steps", "time"),
    *("warmup", "weight_decay", "loss", "clip", "seeds"),
)
_OWN_AXES = {
    "mixture": ("d", "m", "components"),
    "beta": ("d", "alpha"),
    "file": ("file",),
    "file_gaussian": ("file",),
}
_ONLY_FOR_SOME = ("file", "file_digest", "m", "components", "alpha")
_USUAL_MOMENTUM = {"nesterov": 0.9, "adam": 0.9, "adamw": 0.9}
_USUAL_FOR_CLASSES = {"noise": 0.0, "loss": "cross_entropy"}


@dataclass
class Spec:
    """A checked sweep."""

    title: str
    folder: Path
    """What the paths of files are relative to."""
    cells: list[Cell] = field(default_factory=list)
    files: dict[str | None, FileRows] = field(default_factory=dict)
    """The rows of each file that was read, by `Cell.file_digest`."""
    inputs: list[Path] = field(default_factory=list)
    """The tables that were read."""
    notes: list[str] = field(default_factory=list)
    """What the reader says of them."""


def read_spec(source: str | PathLike[str] | Mapping[str, Any]) -> Spec:
    """Read a TOML file, or a mapping with the same keys."""
    if isinstance(source, Mapping):
        return _expand(dict(source), "sweep", Path())
    path = Path(source).expanduser()
    try:
        text, _ = decode(path.read_bytes(), ". Save it as UTF-8.")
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


def _cells(grid: SweepGrid, spec: Spec, room: int) -> Iterator[Cell]:
    if (grid.steps is None) == (grid.time is None):
        raise InputError("Give either steps, or time, which is lr × steps.")
    if grid.distribution is None and grid.file is None:
        raise InputError("The key 'distribution' is missing. Give it, or a file.")
    load = cache(partial(load_rows, spec.folder, grid))
    for kind in grid.distribution or ["file"]:
        own = _OWN_AXES.get(kind, ("d",))
        for key in (key for key in own if getattr(grid, key) is None):
            raise InputError(f"The distribution {kind!r} needs the key {key!r}.")
        axes = {key: getattr(grid, key) or [None] for key in (*own, *_SHARED_AXES)}
        room -= math.prod(map(len, axes.values()))
        if room < 0:
            raise InputError(f"The grid has more than {_MOST_CELLS:,} cells. Split it.")
        for values in itertools.product(*axes.values()):
            chosen: dict[str, Any] = dict.fromkeys(_ONLY_FOR_SOME)
            chosen |= zip(axes, values, strict=True)
            if chosen["file"] is not None:
                as_classes = "classes" in grid.teacher and chosen["teacher"] != "target"
                digest, rows, paths, notes = load(chosen["file"], as_classes)
                spec.files[digest] = rows
                spec.inputs += [path for path in paths if path not in spec.inputs]
                spec.notes += [note for note in notes if note not in spec.notes]
                chosen |= {"file_digest": digest, "d": rows.x.shape[1]}
            cell = _cell(kind, chosen, grid)
            _check(cell, spec.files.get(cell.file_digest))
            yield cell


def _cell(kind: str, chosen: dict[str, Any], grid: SweepGrid) -> Cell:
    """Fill in the settings that follow from others."""
    chosen["seed"], chosen["steps"] = chosen.pop("seeds"), _steps(chosen)
    if chosen["batch_size"] == "full":
        chosen["batch_size"] = None
    if chosen["momentum"] is None:
        chosen["momentum"] = _USUAL_MOMENTUM.get(chosen["optimizer"], 0.0)
    if chosen["teacher"] == "classes":
        chosen["signal"] = None
        chosen |= {k: v for k, v in _USUAL_FOR_CLASSES.items() if k not in grid.model_fields_set}
    measures = grid.model_dump(include={"fresh", "depth", "distance", "worst_case"})
    return Cell(distribution=kind, **measures, **chosen)


def _steps(chosen: dict[str, Any]) -> int:
    time, lr = chosen["time"], chosen["lr"]
    if time is not None and time / lr > MOST_REPEATS:
        raise InputError(f"time = {time:g} at lr = {lr:g} would not end. Lower time.")
    return repeat_count("steps", chosen["steps"] if time is None else round(time / lr), least=0)


def _check(cell: Cell, rows: FileRows | None) -> None:
    """Raise InputError for settings that do not go together."""
    if cell.m is not None and cell.m > cell.d:
        raise InputError(f"m = {cell.m} is more than d = {cell.d}. Put them in separate [[case]]s.")
    own_rows = rows if cell.distribution == "file" else None
    if own_rows is not None and cell.n + 2 > len(own_rows.x):
        raise InputError(
            f"n = {cell.n} leaves no fresh rows in {cell.file}, which has {len(own_rows.x)}."
        )
    labels = None if own_rows is None else own_rows.y
    if cell.teacher in ("target", "classes") and labels is None:
        raise InputError(
            f"teacher = {cell.teacher!r} needs the distribution 'file', and the key 'target'."
        )
    if cell.teacher != "classes" and cell.loss not in SQUARED_ERRORS:
        raise InputError(f"loss = {cell.loss!r} needs teacher = 'classes', not {cell.teacher!r}.")
    if cell.teacher == "classes" and cell.noise > 1:
        raise InputError(
            f"noise cannot be {cell.noise:g}: for classes it is the share of labels drawn anew."
        )
    if cell.loss == "logistic" and labels is not None and labels.max() > 1:
        raise InputError(
            f"loss = 'logistic' needs two classes, and {cell.file} has {labels.max() + 1}. Use "
            "'cross_entropy', or pick one with positive in the table [read]."
        )
    if cell.worst_case:
        if not cell.is_all_kernels:
            raise InputError(
                "worst_case needs one hidden ReLU layer, full batches of 'sgd' or 'nesterov', and "
                "a teacher other than 'classes'. Put other cells in a [[case]] without it."
            )
        sharpness_limit(cell.n, cell.plain_lr, cell.loss)
