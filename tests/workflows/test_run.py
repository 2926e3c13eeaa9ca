import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit._kernels.backends import cuda_module
from beoskit.experiments import table_study

QUICK = "run diabetes.csv --target target --steps 20 --width 16 --no-progress"


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_the_defaults_work_on_a_table_in_raw_units(beoskit, diabetes):
    done = beoskit("run diabetes.csv --target Target")
    folder = Path("results/diabetes")
    summary, history = summary_of(folder), pd.read_csv(folder / "history.csv")
    assert done.status == 0
    assert "5000/5000" in done.err
    assert "at the edge of stability" in done.out

    assert (summary["rows"], summary["features"], summary["heldout_rows"]) == (442, 10, 88)
    assert summary["final_loss"] == pytest.approx(history.loss.iloc[-1])
    assert summary["final_loss"] < summary["initial_loss"] / 2
    assert summary["sharpness"] == pytest.approx(summary["threshold"], rel=0.1)
    assert 0 < summary["weighted_path_norm"] < summary["bound"]
    assert (summary["format_version"], history.format_version[0]) == (3, 1)

    saved = bk.load_network(folder / "network.safetensors")
    errors = (saved.predict(diabetes).numpy() - diabetes.target) / saved.transform.y_scale.item()
    both = 354 * 2 * history.loss.iloc[-1] + 88 * history.heldout_mse.iloc[-1]
    assert (errors**2).sum() == pytest.approx(both, rel=1e-4)

    course = summary["verdicts"]["course"]
    assert (course["label"], summary["best_step"] < 200) == ("rising", True)
    assert summary["best_heldout_mse"] < 0.6 * summary["heldout_mse"]
    assert course["text"] in done.out

    page = (folder / "report.html").read_text()
    assert "RMS norm of 1" in page
    assert "Dots are the trained neurons" in page
    sources = re.findall(r'(?:src|href)="(.{5})', page)
    assert sources == ["data:"] * len(list(folder.glob("figures/*.png")))
    assert len(list(folder.glob("figures/*.pdf"))) == len(sources) >= 4


@pytest.mark.usefixtures("no_figures")
def test_digits_are_learnt_and_noise_is_memorised(beoskit, digits):
    noise = np.random.default_rng(0).standard_normal(200)
    np.savez("noise.npz", x=digits.iloc[:200, :64], y=noise)
    assert beoskit("run noise.npz --steps 4000 --out noise").status == 0
    assert beoskit("run digits.csv --target target --positive 0 --steps 500 --out zero").status == 0
    assert summary_of("noise")["verdicts"]["memorisation"]["label"] == "memorises"
    assert summary_of("zero")["verdicts"]["memorisation"]["label"] == "generalises"
    assert summary_of("zero")["features"] == 64


@pytest.mark.usefixtures("no_figures")
def test_a_small_step_stays_below_the_edge(beoskit, diabetes):
    done = beoskit(f"{QUICK} --lr 1e-4 --out a")
    assert "below the edge" in done.out
    assert "learnt little" in done.out
    assert done.err == ""


@pytest.mark.usefixtures("no_figures")
def test_warnings(beoskit, diabetes):
    done = beoskit("run diabetes.csv --target target --steps 99 --lr 1.5 --clip 3 --out a")
    for warning in ("starts above the threshold", "Clipping shortened", "neurons are dead"):
        assert warning in done.err
        assert warning in Path("a/report.html").read_text()


def test_a_diverged_run_is_reported_and_fails(beoskit, diabetes):
    done = beoskit(f"{QUICK} --lr 1e4 --clip inf --no-standardize --out a")
    assert done.status == 1
    assert re.fullmatch(r"error: Training diverged. Lower --lr.*report.html.\n", done.err)
    assert (summary_of("a")["status"], summary_of("a")["bound"]) == ("diverged", None)
    assert bk.load_network("a/network.safetensors").transform is None


@pytest.mark.usefixtures("no_figures")
def test_a_collapsed_run_says_so(beoskit, diabetes):
    done = beoskit(f"{QUICK} --lr 10 --out a")
    assert done.err.count("only clipping keeps it finite") == 1
    assert "cannot be told: the run collapsed" in done.out
    assert summary_of("a")["collapsed"]


@pytest.mark.usefixtures("no_figures")
def test_repeated_rows_that_are_held_out(beoskit, diabetes):
    pd.concat([diabetes[:2]] * 25).to_csv("diabetes.csv", index=False)
    assert "10 of the 10 held-out rows are also training rows" in beoskit(QUICK).err


@pytest.mark.usefixtures("no_figures")
def test_a_folder_has_one_writer(beoskit, diabetes, monkeypatch):
    others = []

    def meanwhile(*arguments, **options):
        monkeypatch.setattr(table_study, "train", bk.train)
        for line in (QUICK, f"{QUICK} --overwrite", "geometry diabetes.csv --overwrite"):
            others.append(beoskit(f"{line} --seed 1 --out a").err)
        return bk.train(*arguments, **options)

    monkeypatch.setattr(table_study, "train", meanwhile)
    assert beoskit(f"{QUICK} --out a").status == 0
    assert others == ["error: Another command is writing a. Wait, or choose another --out.\n"] * 3
    assert summary_of("a")["settings"]["seed"] == 0


