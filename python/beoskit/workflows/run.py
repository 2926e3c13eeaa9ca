"""Runs `beoskit run`, from the data to its folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from beoskit._base.errors import CheckpointError
from beoskit.experiments.geometry_study import GEOMETRY_TABLES
from beoskit.experiments.table_study import TableSettings, study_table
from beoskit.experiments.table_task import Task
from beoskit.storage.ownership import is_own
from beoskit.tables.dataset import Dataset
from beoskit.workflows.folders import keeping_networks, output_folder
from beoskit.workflows.report import Outcome, draw_report

CHECKPOINT = "checkpoint.safetensors"


def run(
    files: list[Path],
    data: Dataset,
    task: Task,
    settings: TableSettings,
    *,
    checkpoint_every: int | None,
    out: Path | None,
    overwrite: bool,
    progress: bool,
) -> Outcome:
    """Train on the data read from a table and any file of labels, and write the folder."""
    file, saves = files[0], checkpoint_every is not None
    tables = [f"{table}.csv" for table in ("history", "neurons", *GEOMETRY_TABLES)]
    with (
        output_folder(
            out,
            file.stem,
            reads=files,
            writes=["network.safetensors", *tables, *[CHECKPOINT] * saves],
            overwrite=overwrite,
            work_in=lambda folder: saves and is_own(folder / CHECKPOINT),
        ) as folder,
        keeping_networks(folder) as keep,
    ):
        study = partial(
            study_table,
            data,
            task,
            settings,
            folder / CHECKPOINT,
            checkpoint_every,
            keep,
            progress=progress,
        )
        try:
            results = study()
        except CheckpointError as error:
            if not overwrite:
                raise CheckpointError(f"{error} --overwrite starts afresh.") from None
            (folder / CHECKPOINT).unlink()
            results = study()
        results.summary["file"] = file.name
        results.write(folder)
        outcome = draw_report(folder)
    if results.summary["status"] == "diverged":
        remedy = "Lower --lr" + (
            "." if settings.standardize else ", or leave out --no-standardize."
        )
        return replace(outcome, failure=f"Training diverged. {remedy}")
    return outcome
