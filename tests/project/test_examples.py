import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes, load_digits

from beoskit.experiments.sweeps.spec import read_spec
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name))

    return run


def test_monitor_your_loop(example):
    history = example("monitor_your_loop.py")["monitor"].history
    assert history.sharpness[-10:].mean() == pytest.approx(history.threshold[0], rel=0.1)
    assert Path("sharpness.png").exists()


def test_monitor_trainer(example):
    pytest.importorskip("transformers", exc_type=ImportError)
    found = example("monitor_trainer.py")
    logged = [row for row in found["trainer"].state.log_history if "edge/edge_ratio" in row]
    history = found["edge"].monitor.history[1:]
    assert [row["edge/edge_ratio"] for row in logged] == history.edge_ratio.tolist()
    assert history.batch_sharpness.notna().all()
    assert history.edge_ratio.iloc[-1] == 0  # the step size has fallen to 0


def test_monitor_lightning(example):
    pytest.importorskip("lightning")
    history = example("monitor_lightning.py")["module"].monitor.history[1:]
    logged = pd.read_csv("lightning_logs/version_0/metrics.csv")
    assert logged.step.tolist() == [25, 50, 75, 100]
    assert logged.edge_ratio.tolist() == pytest.approx(history.edge_ratio.tolist())
    assert history.batch_sharpness.notna().all()


@pytest.mark.slow
def test_edge_of_each_optimizer(example):
    runs = example("edge_of_each_optimizer.py", "300")["runs"]
    if hasattr(torch.optim, "Muon"):
        assert runs.pop("Muon").history.bounce[150:].median() == pytest.approx(1, abs=0.2)
    first, last = zip(
        *(run.history.edge_ratio.dropna().iloc[[0, -1]] for run in runs.values()), strict=True
    )
    assert all(end > 1.3 * start for start, end in zip(first, last, strict=True))
    assert last[1:3] == pytest.approx((1, 1), abs=0.1)
    assert Path("edge.png").exists()


def test_classifier_spectrum(example):
    trace = example("classifier_spectrum.py")["trace"]
    assert trace.value > 10 * trace.standard_error
    assert Path("spectrum.png").exists()


def test_penalties(example):
    errors = example("penalties.py")["errors"]
    unpenalised = errors.pop("none")
    assert max(errors.values()) < 0.8 * unpenalised


def test_central_flow(example):
    assert example("central_flow.py", "1")["central"].history["rank"].min() == 1
    assert Path("central_flow.png").exists()


def test_patches_or_images(example):
    digits = load_digits()
    np.save("images.npy", digits.images)
    np.save("labels.npy", digits.target)
    runs = example("patches_or_images.py", "images.npy", "labels.npy", "10")["runs"]
    dense, convolution = (part for _, part in runs.groupby("network", sort=False))
    assert runs.parameters.nunique() == 1
    assert convolution.hull.max() < dense.hull.min()
    assert convolution.g.min() > dense.g.max()


def test_your_table(example):
    load_diabetes(as_frame=True, scaled=False).frame.to_csv("t.csv", sep=";", decimal=",")
    certificate = example("your_table.py", "t.csv", "target")["certificate"]
    assert 0 < certificate.weighted_path_norm < certificate.tight_bound


@pytest.mark.parametrize("spec", sorted(EXAMPLES.glob("sweeps/*.toml")), ids=lambda path: path.name)
def test_the_specs_are_valid(spec):
    assert len(read_spec(spec).cells) >= 8
