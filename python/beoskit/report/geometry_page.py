"""The report of `beoskit geometry`, whose sections `beoskit run` shows too."""

from dataclasses import replace
from typing import Any

from beoskit.experiments.results import Results
from beoskit.report import geometry_figures as figures
from beoskit.report.geometry_findings import on_isolation, on_noise
from beoskit.report.isolation_figures import noise_figure
from beoskit.report.isolation_sections import isolation_sections, noise_section
from beoskit.report.page import Page, Picture, Section
from beoskit.report.sections import settings_table


def geometry_page(results: Results) -> Page:
    """Show how much noise a table lets a network fit, and the geometry that explains it."""
    summary = results.summary
    size = f"{summary['rows']:,} rows and {summary['features']:,} features."
    return Page(
        f"The geometry of {summary['file']}",
        geometry_findings(summary["geometry"]),
        [],
        [
            Section("Data", [" ".join([size, *summary["notes"]]), scaling(summary["settings"])]),
            *([_noise_section(results)] if summary["geometry"]["noise"] else []),
            *geometry_sections(results),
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


def geometry_findings(geometry: dict[str, Any]) -> list[str]:
    """Return a sentence on the noise and one on the distances, where those were measured."""
    if geometry["isolation"] is None:  # the first format has only a sentence on depth
        return [geometry["verdict"]["text"]]
    parts = {"noise": on_noise, "isolation": on_isolation}
    return [say(geometry[name]) for name, say in parts.items() if geometry[name]]


def _noise_section(results: Results) -> Section:
    noise = results.summary["geometry"]["noise"]
    caption = "Each dot is a row. Where its share is near 1, nothing keeps it from being memorised."
    return replace(
        noise_section({"Data": noise["data"], "Sphere": noise["sphere"]}, noise),
        pictures=[Picture("noise", noise_figure(results.tables["noise"]), caption)],
    )


def geometry_sections(results: Results) -> list[Section]:
    """Show the distances, the profile of g with the neurons if there are any, and the depths."""
    summary, tables = results.summary, results.tables
    geometry = summary["geometry"]
    share = "all" if geometry["rows"] == summary["rows"] else f"{geometry['rows']:,} of the"
    method = (
        f"Measured on {share} {summary['rows']:,} rows, which span "
        f"{geometry['rank']:,} dimensions. In this section both the sphere and the Gaussian are "
        "stretched to the data's mean and covariance."
    )
    has_dots = summary.get("status") != "diverged" and not summary["settings"].get("patch")
    neurons = tables.get("neurons") if has_dots else None
    pictures = [
        Picture(
            "profile",
            figures.profile_figure(tables["profile"], neurons),
            "The mean weight g over directions u; the band holds 90% of them. Stability charges a "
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
        Section("Halfspaces", [method], pictures=pictures),
    ]
