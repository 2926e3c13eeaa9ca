"""Prints the tables of the study in docs/rates.md, and draws its figure.

python examples/memorisation/analyse.py runs.csv figure.png
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata

import beoskit as bk

RESAMPLINGS = 10_000
NAMES = {
    "nearest": "Nearest neighbour",
    "hull": "Hull distance",
    "depth": "Depth",
    "g": "g at t = 0.3",
    "features": "Features",
    "norm": "Norm",
}
# With the sign that each is expected to have.
ACROSS = {"nearest": 1, "hull": 1, "depth": -1, "g": -1, "features": 1}
WITHIN = {"hull": 1, "nearest": 1, "depth": -1, "norm": 1}
# Of the nearest-neighbour distance. The commands' verdicts use these, chosen after the runs.
BANDS = {"under 0.35": 0.35, "0.35 to 0.65": 0.65, "over 0.65": np.inf}
CLOSE = 0.1


def resamplings(count: int) -> np.ndarray:
    """Return rows of indices. The first is the sample itself."""
    drawn = np.random.default_rng(0).integers(count, size=(RESAMPLINGS, count))
    return np.vstack([np.arange(count), drawn])


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Correlate each pair of rows, without their NaNs. A constant row has 0."""
    ranks = [rankdata(each, axis=1, nan_policy="omit") for each in (a, b)]
    a, b = (np.nan_to_num(each - np.nanmean(each, axis=1, keepdims=True)) for each in ranks)
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1)).clip(min=1e-9)


def interval(values: np.ndarray) -> str:
    """Show the sample's value, and the middle 95% of the resampled ones."""
    low, high = np.nanquantile(values[1:], [0.025, 0.975])
    return f"{values[0]:.2f} ({low:.2f}, {high:.2f})".replace("-", "−") if values.any() else ""


def across(means: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each statistic's ρ with the noise fitted, and how far it is behind the best."""
    wide = means.pivot(index="data", columns="condition", values=[*ACROSS, "fitted"])
    picks, found = resamplings(len(wide)), {}
    for name, sign in ACROSS.items():
        each = {
            condition: spearman(sign * wide[name, condition].to_numpy()[picks], y.to_numpy()[picks])
            for condition, y in wide["fitted"].items()
        }
        found[NAMES[name]] = each | {"Mean": np.mean(list(each.values()), axis=0)}
    return with_shortfall(found, "Mean")


def within(means: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the mean over data sets of each statistic's ρ with being memorised early."""
    early = means.groupby("data")[[f"early_{name}" for name in WITHIN]].mean() * [*WITHIN.values()]
    picks = resamplings(len(early))
    found = {
        NAMES[name]: {"Mean": pd.DataFrame(early[f"early_{name}"].to_numpy()[picks]).mean(axis=1)}
        for name in WITHIN
    }
    positive = [f"{(values > 0).sum()} of {values.count()}" for _, values in early.items()]
    return with_shortfall(found, "Mean").assign(Positive=positive)


def with_shortfall(found: dict[str, dict[str, np.ndarray]], column: str) -> pd.DataFrame:
    """Give each statistic a row of intervals, and one for its paired difference from the best."""
    best = max((row[column] for row in found.values()), key=lambda values: values[0])
    rows = {name: row | {"Behind the best": best - row[column]} for name, row in found.items()}
    return pd.DataFrame.from_dict(rows, orient="index").map(interval)


def bands(means: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the least and the most noise fitted in each band."""
    band = pd.cut(means.nearest, [0, *BANDS.values()], labels=[*BANDS])
    fitted = means.fitted.groupby([band, means.condition], observed=True)
    return fitted.apply(lambda each: f"{each.min():.0%} to {each.max():.0%}").unstack()


def pairs(means: pd.DataFrame) -> pd.DataFrame:
    """Tabulate how often the more isolated of two data sets fitted more noise."""
    both = [
        (abs(a.nearest - b.nearest) < CLOSE, (a.nearest - b.nearest) * (a.fitted - b.fitted) > 0)
        for _, rows in means.groupby("condition", observed=True)
        for a, b in itertools.combinations(rows.itertuples(), 2)
    ]
    right = pd.DataFrame(both).groupby(0)[1].agg(lambda each: f"{each.sum()} of {len(each)}")
    return right.rename({True: f"under {CLOSE}", False: "more"}).to_frame("In that order")


def draw(means: pd.DataFrame, path: Path) -> None:
    """Plot the noise fitted against each statistic. Real data sets have filled points."""
    with bk.plot_style():
        figure = Figure(figsize=(7, 2.6), layout="constrained")
        axes = figure.subplots(1, 4, sharey=True)
        for ax, name in zip(axes, ACROSS, strict=False):
            for index, (condition, rows) in enumerate(means.groupby("condition", observed=True)):
                colour = f"C{index}"
                faces = np.where(rows.is_real, colour, "none")
                ax.scatter(
                    rows[name], rows.fitted, 12, fc=faces, ec=colour, lw=0.7, label=condition
                )
            ax.set(xlabel=NAMES[name], xscale="log" if name in ("depth", "g") else "linear")
        axes[0].set(ylabel="Share of the noise fitted", ylim=(0, 1.05))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        figure.savefig(path)


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table as Markdown."""
    print(f"\n| {title} | {' | '.join(table.columns)} |\n|{'---|' * (table.shape[1] + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(row)} |")


def main() -> None:
    """Analyse the runs that neither diverged nor collapsed."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path)
    parser.add_argument("figure", type=Path, nargs="?")
    options = parser.parse_args()
    runs = pd.read_csv(options.runs)
    print(f"{(~runs.is_sound).sum()} of {len(runs)} runs diverged or collapsed.")
    names = [f"n = {n}, η = {lr}" for n, lr in zip(runs.n, runs.lr, strict=True)]
    runs["condition"] = pd.Categorical(names, dict.fromkeys(names))
    means = (
        runs[runs.is_sound]
        .groupby(["data", "is_real", "condition"], observed=True)
        .mean()
        .reset_index()
    )
    for title, part in {"all": means, "real": means[means.is_real]}.items():
        show(f"Across {title} data sets", across(part))
        show(f"Within {title} data sets", within(part))
    show("Nearest neighbour", bands(means))
    show("Pairs that differ by", pairs(means))
    if options.figure:
        draw(means, options.figure)


if __name__ == "__main__":
    main()
