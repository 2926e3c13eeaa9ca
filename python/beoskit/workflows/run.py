"""`beoskit run`."""

from dataclasses import replace
from pathlib import Path

from beoskit.data.reading.dataset import Dataset
from beoskit.experiments.table_study import TableSettings, study_table
from beoskit.workflows.folders import output_folder
from beoskit.workflows.report import Outcome, report


def run(
    file: Path,
    data: Dataset,
    settings: TableSettings,
    *,
    out: Path | None,
    overwrite: bool,
    progress: bool,
) -> Outcome:
    """Train on the data read from `file`, and write the folder."""
    with output_folder(out, file.stem, overwrite=overwrite) as folder:
        results = study_table(data, settings, progress=progress)
        results.summary["file"] = file.name
        results.write(folder)
        outcome = report(folder)
    if results.summary["status"] == "diverged":
        remedy = "Lower --lr" + (
            "." if settings.standardize else ", or leave out --no-standardize."
        )
        return replace(outcome, failure=f"Training diverged. {remedy}")
    return outcome
