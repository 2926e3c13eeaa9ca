"""The study of docs/experiments.md runs, and the manual quotes what its stored runs show."""

import importlib

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from support.paths import ROOT

STUDY = ROOT / "examples/memorisation"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    return importlib.import_module


def test_a_sphere_has_more_noise_fitted_than_lines(script, monkeypatch):
    measure, draws = script("measure"), script("data_sets").synthetic()
    for name, value in {"ROWS": 60, "DRAWS": 3, "STEP_SIZES": [0.4], "TIME": 100}.items():
        monkeypatch.setattr(measure, name, value)
    (sphere, _), (lines, stable) = (
        measure.measure(draws[n]) for n in ("sphere, d = 20", "20 lines")
    )
    assert min(sphere["fitted"], stable["fitted"]) > lines["fitted"] + 0.2
    assert lines["in_hull"] > 0
    assert [*sphere] == pd.read_csv(STUDY / "runs.csv").columns[2:].tolist()


def test_the_correlation_is_scipy_s(script):
    a, b = np.array([[1, 2, 2, 5, 4]]), np.array([[3, 1, 4, 9, 4]])
    assert script("analyse").spearman(a, b) == pytest.approx([spearmanr(a[0], b[0]).statistic])


def test_the_manual_quotes_the_runs(script, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["analyse.py", str(STUDY / "runs.csv")])
    script("analyse").main()
    tables = capsys.readouterr().out.strip().split("\n\n")
    assert [table in (ROOT / "docs/experiments.md").read_text("utf-8") for table in tables] == [
        True
    ] * 2
