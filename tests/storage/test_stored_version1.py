"""What each release wrote still opens, and means the same. Never rewrite the files in stored/."""

import json
import shutil
from dataclasses import dataclass

import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit._base import formats
from beoskit.cli.main import main
from beoskit.experiments.results import Results
from beoskit.experiments.sweeps import runners, spec
from beoskit.report.page import Page
from beoskit.training import train
from beoskit.workflows.report import _PAGES
from support.paths import STORED

DATA = bk.read_dataset(STORED / "table.csv", "y")
ONE_CELL = {"distribution": "sphere", "n": 8, "d": 3, "lr": 0.1, "steps": 5}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("beoskit.report.page._saved", lambda *_: b"")
    return shutil.copytree(STORED / "version1", tmp_path / "copy")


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


def test_a_float64_run_gives_the_released_numbers(folder):
    transform = bk.Standardizer.fit(DATA.x, DATA.y)
    x, y = transform.inputs(DATA.x), transform.labels(DATA.y)
    run = bk.train(
        bk.TwoLayerReLU.random(3, 5, seed=1, dtype=x.dtype), x, y, lr=0.2, steps=12, momentum=0.5,
        weight_decay=0.01, warmup=3, clip=0.5, sharpness_every=3, sharpness_tol=1e-10,
    )  # fmt: skip
    points = bk.BallMixture.random(3, m=2, components=2, seed=2).sample(6, seed=3, dtype=x.dtype)

    def scan(x, kind):
        return bk.scan_halfspaces(x, [0.0, 0.3], directions=50, kind=kind, seed=6).g.mean.tolist()

    found = {
        "history": run.history[["loss", "gradient_norm", "lr"]].to_dict("list"),
        "sharpness": run.history.sharpness.dropna().tolist(),
        "predictions": run.network(x).tolist(),
        "weighted_path_norm": bk.weighted_path_norm(run.network, x),
        "sample": points.flatten().tolist(),
        "labels": bk.add_noise(bk.QuadraticTeacher.random(3, seed=4)(points), 0.5, seed=5).tolist(),
        "scans": {kind: scan(x, kind) for kind in ("uniform", "whitened", "data")},
        "wide_scan": scan(x.T, "whitened"),
        "trace": bk.estimate_trace(bk.Hessian(run.network, x, y), probes=5, seed=7).value,
    }
    released = json.loads((folder / "float64_run.json").read_text())
    torch.testing.assert_close(found, released, rtol=1e-10, atol=0)

    pickled = torch.load(folder / "network.pt", weights_only=False)
    for predictions in (pickled(x), pickled.predict(x)):
        assert predictions.tolist() == pytest.approx(released["predictions"], rel=1e-10)


def resume(folder=None, **more):
    network = bk.TwoLayerReLU([[1, 0, 1], [0, 1, -1]], [0, 1], [1, -1], 0)
    options = {"lr": 0.001, "steps": 6, "momentum": 0.5, "sharpness_every": 1, "top_k": 2}
    checkpoint = folder and folder / "checkpoint.safetensors"
    return bk.train(network, DATA.x, DATA.y, checkpoint=checkpoint, **options, **more)


def test_a_checkpoint_resumes(folder):
    seen = []
    resumed = resume(folder, callback=seen.append)
    assert seen[0].step == 3
    fresh = resume().history.drop(columns="bounce")  # which came later
    pd.testing.assert_frame_equal(resumed.history[fresh.columns], fresh, rtol=1e-3)


def test_a_command_s_checkpoint_is_extended(folder):
    place = folder / "resumable_run"
    before = pd.read_csv(place / "history.csv").loss.tolist()
    options = "--target y --width 4 --steps 9 --lr 0.1 --momentum 0.5 --checkpoint-every 3"
    assert main(["run", str(STORED / "table.csv"), *options.split(), "--out", str(place)]) == 0
    after = pd.read_csv(place / "history.csv").loss.tolist()
    assert (after[:6], len(after)) == (before[:6], 10)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("run", "Predicting y in table.csv"),
        ("diverged_run", "The run diverged at step 2."),
        ("geometry", "a single neuron can cut off 91.7% of the rows"),
        ("reproduce", "claims hold in this run"),
        ("sweep", "1 of 1 cells completed."),
        ("mixed_sweep", "8 of 10 cells completed, of which 2 collapsed."),
    ],
)
def test_a_report_is_drawn(folder, name, words):
    assert main(["report", str(folder / name)]) == 0
    assert words in (folder / name / "report.html").read_text(encoding="utf-8")


