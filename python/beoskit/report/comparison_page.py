"""The report of `beoskit geometry` on several files."""

from typing import Any

from beoskit.experiments.results import Results
from beoskit.report.geometry_figures import weights_figure
from beoskit.report.geometry_findings import on_isolation, on_order, ranking_key
from beoskit.report.geometry_page import scaling
from beoskit.report.isolation_figures import SAMPLES, comparison_figure
from beoskit.report.isolation_sections import (
    DISTANCE_METHOD,
    ROW_NAMES,
    extreme_rows,
    noise_section,
)
from beoskit.report.page import Page, Picture, Section
from beoskit.report.sections import settings_table


def comparison_page(results: Results) -> Page:
    """Show the files in the order of the noise fitted, and then each one's extreme rows."""
    summary, tables = results.summary, results.tables
    folders = {f"{place + 1}/": file for place, file in enumerate(summary["files"])}
    ranked = sorted(folders, key=lambda key: -ranking_key(folders[key]))
    files, has_noise = [folders[key] for key in ranked], summary["files"][0]["noise"] is not None
    figure = comparison_figure(
        [folders[key]["file"] for key in ranked], [tables[f"{key}distances"] for key in ranked]
    )
    caption = "Mean distances, in RMS radii. The bar holds the middle 80% of the data's rows."
    size = (
        f"Each was sampled at random to {summary['rows']:,} rows. In brackets are the matched "
        "Gaussian's mean and the sphere's. Depth is that of up to 200 of the rows, and above two "
        "dimensions is an upper bound."
    )
    header = ["File", "Rows", "Features", "To the nearest row", "To the hull", "Mean depth"]
    overview = Section(
        "Isolation",
        [DISTANCE_METHOD, scaling(summary["settings"]), size],
        [header, *(_overview_row(folders[key]) for key in ranked)],
        [Picture("comparison", figure, caption)],
    )
    has_patches = summary["settings"].get("patch") is not None
    details = [
        extreme_rows(
            file["file"],
            [on_isolation(file["isolation"]), *file["notes"], f"See {key}distances.csv."],
            file["isolation"],
            tables,
            key,
        )
        for key, file in folders.items()
    ]
    return Page(
        "The geometry of images and their patches"
        if has_patches
        else f"The geometry of {len(folders)} files",
        on_order(files) if has_noise else summary["findings"],
        [],
        [
            *([_noise_section(files)] if has_noise else []),
            overview,
            *([_weights(folders, results)] if has_patches else []),
            Section(
                "Most and least isolated rows",
                [f"These are ranked by their distance to the hull. {ROW_NAMES}"],
            ),
            *details,
            Section("Settings", table=settings_table(summary["settings"])),
        ],
    )


def _noise_section(files: list[dict[str, Any]]) -> Section:
    samples = {}
    for file in files:
        samples[file["file"]] = file["noise"]["data"]
        samples[f"… a sphere of the size of {file['file']}"] = file["noise"]["sphere"]
    return noise_section(samples, files[0]["noise"])


def _weights(folders: dict[str, dict[str, Any]], results: Results) -> Section:
    profiles = {file["file"]: results.tables[f"{key}profile"] for key, file in folders.items()}
    sizes = [
        f"{file['file']}: all {file['rows']:,} rows, along {file['directions']:,} directions."
        for file in folders.values()
    ]
    meaning = (
        "A filter's hyperplane cuts the patches of all the images, and a dense neuron's cuts whole "
        "images. Stability charges either its size times g, so where g is small it comes cheap."
    )
    caption = "The mean weight g over directions from the mean towards a random row."
    picture = Picture("profile", weights_figure(profiles), caption)
    return Section("Halfspaces", [meaning, *sizes], pictures=[picture])


def _overview_row(file: dict[str, Any]) -> list[str]:
    means = [
        "{:.2f} ({:.2f}, {:.2f})".format(*(file["isolation"][key][name] for name in SAMPLES))
        for key in ("mean_nearest", "mean_hull")
    ]
    size = [f"{file[key]:,}" for key in ("rows", "features")]
    return [file["file"], *size, *means, f"{file['mean_depth']:.3g}"]
