"""The sections on noise and distances, which the reports of one table and of several share."""

from typing import Any

import pandas as pd

from beoskit.experiments.isolation import extremes
from beoskit.report import isolation_figures as figures
from beoskit.report.geometry_findings import share
from beoskit.report.page import Picture, Section
from beoskit.report.sections import WORST_STABLE

ROW_NAMES = "A row is named by its line in a text file or sheet, and else by its index from 0."
DISTANCE_METHOD = (
    "A row's distance to the convex hull of the others is the widest margin by which one neuron "
    "can cut it off; it is 0 for a row inside the hull. Distances are in units of the data's RMS "
    "radius, and shrink as rows are added. The matched Gaussian has the data's covariance. The "
    "sphere is round, with a dimension for each feature that varies. Both have as many rows."
)


def noise_section(samples: dict[str, dict[str, Any]], noise: dict[str, Any]) -> Section:
    """Tabulate the shares of noise that are fitted on some named samples, by the method of one."""
    method = (
        f"{noise['rows']:,} rows were scaled to an RMS radius of 1, and labelled +1 or −1 at "
        f"random, {noise['draws']} times. Each time, gradient descent trained {noise['width']} "
        f"neurons for {noise['steps']:,} steps at the step size {noise['lr']}. The share of the "
        "noise that a network fits is the mean of its output times the label: 0 for none, and 100% "
        "for all. After ± is the standard error. With more rows, or fewer steps, less is fitted."
    )
    rows = [[name, share(each, "descent"), share(each, "stable")] for name, each in samples.items()]
    header = ["Noise fitted", "By gradient descent", "By the worst stable network"]
    return Section("Label noise that can be memorised", [method, WORST_STABLE], [header, *rows])


def isolation_sections(isolation: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[Section]:
    """Show one table's distances beside those of the references, and its extreme rows."""
    rows = [
        [
            label,
            _distance(isolation["mean_nearest"][name]),
            _distance(isolation["mean_hull"][name]),
            f"{isolation['corner_share'][name]:.1%}",
        ]
        for name, label in figures.SAMPLES.items()
    ]
    size = f"At {isolation['rows']:,} rows"
    table = [
        [size, "Mean distance to the nearest row", "… to the hull", "Corners of the hull"],
        *rows,
    ]
    caption = "In RMS radii. The further right a curve lies, the more isolated the rows."
    picture = Picture("distances", figures.distance_figure(tables["distances"]), caption)
    remarks = [
        f"These are ranked by their distance to the hull. {ROW_NAMES} distances.csv has them all."
    ]
    return [
        Section("Isolation", [DISTANCE_METHOD], table, [picture]),
        extreme_rows("Most and least isolated rows", remarks, isolation, tables),
    ]


def extreme_rows(
    heading: str,
    paragraphs: list[str],
    isolation: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    folder: str = "",
) -> Section:
    """Show the rows at both ends, as pictures if they are those. The tables may be in a folder."""
    distances = tables[f"{folder}distances"]
    most, least = extremes(distances[distances["sample"] == "data"])
    if isolation["image_shape"]:
        groups = {"Most isolated": most, "Least isolated": least}
        figure = figures.extremes_figure(
            groups, tables[f"{folder}extremes"], isolation["image_shape"]
        )
        caption = (
            "Each with its distance to the hull. Unless --no-standardize is given, a pixel that "
            "rarely varies counts for as much as any other."
        )
        picture = Picture(f"extremes{folder.rstrip('/')}", figure, caption)
        return Section(heading, paragraphs, pictures=[picture])
    rows = [
        [
            cell
            for each in pair
            for cell in (f"{each.row:.0f}", *map(_distance, (each.hull, each.nearest)))
        ]
        for pair in zip(most.itertuples(), least.itertuples(), strict=True)
    ]
    measures = ["To the hull", "To the nearest"]
    return Section(
        heading, paragraphs, [["Most isolated", *measures, "Least isolated", *measures], *rows]
    )


def _distance(value: Any) -> str:
    """Show a distance to the three digits that its bounds agree on."""
    return f"{value:.3g}"
