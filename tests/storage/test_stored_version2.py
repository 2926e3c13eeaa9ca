"""What version 0.2.0 wrote still opens, and means the same. Never rewrite the files in stored/."""

import shutil

import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit._base.formats import MIGRATIONS
from beoskit.cli.main import main
from beoskit.experiments.sweeps import runners
from support.paths import STORED
from support.stored_runs import CHECKPOINTED, DATA, checkpointed_run


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "version2", tmp_path / "copy")


def test_there_is_a_file_of_every_kind(folder):
    assert set(MIGRATIONS) - {path.stem for path in folder.rglob("*")} == {"cell", "noise"}
    assert len(list(folder.glob("sweep/cells/*.json"))) == 2


def test_networks(folder):
    saved = bk.load_network(folder / "network.safetensors").network
    for network in (saved, torch.load(folder / "network.pt", weights_only=False)):
        assert network([[2, 4, 1]]).tolist() == [3 - 2 * 2]
        assert [part.requires_grad for part in network.parameters()] == [True, False, True]

    of_run, history = (
        bk.load_network(folder / "run/network.safetensors"),
        folder / "run/history.csv",
    )
    errors = (of_run.predict(DATA.x) - DATA.y) / of_run.transform.y_scale
    last = pd.read_csv(history).iloc[-1]
    assert errors.square().sum() == pytest.approx(20 * last.loss + 2 * last.heldout_mse, rel=1e-5)


@pytest.mark.parametrize("name", CHECKPOINTED)
def test_a_checkpoint_resumes(folder, name):
    seen = []
    resumed = checkpointed_run(name, 7, folder / f"{name}.safetensors", callback=seen.append)
    assert seen[0].step == 4
    fresh = checkpointed_run(name, 7, None).history.drop(columns="bounce")  # which came later
    pd.testing.assert_frame_equal(resumed.history[fresh.columns], fresh, rtol=2e-3)
    assert resumed.history.bounce[5:].notna().all()
    if name == "critical":  # which was then recorded for such an optimizer unasked
        assert resumed.history.critical_sharpness[1:4].notna().all()


@pytest.mark.usefixtures("no_figures")
def test_a_command_s_checkpoint_is_extended(folder):
    before = pd.read_csv(folder / "run/history.csv").loss.tolist()
    options = "--target y --width 4 --steps 9 --lr 0.1 --momentum 0.5 --checkpoint-every 3 --out"
    assert main(["run", str(STORED / "table.csv"), *options.split(), str(folder / "run")]) == 0
    after = pd.read_csv(folder / "run/history.csv").loss.tolist()
    assert (after[:6], len(after)) == (before[:6], 10)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("run", "its sharpness averaged 1.29"),
        ("diverged_run", "The run diverged at step 2."),
        ("plane", "can cut 66.7% of the rows off"),
        ("images", "can cut 100.0% of the rows off"),
        ("comparison", "From the most isolated rows to the least"),
        ("reproduce", "claims hold in this run"),
        ("sweep", "2 of 2 cells completed."),
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_a_report_is_drawn(folder, name, words):
    assert main(["report", str(folder / name)]) == 0
    assert words in (folder / name / "report.html").read_text(encoding="utf-8")


def test_a_sweep_s_cells_are_not_run_again(folder, monkeypatch):
    monkeypatch.delattr(runners, "run_cell")
    before = pd.read_csv(folder / "sweep/results.csv")
    cells = bk.sweep(STORED / "any_model_sweep.toml", out=folder / "sweep").cells
    pd.testing.assert_frame_equal(cells[["gap", "seconds"]], before[["gap", "seconds"]])
