"""The commands on a pretend device that refuses float64."""

import json
from pathlib import Path

import numpy as np
import pytest

import beoskit as bk
from emulator import pretend_gpu

SPEC = 'distribution = "sphere"\nn = 9\nd = 2\nwidth = 8\nlr = 0.1\nsteps = 3\ndepth = true\n'


@pytest.fixture(autouse=True)
def mps(monkeypatch, no_figures):
    with pretend_gpu.install_mps(monkeypatch):
        yield


def test_a_run_and_its_geometry(beoskit):
    x = bk.Gaussian(2).sample(40, seed=0).numpy()
    np.savetxt("t.csv", np.column_stack([x, x[:, 0]]), delimiter=",", header="a,b,y", comments="")
    summaries = []
    for device in ("mps", "cpu"):
        options = f"--steps 3 --width 8 --no-progress --device {device} --out {device}"
        assert beoskit(f"run t.csv --target y {options}").status == 0
        summaries.append(json.loads(Path(device, "summary.json").read_text()))
    found, expected = summaries
    assert found["train_mse"] == pytest.approx(expected["train_mse"], rel=1e-4)
    assert found["geometry"]["mean_depth"] == pytest.approx(expected["geometry"]["mean_depth"])


def test_a_sweep(beoskit):
    Path("s.toml").write_text(SPEC)
    assert beoskit("sweep s.toml --device mps --no-progress --out a").status == 0
    assert "completed" in Path("a/results.csv").read_text()