def test_a_sweep_s_cells_are_not_run_again(folder, monkeypatch):
    monkeypatch.delattr(runners, "run_cell")
    assert bk.sweep(ONE_CELL, out=folder / "sweep").cells.status.tolist() == ["completed"]

    before = pd.read_csv(folder / "mixed_sweep/results.csv")
    with pytest.warns(bk.BeoskitWarning, match="2 of 10 cells collapsed"):
        cells = bk.sweep(STORED / "sweep.toml", out=folder / "mixed_sweep").cells
    pd.testing.assert_frame_equal(cells[["gap", "seconds"]], before[["gap", "seconds"]])
    assert cells.collapsed.tolist() == [False] * 8 + [True] * 2


@pytest.mark.filterwarnings("ignore::beoskit.BeoskitWarning")
def test_a_sweep_run_anew_gives_the_stored_results(folder, monkeypatch):
    monkeypatch.setitem(_PAGES, "sweep", lambda _: Page("", [], [], []))
    stored = Results.read(folder / "mixed_sweep").tables["results"]
    bk.sweep(STORED / "sweep.toml", out=folder / "anew")
    anew = Results.read(folder / "anew").tables["results"]
    assert set(stored) == set(anew)
    assert anew.series.tolist() == stored.series.tolist()
    # The last four diverge or die, which amplifies rounding.
    compared = anew.columns.drop(["seconds", "shared_rows", "error", "edge_ratio"])
    pd.testing.assert_frame_equal(anew[compared][:6], stored[compared][:6], rtol=1e-4)
    # The stored ratios do not allow for clipping, which acts on the last two.
    pd.testing.assert_series_equal(anew.edge_ratio[:8], stored.edge_ratio[:8], rtol=1e-2)


def with_a_later_setting(monkeypatch, module, name, value):
    @dataclass(frozen=name == "Cell")
    class Later(getattr(module, name)):
        novelty: float = 0.0

    monkeypatch.setattr(module, name, lambda **given: Later(**given, novelty=value))


def test_a_later_setting_and_an_earlier_checkpoint(folder, monkeypatch):
    with monkeypatch.context() as later:
        with_a_later_setting(later, train, "TrainSettings", 0.5)
        with pytest.raises(bk.InputError, match=r"novelty is 0\.5 but was at its default"):
            resume(folder)
        resume(folder / "new")
    with pytest.raises(bk.InputError, match=r"novelty is at its default but was 0\.5"):
        resume(folder / "new")
    with_a_later_setting(monkeypatch, train, "TrainSettings", 0.0)
    seen = []
    resume(folder, callback=seen.append)
    assert seen[0].step == 3


@pytest.mark.parametrize(("value", "is_stored"), [(0.0, True), (0.5, False)])
def test_a_later_setting_and_an_earlier_cell(folder, monkeypatch, value, is_stored):
    with_a_later_setting(monkeypatch, spec, "Cell", value)
    (cell,) = spec.read_spec(ONE_CELL).cells
    assert (folder / f"sweep/cells/{cell.key}.json").exists() == is_stored


def test_each_kind_has_its_own_version_and_migrations(folder, monkeypatch):
    def rename_target(content):
        return content[0], content[1] | {"target_name": "migrated"}

    monkeypatch.setitem(
        formats.MIGRATIONS, "network", [*formats.MIGRATIONS["network"], rename_target]
    )
    monkeypatch.setitem(formats.MIGRATIONS, "neurons", [lambda table: table.assign(age=1)])
    monkeypatch.setitem(formats.MIGRATIONS, "summary", [lambda facts: facts | {"age": 1}])
    assert bk.load_network(folder / "run/network.safetensors").target_name == "migrated"
    results = Results.read(folder / "run")
    assert "age" in results.summary
    assert [name for name, table in results.tables.items() if "age" in table] == ["neurons"]

    results.write(folder / "run")
    versions = [pd.read_csv(folder / f"run/{n}.csv").format_version[0] for n in results.tables]
    assert versions == [1, 2, 1, 1]
