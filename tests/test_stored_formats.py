"""Files that were written in each format version still open. Never rewrite those in stored/."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import beoskit as bk
from beoskit._base.files import FORMAT_VERSION
from beoskit.cli.main import main
from beoskit.experiments.sweeps import runners

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(STORED / f"version{request.param}", tmp_path / "copy")


def test_a_network_predicts_what_it_did(folder):
    table, saved = (
        pd.read_csv(STORED / "table.csv"),
        bk.load_network(folder / "run/network.safetensors"),
    )
    errors = (saved.predict(table).numpy() - table.y) / saved.transform.y_scale.item()
    assert (saved.feature_names, saved.target_name) == (["a", "b", "c"], "y")
    assert (errors**2).mean() / 2 == pytest.approx(
        pd.read_csv(folder / "run/history.csv").loss.iloc[-1], rel=1e-5
    )


def test_a_checkpoint_resumes(folder):
    data, seen = bk.read_dataset(STORED / "table.csv", "y"), []
    network = bk.TwoLayerReLU([[1, 0, 1], [0, 1, -1]], [0, 1], [1, -1], 0)
    options = {"lr": 0.001, "steps": 6, "momentum": 0.5, "sharpness_every": 1, "top_k": 2}
    resumed = bk.train(
        network,
        data.x,
        data.y,
        checkpoint=folder / "checkpoint.safetensors",
        callback=seen.append,
        **options,
    )
    assert seen[0].step == 3
    pd.testing.assert_frame_equal(
        resumed.history, bk.train(network, data.x, data.y, **options).history, rtol=1e-3
    )


def test_a_report_is_drawn(folder):
    assert main(["report", str(folder / "run")]) == 0
    assert "Predicting y in table.csv" in (folder / "run/report.html").read_text(encoding="utf-8")


def test_a_sweep_s_cells_are_not_run_again(folder, monkeypatch):
    monkeypatch.delattr(runners, "run_cell")
    spec = {"distribution": "sphere", "n": 8, "d": 3, "lr": 0.1, "steps": 5}
    assert bk.sweep(spec, out=folder / "sweep").cells.status.tolist() == ["completed"]