@pytest.mark.usefixtures("no_figures")
def test_the_network_outlives_an_analysis_that_runs_out_of_memory(beoskit, diabetes, monkeypatch):
    beoskit(f"{QUICK} --width 3 --out a")
    monkeypatch.setattr(table_study, "summarise", lambda *_, **__: torch.empty(10**17))
    done = beoskit(f"{QUICK} --out a --overwrite")
    assert re.fullmatch(r"error: Out of memory.* is in a/network.safetensors.\n", done.err)
    assert bk.load_network("a/network.safetensors").network.width == 16
    assert not Path("a/summary.json").exists()  # it was of the other network


@pytest.mark.usefixtures("no_figures")
def test_a_wide_table_trains_in_its_span_as_it_would_in_its_columns(beoskit, monkeypatch):
    rng, seen = np.random.default_rng(0), []
    np.savez("wide.npz", x=rng.standard_normal((15, 600)), y=rng.standard_normal(15))

    def train(start, *data, **options):
        seen.append(start.dim)
        return bk.train(start, *data, **options)

    monkeypatch.setattr(table_study, "train", train)
    line = "run wide.npz --steps 30 --width 8 --momentum 0.5 --weight-decay 0.1"
    assert beoskit(f"{line} --out a").status == 0
    monkeypatch.setattr("beoskit.geometry.span._LEAST_COLUMNS", 600)
    assert beoskit(f"{line} --out b").status == 0
    assert seen == [16, 600]

    a, b = (bk.load_network(f"{name}/network.safetensors").network.state_dict() for name in "ab")
    torch.testing.assert_close(a, b, rtol=0, atol=1e-5)
    for name in ("heldout_mse", "sharpness", "path_norm", "weighted_path_norm", "tight_bound"):
        assert summary_of("a")[name] == pytest.approx(summary_of("b")[name], rel=1e-4)
    a, b = (pd.read_csv(f"{name}/profile.csv").query("sample == 'data'")[::48] for name in "ab")
    assert a.g_mean.tolist() == pytest.approx(b.g_mean.tolist(), rel=0.03)


@pytest.mark.parametrize("table", ["a,y\n1,2\n", "a,y\n" + "1,2\n" * 60])
def test_tables_with_nothing_to_learn(beoskit, table):
    Path("t.csv").write_text(table)
    done = beoskit("run t.csv --target y --steps 3")
    assert done.status == 0
    assert "cannot be told" in done.out


@pytest.mark.usefixtures("no_figures")
def test_results_are_never_overwritten_unasked(beoskit, diabetes):
    beoskit(QUICK)
    beoskit(f"{QUICK} --seed 1")
    refused = beoskit(f"{QUICK} --seed 2 --out results/diabetes")
    assert (refused.status, "--overwrite" in refused.err) == (1, True)
    assert summary_of("results/diabetes")["settings"]["seed"] == 0
    assert summary_of("results/diabetes-2")["settings"]["seed"] == 1
    beoskit(f"{QUICK} --seed 2 --out results/diabetes --overwrite")
    assert summary_of("results/diabetes")["settings"]["seed"] == 2


def test_names_stay_text(beoskit):
    name = r"<script>$\bad{$ 体重"
    pd.DataFrame({"=1+1": range(30), "$^$": [0, 1, 5] * 10, name: range(30)}).to_csv("<b>.csv")
    assert beoskit(f"run '<b>.csv' --target '{name}' --steps 3 --out a").status == 0
    page = Path("a/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;$" in page
    assert "<script>" not in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nowhere.csv --target y", "nowhere.csv: No such file"),
        ("run . --target y", "Is a directory"),
        ("run diabetes.csv", "--target: 'age', 'sex'"),
        ("run diabetes.csv --target bmj", "Did you mean 'bmi'"),
        (f"{QUICK} --lr 0", "lr must be a positive"),
        (f"{QUICK} --lr fast", "--lr"),
        (f"{QUICK} --steps -1", "steps must be"),
        (f"{QUICK} --width 1000000000000", "GB of memory"),
        (f"{QUICK} --width 2000000000", "Lower --width"),
        ("geometry diabetes.csv --directions 10000000000000", "would not end"),
        (f"{QUICK} --loss hinge", "loss must be one of"),
        (f"{QUICK} --heldout 1", "--heldout"),
        (f"{QUICK} --device tpu", "device must be"),
        (f"{QUICK} --device cuda:99", "CPU" if cuda_module() is None else "no device cuda:99"),
        (f"{QUICK} --out diabetes.csv", "is a file"),
        (f"{QUICK} --out diabetes.csv/a", "Not a directory"),
        ("run", "Missing argument"),
        ("walk", "No such command"),
    ],
)
def test_bad_input_gets_one_line(beoskit, diabetes, line, message):
    done = beoskit(line)
    assert done.status != 0
    assert re.fullmatch(f"error: .*{re.escape(message)}.*\n", done.err)
    assert not list(Path().glob("results/*"))


@pytest.mark.usefixtures("no_figures")
def test_the_device_option(beoskit, diabetes, gpu, monkeypatch):
    monkeypatch.setattr(table_study, "_DIRECTIONS", 4)
    diabetes[["bmi", "target"]][:60].to_csv("diabetes.csv", index=False)
    assert beoskit(f"{QUICK} --steps 2 --device {gpu} --out a").status == 0
    assert beoskit(f"{QUICK} --steps 2 --out b").status == 0
    for name in ("final_loss", "sharpness", "bound"):
        assert summary_of("a")[name] == pytest.approx(summary_of("b")[name], rel=1e-4)
