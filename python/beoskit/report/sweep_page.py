"""The report of `beoskit sweep`."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from beoskit._base.plotting import COLOURS
from beoskit.experiments.results import Results
from beoskit.experiments.sweeps.cautions import sweep_warnings
from beoskit.experiments.sweeps.diagrams import AXES, PhaseDiagram, find_diagrams
from beoskit.experiments.sweeps.slopes import FITTED, fit_slopes, is_usable
from beoskit.report import sweep_figures as figures
from beoskit.report.page import Page, Picture, Section, number
from beoskit.report.sections import WORST_STABLE, settings_table
from beoskit.report.sweep_phases import phase_figures

_MEANS = {
    "train_mse": "Train MSE",
    "clean_mse": "Clean MSE",
    "gap": "Gap",
    "worst_train_mse": "Worst stable: train MSE",
    "worst_clean_mse": "Worst stable: clean MSE",
    "worst_gap": "Worst stable: gap",
    "train_accuracy": "Train accuracy",
    "fresh_accuracy": "Fresh accuracy",
    "sharpness": "Sharpness",
    "threshold": "Threshold",
    "edge_ratio": "Edge ratio",
    "weighted_path_norm": "Weighted path norm",
    "mean_activation_rate": "Activation rate",
    "mean_distance": "Hull distance",
}
_MOST_DRAWN_SERIES = 8 * len(COLOURS)
_MOST_DRAWN_PLANES = 12
_READING_PHASES = (
    "Each tile is a mean over seeds, at the end of training. The edge ratio is 1 at the edge of "
    "stability. A neuron is live if some training row activates it. A seed "
    "that diverged, collapsed or failed has no part in any colour: a small mark says that a tile "
    "lost some seeds, and a grey tile lost all."
)
_BOUNDED = "For its gap, its outputs are held within the size of the largest label."
_METHOD = (
    "Each slope is a least-squares fit of the logarithm of the mean over seeds against log n. Its "
    "95% interval comes from resampling seeds, and is too narrow when they are few. The paper's "
    "exponent is an upper bound with an unknown constant: a steeper slope agrees with it, and a "
    "flatter one over a finite range of n does not refute it."
)


def sweep_page(results: Results) -> Page:
    """Show a sweep's rates, its phase diagrams, its means, and the cells that did not complete."""
    cells = results.tables["results"]
    slopes = fit_slopes(cells)  # those that format 1 stored count the collapsed cells
    done, lost = cells[is_usable(cells)], cells[~is_usable(cells)]
    fitted = slopes[slopes.gap_slope.notna()].reset_index(drop=True)
    collapsed = f", of which {cells.collapsed.sum():,} collapsed" if cells.collapsed.any() else ""
    findings = [
        f"{(cells.status == 'completed').sum():,} of {len(cells):,} cells completed{collapsed}."
    ]
    findings += [
        f"{fit['series']}: the gap's slope in n is {_interval(fit, 'gap')}."
        + f" The worst stable network's is {_interval(fit, 'worst_gap')}."
        * (not math.isnan(fit["worst_gap_slope"]))
        for fit in fitted.to_dict("records")[:10]
    ]
    unfinished = lost.status[~lost.collapsed].value_counts()
    counts = ", ".join(f"{count:,} {status}" for status, count in unfinished.items())
    warnings = (
        [f"Cells that are in no mean or fit: {counts}. results.csv says why."] if counts else []
    )

    notes = results.summary.get("notes")
    sections = [Section("Data", notes)] if notes else []
    sections += [_rate_section(done, fitted)] if len(fitted) > 0 else []
    planes = find_diagrams(cells)
    if planes:
        sections.append(_phase_section(planes))
    if len(done) > 0:
        drawn = set(fitted.series).union(*(p.cells.series for p in planes[:_MOST_DRAWN_PLANES]))
        sections.append(_mean_section(done, undrawn=done[~done.series.isin(drawn)]))
    if len(lost) > 0:
        lost = lost.assign(status=lost.status.mask(lost.collapsed, "collapsed"))
        shown = lost[["series", "n", "seed", "status", "error"]].astype("string").fillna("–")
        rows = shown.astype(str).to_numpy().tolist()
        sections.append(
            Section("Cells left out", table=[["Series", "n", "Seed", "Status", "Why"], *rows])
        )
    settings = Section(
        "Settings that all cells share", table=settings_table(results.summary["settings"])
    )
    return Page(
        results.summary["title"], findings, warnings + sweep_warnings(cells), [*sections, settings]
    )


