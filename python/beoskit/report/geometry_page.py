"""The report of `beoskit geometry`, whose sections `beoskit run` shows too."""

from typing import Any

from beoskit.experiments.results import Results
from beoskit.report import geometry_figures as figures
from beoskit.report.isolation_sections import ROW_NAMES, isolation_sections
from beoskit.report.page import Page, Picture, Section, number
from beoskit.report.sections import settings_table

_SHALLOWEST_ROWS = 10


def geometry_page(results: Results) -> Page:
    """Show how easily a table can be shattered."""
    summary = results.summary
    size = f"{summary['rows']:,} rows and {summary['features']:,} features."
    return Page(
        f"The geometry of {summary['file']}",
        geometry_verdicts(summary["geometry"]),
        [],
        [
            Section("Data", [" ".join([size, *summary["notes"]]), scaling(summary["settings"])]),
            *geometry_sections(results, []),
            Section("Settings", table=settings_table(summary["settings"])),
        ],
    )


def scaling(settings: dict[str, Any]) -> str:
    """Say in which units a table was measured."""
    if not settings["standardize"]:
        return "The numbers were used as they are in the file, without standardising."
    return (
        "Each feature was standardised, as for training, and the rows were scaled to an RMS norm "
        "of 1; --no-standardize turns that off. Depth alone does not depend on the units."
    )


def geometry_verdicts(geometry: dict[str, Any]) -> list[str]:
    """Return the verdict on the distances, if they were measured, and then that on depth."""
    return [part["verdict"]["text"] for part in (geometry["isolation"], geometry) if part]


def geometry_sections(results: Results, opening: list[str]) -> list[Section]:
    """Show the distances, the profile of g with the neurons if there are any, and the depths."""
    summary, tables = results.summary, results.tables
    geometry = summary["geometry"]
    share = "all" if geometry["rows"] == summary["rows"] else f"{geometry['rows']:,} of the"
    method = (
        f"Measured on {share} {summary['rows']:,} rows, which span "
        f"{geometry['rank']:,} dimensions. In this section both the sphere and the Gaussian are "
        "stretched to the data's mean and covariance."
    )
    neurons = None if summary.get("status") == "diverged" else tables.get("neurons")
    pictures = [
        Picture(
            "profile",
            figures.profile_figure(tables["profile"], neurons),
            "The mean weight over directions; the band holds 90% of them. Stability charges a "
            "neuron its size times g, so where g is small a large neuron comes cheap."
            + ("" if neurons is None else " Dots are the trained neurons that cut the data."),
        ),
        Picture(
            "depth",
            figures.depth_figure(tables["depths"]),
            "A row's depth is the least share of the data in a closed halfspace that holds it. "
            + ("The depths are exact." if geometry["exact"] else "These are upper bounds."),
        ),
    ]
    if "plane_weight" in tables:
        figure = figures.plane_figure(tables, summary["feature_names"])
        pictures.append(Picture("plane", figure, "g for every line, and the contours of depth."))
    return [
        *(isolation_sections(geometry["isolation"], tables) if geometry["isolation"] else []),
        Section("Halfspaces", [*opening, method], pictures=pictures),
        _shallowest_rows(results),
    ]


def _shallowest_rows(results: Results) -> Section:
    depths = results.tables["depths"]
    shown = depths.sort_values(["data", "distance"], ascending=[True, False])[:_SHALLOWEST_ROWS]
    rows = [
        [str(row), f"{round(depth * len(depths)):,} / {len(depths):,}", number(distance)]
        for row, depth, distance in zip(shown.row, shown.data, shown.distance, strict=True)
    ]
    explanation = (
        "Among equally shallow rows, the furthest out come first. "
        f"{ROW_NAMES} depths.csv has them all."
    )
    return Section(
        "Shallowest rows", [explanation], [["Row", "Depth", "Mahalanobis distance"], *rows]
    )
