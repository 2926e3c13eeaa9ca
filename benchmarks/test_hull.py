"""The distance to the hull, beside SciPy's non-negative least squares for each row."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import nnls

import beoskit as bk

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
ROWS = 1000
SCIPY_ROWS = range(0, ROWS, 40)  # all of them would take a minute


@cache
def fashion():
    if not FASHION.exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    x = bk.read_dataset(FASHION).x.numpy()
    return x / np.sqrt(x.var(axis=0).sum())


def by_nnls(x, row):
    """With a row of ones below the offsets, the solution is a multiple of the nearest weights."""
    system = np.ones((x.shape[1] + 1, len(x) - 1))
    np.subtract(x[:row].T, x[row, :, None], out=system[:-1, :row])
    np.subtract(x[row + 1 :].T, x[row, :, None], out=system[:-1, row:])
    weights = nnls(system, np.append(np.zeros(x.shape[1]), 1))[0]
    return np.linalg.norm(system[:-1] @ weights) / weights.sum()


@pytest.mark.parametrize("contender", ["beoskit", "scipy"])
@pytest.mark.parametrize("data", ["Fashion-MNIST", "sphere"])
def test_every_row(race, contender, data):
    x = (
        bk.Sphere(784).sample(ROWS, seed=0).double().numpy()
        if data == "sphere"
        else fashion()[:ROWS]
    )

    def ours():
        return bk.hull_distance(x).value[SCIPY_ROWS].tolist()

    def theirs():
        return [by_nnls(x, row) for row in SCIPY_ROWS]

    call, other, units = (
        (ours, theirs, ROWS) if contender == "beoskit" else (theirs, ours, len(SCIPY_ROWS))
    )
    job = f"hull distance for a row, {data}"
    race(job, contender, call, lambda found: check(found, other()), units=units)


def check(found, expected):
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_sample_against_all_of_fashion_mnist(note):
    x, start = fashion(), time.perf_counter()
    found = bk.hull_distance(x, rows=range(0, len(x), len(x) // ROWS))
    note(f"hull distance of {ROWS:,} rows among {len(x):,}: {time.perf_counter() - start:.1f} s")
    assert (found.upper - found.value <= 1e-3 * found.upper + 1e-9).all()