def _interval(fit: Mapping[Any, Any], measure: str) -> str:
    slope, low, high = (fit[f"{measure}_{part}"] for part in ("slope", "low", "high"))
    if math.isnan(slope):
        return number(None)
    return f"{slope:.2f}" + ("" if math.isnan(low) else f" ({low:.2f} to {high:.2f})")


def _rate_section(cells: pd.DataFrame, slopes: pd.DataFrame) -> Section:
    has_depth, has_worst = (
        bool(slopes[n].notna().any()) for n in ("mean_depth", "worst_gap_slope")
    )
    measures = FITTED if has_worst else FITTED[:2]
    header = ["Series", "Gap", "Bound", *(_MEANS[name] for name in measures[1:]), "Cells left out"]
    header += ["Mean depth"] * has_depth
    rows = [
        [
            fit["series"],
            _interval(fit, "gap"),
            number(round(fit["bound_slope"], 3)),
            *(_interval(fit, name) for name in measures[1:]),
            f"{fit['left_out']} of {fit['cells']}",
            *[number(fit["mean_depth"])] * has_depth,
        ]
        for fit in slopes.to_dict("records")
    ]
    pictures = [
        Picture(
            "rates" if first == 0 else f"rates{first // len(COLOURS) + 1}",
            figures.rate_figure(cells, slopes[first : first + len(COLOURS)]),
            "Lines join the means and faint dots are single seeds. A dashed line has the slope of "
            "the paper's upper bound; its height, set at the first mean, has no meaning.",
        )
        for first in range(0, min(len(slopes), _MOST_DRAWN_SERIES), len(COLOURS))
    ]
    return Section(
        "Slopes against n",
        [_METHOD, *[f"{WORST_STABLE} {_BOUNDED}"] * has_worst],
        [header, *rows],
        pictures,
    )


def _phase_section(planes: list[PhaseDiagram]) -> Section:
    drawn, paragraphs = planes[:_MOST_DRAWN_PLANES], [_READING_PHASES]
    if len(drawn) < len(planes):
        paragraphs.append(
            f"These are the first {len(drawn)} of {len(planes):,}. To draw others, run a narrower "
            "spec with the same output folder: no cell is trained again."
        )
    pictures = [
        Picture(
            f"phases{place if place > 1 else ''}",
            figure,
            f"{plane.name}: {AXES[plane.up].lower()} against {AXES[plane.across].lower()}.",
        )
        for place, (plane, figure) in enumerate(zip(drawn, phase_figures(drawn), strict=True), 1)
    ]
    return Section("Phase diagrams", paragraphs, pictures=pictures)


def _mean_section(cells: pd.DataFrame, undrawn: pd.DataFrame) -> Section:
    """Tabulate every series, and draw those that no other figure shows."""
    shown = {name: label for name, label in _MEANS.items() if cells[name].notna().any()}
    means = cells.groupby(["series", "n"], sort=False)[list(shown)].mean().reset_index()
    rows = [[name, *map(number, values)] for name, *values in means.itertuples(index=False)]
    pictures = []
    if 0 < undrawn.series.nunique() <= _MOST_DRAWN_SERIES:
        places = {name: place for place, name in enumerate(means.series)}
        figure = figures.seeds_figure(undrawn, places)
        pictures.append(Picture("comparison", figure, "Each dot is one seed."))
    return Section(
        "Means over seeds", table=[["Series", "n", *shown.values()], *rows], pictures=pictures
    )
