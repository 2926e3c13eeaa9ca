"""What version 0.3.0 wrote still opens, and means the same. Never rewrite the files in stored/."""

import shutil

import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit.experiments.sweeps import runners
from support.paths import STORED
from support.stored_runs import checkpointed_run


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "version3", tmp_path / "copy")


def test_a_convolution(folder):
    network = bk.load_network(folder / "convolution.safetensors").network
    # Both filters are [1, -1] with a stride of 2, and the second has a bias of 1.
    assert network(torch.tensor([[[3.0, 1.0, 0.0, 4.0]]])).tolist() == [[1.0, 1.5]]


def test_a_classifier_reads_its_raw_table(folder):
    table = pd.read_csv(folder / "towns.csv")
    saved = bk.load_network(folder / "run/network.safetensors")
    assert saved.classify(table) == table.kind.tolist()


@pytest.mark.parametrize("name", ["kernels", "adam_on_kernels"])
def test_a_checkpoint_resumes(folder, name):
    seen = []
    resumed = checkpointed_run(name, 7, folder / f"{name}.safetensors", callback=seen.append)
    assert seen[0].step == 4
    fresh = checkpointed_run(name, 7, None)
    pd.testing.assert_frame_equal(resumed.history, fresh.history, rtol=2e-3)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("run", "accuracy is 100.0%"),
        ("geometry", "Given random labels on 60"),
        ("sweep", "1 of 1 cells"),
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_a_report_is_drawn(beoskit, folder, name, words):
    assert words in beoskit(f"report {folder / name}").out


@pytest.mark.usefixtures("no_figures")
def test_a_sweep_s_cell_is_not_run_again(folder, monkeypatch):
    monkeypatch.delattr(runners, "run_cell")
    before = pd.read_csv(folder / "sweep/results.csv")
    cells = bk.sweep(folder / "sweep.toml", out=folder / "sweep").cells
    assert cells.worst_gap.tolist() == pytest.approx(before.worst_gap.tolist())


def test_a_monitor_s_state(folder):
    model = torch.nn.Linear(1, 1)
    monitor = bk.SharpnessMonitor(model, [[1.0]], [0.0], loss="mse")
    monitor.load_state_dict(torch.load(folder / "monitor.pt"))
    assert monitor.history.step.tolist() == [0, 1]
    assert monitor.history.edge_ratio.tolist() == pytest.approx([0.2, 0.2])
