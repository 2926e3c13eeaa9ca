"""`beoskit sweep`, and the same from Python."""

import sys
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from beoskit._base.checks import whole_number
from beoskit._base.errors import BeoskitWarning, DamagedFileError, InputError
from beoskit._base.progress import progress_bar
from beoskit.experiments.results import Results, read_json, write_json, write_result_table
from beoskit.experiments.sweeps.cautions import sweep_warnings
from beoskit.experiments.sweeps.cell import KEY_LENGTH, SETTINGS, Cell
from beoskit.experiments.sweeps.measures import MEASURES
from beoskit.experiments.sweeps.names import series_names
from beoskit.experiments.sweeps.runners import run_locally, run_on_cluster
from beoskit.experiments.sweeps.slopes import fit_slopes
from beoskit.experiments.sweeps.spec import Spec, read_spec
from beoskit.workflows.folders import output_folder
from beoskit.workflows.report import Outcome, draw_report

_CELLS = "cells"
# results.csv is rewritten after every cell at first, and less often as it grows long.
_ROWS_FOR_REWRITE = 200


@dataclass(frozen=True)
class SweepResult:
    """The result of `sweep`."""

    cells: pd.DataFrame
    """A row for each cell, as in results.csv."""
    slopes: pd.DataFrame
    """A row for each series, as in slopes.csv."""
    folder: Path
    _outcome: Outcome = field(repr=False)


def sweep(
    spec: str | PathLike[str] | Mapping[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = False,
) -> SweepResult:
    """Train a network for every cell of a grid, and write a folder with the results and a report.

    Cells that the folder already holds are not run again, unless they failed or their file is
    damaged. It warns of cells that collapsed, and of fresh rows that are also training rows.

    Parameters:
        spec: A TOML file, or a mapping with the same keys.
        out: The folder. The default is under results/: one whose cells are all this sweep's, or
            else a new one.
        jobs: How many processes run cells. The default is one for each core, or for each GPU.
        scheduler: The address of a Dask scheduler, to run on its cluster instead.
        device: A device of torch, such as "cpu" or "cuda".
        overwrite: Whether to run the stored cells again.
        progress: Whether to show a bar, and the notes from reading any file.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("Give jobs or a scheduler, not both.")
    jobs = None if jobs is None else whole_number("jobs", jobs)
    plan = read_spec(spec)
    if progress and plan.notes:
        print(*plan.notes, sep="\n", file=sys.stderr)
    name = "sweep" if isinstance(spec, Mapping) else Path(spec).stem
    out = None if out is None else Path(out)
    with output_folder(
        out,
        name,
        reads=plan.inputs,
        writes=["results.csv", "slopes.csv", f"{_CELLS}/"],
        # A folder that the user did not name may be another sweep's.
        overwrite=overwrite and out is not None,
        work_in=_count_cells if out else partial(_count_cells, all_among=plan.cells),
    ) as folder:
        rows = {} if overwrite else _stored_rows(folder, plan.cells)
        # The longest go first, so that no worker is left with one at the end.
        waiting = [cell for cell in plan.cells if cell not in rows]
        waiting.sort(key=lambda cell: -cell.work)
        finished = (
            run_locally(waiting, plan.files, device, jobs)
            if scheduler is None
            else run_on_cluster(waiting, plan.files, device, scheduler)
        )
        with (
            progress_bar(progress, len(plan.cells), "cell", done=len(rows)) as bar,
            closing(finished),
        ):
            for cell, row in finished if waiting else ():
                (folder / _CELLS).mkdir(exist_ok=True)
                write_json(_row_path(folder, cell), "cell", row)
                rows[cell] = row
                bar.update()
                if len(rows) % (1 + len(rows) // _ROWS_FOR_REWRITE) == 0:
                    write_result_table(folder / "results.csv", _table(plan, rows))
        results = _results(plan, rows)
        results.write(folder)
        outcome = draw_report(folder)
    doubts = sweep_warnings(results.tables["results"])
    for doubt in doubts:
        warnings.warn(doubt, BeoskitWarning, stacklevel=2)
    unsaid = [text for text in outcome.warnings if text not in doubts]
    outcome = replace(
        outcome, findings=plan.notes * (not progress) + outcome.findings, warnings=unsaid
    )
    if (results.tables["results"].status == "failed").all():
        outcome = replace(
            outcome, failure=f"Every cell failed: {results.tables['results'].error[0]}"
        )
    return SweepResult(results.tables["results"], results.tables["slopes"], folder, outcome)


def describe_cells(spec: Path) -> str:
    """List the cells: the settings that they share, and a table of the rest."""
    cells = pd.DataFrame(list(map(asdict, read_spec(spec).cells)), dtype=object)
    cells = cells.drop(columns="file_digest").dropna(axis=1, how="all")
    shared = _shared_settings(cells)
    table = cells.drop(columns=list(shared)).where(cells.notna(), "–")
    common = ", ".join(f"{name} = {value}" for name, value in shared.items())
    return f"{len(cells):,} cells, all with {common}" + (
        "" if table.empty else f"\n{table.to_string(index=False)}"
    )


def _row_path(folder: Path, cell: Cell) -> Path:
    return folder / _CELLS / f"{cell.key}.json"


def _count_cells(folder: Path, all_among: list[Cell] | None = None) -> int:
    """Count the cells that a folder holds, or return 0 if one is not among these.

    A cell's file is known by its name, which is a digest, so that a damaged one counts too.
    """
    keys = {path.stem for path in (folder / _CELLS).glob("[0-9a-f]" * KEY_LENGTH + ".json")}
    return len(keys) if all_among is None or keys <= {cell.key for cell in all_among} else 0


def _stored_rows(folder: Path, cells: list[Cell]) -> dict[Cell, dict[str, Any]]:
    """Return the rows that need not be made again."""
    rows = {}
    for cell in cells:
        with suppress(FileNotFoundError, DamagedFileError):
            rows[cell] = read_json(_row_path(folder, cell), "cell")
    return {cell: row for cell, row in rows.items() if _is_whole(row)}


def _is_whole(row: dict[str, Any]) -> bool:
    has_numbers = all(isinstance(row.get(name, ""), int | float | None) for name in MEASURES)
    is_completed = row.get("status") == "completed" and "collapsed" in row and has_numbers
    return is_completed or row.get("status") == "diverged"


def _shared_settings(cells: pd.DataFrame) -> dict[str, Any]:
    first = cells.to_dict("records")[0]
    return {
        name: first[name]
        for name in SETTINGS
        if name in cells and cells[name].nunique(dropna=False) == 1 and pd.notna(first[name])
    }


def _table(plan: Spec, rows: dict[Cell, dict[str, Any]]) -> pd.DataFrame:
    columns = [*SETTINGS, "status", "collapsed", *MEASURES, "seconds", "device", "error"]
    finished = [rows[cell] | asdict(cell) for cell in plan.cells if cell in rows]
    cells = pd.DataFrame(finished, columns=columns).astype(dict.fromkeys(MEASURES, float))
    cells["collapsed"] = cells.collapsed.eq(True)
    cells.insert(0, "series", series_names(cells))
    return cells


def _results(plan: Spec, rows: dict[Cell, dict[str, Any]]) -> Results:
    cells = _table(plan, rows)
    summary = {
        "title": plan.title,
        "cells": len(cells),
        **{
            status: int((cells.status == status).sum())
            for status in ("completed", "diverged", "failed")
        },
        "collapsed": int(cells.collapsed.sum()),
        "settings": _shared_settings(cells),
        "notes": plan.notes,
    }
    return Results("sweep", summary, {"results": cells, "slopes": fit_slopes(cells)})
