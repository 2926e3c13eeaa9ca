"""`beoskit geometry`."""

from pathlib import Path

from beoskit.experiments.comparison import compare_geometries
from beoskit.experiments.geometry_study import GeometrySettings, study_geometry
from beoskit.tables.dataset import Dataset
from beoskit.workflows.folders import output_folder
from beoskit.workflows.report import Outcome, draw_report


def geometry(
    files: list[Path],
    data: list[Dataset],
    settings: GeometrySettings,
    *,
    out: Path | None,
    overwrite: bool,
    progress: bool,
) -> Outcome:
    """Measure the data read from one file, or compare that of several, and write the folder."""
    names = [file.name for file in files]
    stem = files[0].stem if len(files) == 1 else "compared"
    with output_folder(out, f"{stem}-geometry", overwrite=overwrite) as folder:
        if len(files) == 1:
            results = study_geometry(data[0], settings, progress=progress)
            results.summary["file"] = names[0]
        else:
            names = names if len(set(names)) == len(names) else list(map(str, files))
            results = compare_geometries(names, data, settings, progress=progress)
        results.write(folder)
        return draw_report(folder)
