"""Measures how much noise each data set lets a network fit, beside its geometry, into a CSV file.

    python examples/memorisation/measure.py runs.csv

docs/experiments.md has the method, and analyse.py reads it. It needs scikit-learn, and
Fashion-MNIST from `apt install dataset-fashion-mnist`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from data_sets import Draw, real, synthetic
from tqdm import tqdm

import beoskit as bk

ROWS, DRAWS, STEP_SIZES = 250, 12, (0.1, 0.4)
TIME = 400  # step size × steps


def measure(draw: Draw) -> list[dict]:
    """Return a row for each step size and network, with each statistic's mean and its ρ in rows."""
    x = torch.from_numpy(draw(ROWS, np.random.default_rng(0))).double()
    x -= x.mean(0)
    x = (x / x.square().sum(1).mean().sqrt()).float()
    hull, depth = bk.hull_distance(x), bk.halfspace_depth(x, x).value
    rows = pd.DataFrame(
        {"nearest": hull.nearest, "hull": hull.value, "depth": depth, "norm": x.norm(dim=1)}
    )
    g = bk.scan_halfspaces(x, 0.3, directions=2000).g.mean.item()
    facts = {"features": x.shape[1], **rows.drop(columns="norm").mean(), "g": g}
    varying, found = rows.loc[:, rows.std() > 1e-5], []
    for lr in STEP_SIZES:
        result = bk.memorisation(x, lr=lr, draws=DRAWS, steps=round(TIME / lr))
        for network in ("descent", "stable"):
            shares = pd.Series(getattr(result, network))
            # Where all the noise is fitted, the rows have no order.
            ranked = varying if shares.mean() < 0.99 else varying[[]]
            within = ranked.corrwith(shares, method="spearman").reindex(rows.columns)
            fitted = {"fitted": shares.mean(), "error": getattr(result, f"{network}_error")}
            found += [{"lr": lr, "network": network, **fitted, **facts, **within.add_prefix("in_")}]
    return found


def main() -> None:
    """Measure every data set."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = parser.parse_args()
    if not options.fashion.is_dir():
        parser.error(
            "Install dataset-fashion-mnist, or give --fashion the folder of its idx files."
        )
    from_files, runs = real(options.fashion), []
    for name, draw in tqdm((synthetic() | from_files).items()):
        runs += [{"data": name, "is_real": name in from_files} | run for run in measure(draw)]
        pd.DataFrame(runs).to_csv(options.out, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
