"""Runs `beoskit geometry`, from the data to its folder."""

from pathlib import Path

from beoskit.experiments.comparison import compare_geometries
from beoskit.experiments.geometry_study import GEOMETRY_TABLES, GeometrySettings, study_geometry
from beoskit.experiments.patch_study import compare_with_patches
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
    """Measure the data read from one file, or compare files or patches, and write the folder."""
    settings.check()
    names = [file.name for file in files]
    stem, tables = files[0].stem, list(GEOMETRY_TABLES)
    if len(files) > 1 or settings.patch is not None:
        kinds = ["distances", "extremes", "noise"] + ["profile"] * (settings.patch is not None)
        places = range(1, len(files) * (1 if settings.patch is None else 2) + 1)
        tables = ["comparison", *(f"{place}/{kind}" for place in places for kind in kinds)]
        stem = "compared" if len(files) > 1 else stem
    writes = [f"{table}.csv" for table in tables]
    with output_folder(
        out, f"{stem}-geometry", reads=files, writes=writes, overwrite=overwrite
    ) as folder:
        if "comparison" not in tables:
            results = study_geometry(data[0], settings, progress=progress)
            results.summary["file"] = names[0]
        else:
            names = names if len(set(names)) == len(names) else list(map(str, files))
            compare = compare_geometries if settings.patch is None else compare_with_patches
            results = compare(names, data, settings, progress=progress)
        results.write(folder)
        return draw_report(folder)
