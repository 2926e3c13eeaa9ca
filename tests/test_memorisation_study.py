"""The study of docs/rates.md runs, and the verdicts quote what its stored runs show."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from beoskit.experiments import standing

ROOT = Path(__file__).parent.parent
STUDY = ROOT / "examples/memorisation"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    return importlib.import_module


def test_a_sphere_has_more_noise_fitted_than_lines(script, monkeypatch):
    measure, draws = script("measure"), script("data_sets").synthetic()
    monkeypatch.setattr(measure, "STEP_SIZES", {80: [0.2]})
    monkeypatch.setattr(measure, "TIME", 40)
    (sphere,), (lines,) = (measure.measure(draws[n], 80, 0) for n in ("sphere, d = 20", "20 lines"))
    assert sphere["fitted"] > lines["fitted"] + 0.2
    assert lines["early_hull"] > 0
    assert [*sphere] == pd.read_csv(STUDY / "runs.csv").columns[4:].tolist()


def test_the_correlation_is_scipy_s(script):
    a, b = np.array([[1, 2, 2, np.nan, 5, 4]]), np.array([[3, 1, 4, np.nan, 9, 4]])
    expected = spearmanr(a[0], b[0], nan_policy="omit").statistic
    assert script("analyse").spearman(a, b) == pytest.approx([expected])


def test_the_manual_and_the_verdicts_quote_the_runs(script, monkeypatch, capsys):
    analyse = script("analyse")
    monkeypatch.setattr(analyse, "RESAMPLINGS", 2)
    monkeypatch.setattr("sys.argv", ["analyse.py", str(STUDY / "runs.csv")])
    analyse.main()
    tables = [part.splitlines()[2:] for part in capsys.readouterr().out.split("\n\n")[1:]]
    across, within, *_, bands, _ = tables
    for line in across[:2]:
        assert line.split("|")[5].split()[0] in standing.EVIDENCE_ACROSS
    assert within[0].split("|")[2].split()[0] in standing.EVIDENCE_WITHIN
    assert "\n".join(bands) in (ROOT / "docs/rates.md").read_text("utf-8")
    assert [*analyse.BANDS.values()][:2] == [standing.CLOSE_BELOW, standing.FAR_ABOVE]
    assert analyse.CLOSE == standing.TOO_CLOSE_TO_CALL
