"""`beoskit geometry`."""

from pathlib import Path

from beoskit.experiments.geometry_study import GeometrySettings, study_geometry
from beoskit.tables.dataset import Dataset
from beoskit.workflows.folders import output_folder
from beoskit.workflows.report import Outcome, draw_report


def geometry(
    file: Path,
    data: Dataset,
    settings: GeometrySettings,
    *,
    out: Path | None,
    overwrite: bool,
    progress: bool,
) -> Outcome:
    """Measure the data read from `file`, and write the folder."""
    with output_folder(out, f"{file.stem}-geometry", overwrite=overwrite) as folder:
        results = study_geometry(data, settings, progress=progress)
        results.summary["file"] = file.name
        results.write(folder)
        return draw_report(folder)
