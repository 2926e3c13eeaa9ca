"""Prints the tables of the study in docs/experiments.md, and draws its figure.

python examples/memorisation/analyse.py runs.csv figure.png
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata

import beoskit as bk

RESAMPLINGS = 10_000
NAMES = {
    "nearest": "Distance to the nearest row",
    "hull": "Distance to the hull",
    "depth": "Depth",
    "g": "g at t = 0.3",
    "features": "Features",
    "norm": "Norm",
}
NETWORKS = {"descent": "Descent", "stable": "Worst stable"}
# With the sign that each is expected to have.
ACROSS = {"nearest": 1, "hull": 1, "depth": -1, "g": -1, "features": 1}
WITHIN = {"nearest": 1, "hull": 1, "depth": -1, "norm": 1}


def resampled(values: pd.Series) -> np.ndarray:
    """Return a row for each resampling of the data sets. The first is the sample itself."""
    drawn = np.random.default_rng(0).integers(len(values), size=(RESAMPLINGS, len(values)))
    return np.vstack([values, values.to_numpy()[drawn]])


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Correlate the ranks of each pair of rows. A constant row has 0."""
    a, b = (rankdata(each, axis=1) - (each.shape[1] + 1) / 2 for each in (a, b))
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1)).clip(min=1e-9)


def across(runs: pd.DataFrame, name: str) -> np.ndarray:
    """Return a statistic's ρ with the noise fitted, over the data sets."""
    return spearman(ACROSS[name] * resampled(runs[name]), resampled(runs.fitted.round(2)))


def within(runs: pd.DataFrame, name: str) -> np.ndarray:
    """Return the mean over data sets of a statistic's ρ with each row's share."""
    return WITHIN[name] * resampled(runs[f"in_{name}"].dropna()).mean(1)


def show(title: str, runs: pd.DataFrame, statistic: Callable, names: dict[str, int]) -> None:
    """Print a Markdown table of values with their 95% intervals, for each condition."""
    parts = {f"{NETWORKS[n]}, η = {lr}": part for (n, lr), part in runs.groupby(["network", "lr"])}
    print(f"\n| {title} | {' | '.join(parts)} |\n|{'---|' * (len(parts) + 1)}")
    for name in names:
        values = [statistic(part, name) for part in parts.values()]
        cells = [
            f"{v[0]:.2f} ({np.quantile(v, 0.025):.2f}, {np.quantile(v, 0.975):.2f})" for v in values
        ]
        print(f"| {NAMES[name]} | {' | '.join(cells)} |".replace("-", "−"))


def draw(runs: pd.DataFrame, path: Path) -> None:
    """Plot the noise fitted at the larger step size. Real data sets have filled points."""
    with bk.plot_style():
        figure = Figure(figsize=(7.5, 2.6), layout="constrained")
        axes = figure.subplots(1, 4, sharey=True)
        for ax, name in zip(axes, ACROSS, strict=False):
            for index, (network, label) in enumerate(NETWORKS.items()):
                rows = runs[(runs.network == network) & (runs.lr == runs.lr.max())]
                faces = np.where(rows.is_real, f"C{index}", "none")
                ax.scatter(rows[name], rows.fitted, 12, fc=faces, ec=f"C{index}", label=label)
            ax.set(xlabel=NAMES[name], xscale="log" if name in ("depth", "g") else "linear")
        axes[0].set(ylabel="Share of the noise fitted", ylim=(0, 1.05))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
        figure.savefig(path)


def main() -> None:
    """Analyse a file that measure.py wrote."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path)
    parser.add_argument("figure", type=Path, nargs="?")
    options = parser.parse_args()
    runs = pd.read_csv(options.runs)
    show("Across data sets", runs, across, ACROSS)
    show("Within a data set", runs, within, WITHIN)
    if options.figure:
        draw(runs, options.figure)


if __name__ == "__main__":
    main()
