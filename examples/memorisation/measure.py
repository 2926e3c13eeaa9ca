"""Trains on each data set with noisy labels, and writes a row for each run to a CSV file.

    python examples/memorisation/measure.py runs.csv

docs/rates.md has the protocol, and analyse.py reads the file. It needs scikit-learn, and
Fashion-MNIST from `apt install dataset-fashion-mnist`. The same command resumes.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from data_sets import Draw, real, synthetic
from torch import Tensor
from tqdm import tqdm

import beoskit as bk

STEP_SIZES = {400: (0.05, 0.2), 1000: (0.2,)}  # for each number of rows
SEEDS = (0, 1, 2)
WIDTH = 512
TIME = 200  # step size × steps
LOOKS = 40  # at each row's fit, in a run


def measure(draw: Draw, n: int, seed: int) -> list[dict]:
    """Return a row for each step size, or none if the data set has under n rows."""
    rng = np.random.default_rng([n, seed])
    x = torch.from_numpy(draw(n, rng)).double()
    if len(x) < n:
        return []
    x -= x.mean(0)
    x = (x / x.square().sum(1).mean().sqrt()).float()
    dim, hull = x.shape[1], bk.hull_distance(x)
    depth = bk.halfspace_depth(x, x, seed=seed).value
    of_rows = pd.DataFrame(
        {"hull": hull.value, "nearest": hull.nearest, "depth": depth, "norm": x.norm(dim=1)}
    )
    g = bk.scan_halfspaces(x, 0.3, directions=2000, seed=seed).g.mean.item()
    facts = {"features": dim, **of_rows.drop(columns="norm").mean(), "g": g}

    clean = bk.LinearTeacher.random(dim, seed=rng)(x)
    noise = torch.from_numpy(rng.choice([-1.0, 1.0], n)).float()
    start = bk.TwoLayerReLU.random(dim, WIDTH, seed=rng)
    return [
        {"lr": lr} | facts | fit(start, x, clean / clean.std(), noise, lr, of_rows)
        for lr in STEP_SIZES[n]
    ]


def fit(
    start: bk.TwoLayerReLU, x: Tensor, clean: Tensor, noise: Tensor, lr: float, rows: pd.DataFrame
) -> dict:
    """Train, and return the share of noise fitted and how each statistic ranks the early rows."""
    steps, shares = round(TIME / lr), []
    run = bk.train(
        start, x, clean + noise, lr=lr, steps=steps, loss="mse", clip=50, warmup=steps // 10,
        callback=lambda step: shares.append((step.network.predict(x) - clean) * noise),
        callback_every=steps // LOOKS,
    )  # fmt: skip
    # A row is memorised from the look after which half its noise stays fitted.
    looks_held = pd.Series((torch.stack(shares[::-1]) >= 0.5).cumprod(0).sum(0))
    varying = rows.loc[:, rows.nunique() > 1]
    early = varying.corrwith(looks_held, method="spearman").reindex(rows.columns)
    return {
        "is_sound": run.status == "completed" and not run.collapsed,
        "edge_ratio": bk.sharpness(run.network, x, clean + noise, loss="mse").value * lr / 2,
        "fitted": shares[-1].mean().item(),
        **early.add_prefix("early_"),
    }


def main() -> None:
    """Add to the file the runs that it lacks."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    options = parser.parse_args()
    if not options.fashion.is_dir():
        parser.error(
            "Install dataset-fashion-mnist, or give --fashion the folder of its idx files."
        )
    from_files = real(options.fashion)
    draws = synthetic() | from_files
    runs = pd.read_csv(options.out).to_dict("records") if options.out.exists() else []
    done = {(run["n"], run["seed"], run["data"]) for run in runs}
    for n, seed, name in tqdm(list(itertools.product(STEP_SIZES, SEEDS, draws))):
        if (n, seed, name) not in done:
            which = {"data": name, "is_real": name in from_files, "n": n, "seed": seed}
            runs += [which | run for run in measure(draws[name], n, seed)]
            pd.DataFrame(runs).to_csv(options.out, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
