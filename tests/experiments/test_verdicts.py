"""What `beoskit run` learns from a table, and what it says of the run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import beoskit as bk
from beoskit.experiments import table_study

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def run(beoskit, monkeypatch):
    """Run on a DataFrame without the geometry, and return the summary with what was printed."""
    monkeypatch.setattr(table_study, "measure_geometry", lambda *_, **__: None)

    def run(frame, options):
        frame.to_csv("t.csv", index=False)
        done = beoskit(f"run t.csv --no-progress --out a --overwrite {options}")
        assert done.status == 0, done.err
        summary = json.loads(Path("a/summary.json").read_text())
        return summary | vars(done) | {"label": summary["verdicts"]["memorisation"]["label"]}

    return run


def linear(rows, features, noise):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features))
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + noise * rng.standard_normal(rows))


@pytest.mark.parametrize("noise", [0.2, 5])
def test_fitting_the_noise_is_memorising_whatever_its_size(run, noise):
    assert run(linear(250, 20, noise), "--target y --steps 3000")["label"] == "memorises"


@pytest.mark.parametrize("noise", [0.05, 1])
def test_a_line_in_many_rows_is_not(run, noise):
    assert run(linear(600, 2, noise), "--target y --steps 1000")["label"] == "generalises"


def test_one_odd_held_out_cell_decides_nothing(run):
    frame, row = linear(300, 2, 0.3).assign(flag=0.0), int(table_study._split(300, 0.2, 0)[1][0])
    plain = run(frame, "--target y --steps 300")
    frame.loc[row, "flag"] = 250
    assert run(frame, "--target y --steps 300")["heldout_mse"] == plain["heldout_mse"]
    frame.loc[row, "x0"] = 250
    odd = run(frame, "--target y --steps 300")
    assert (odd["label"], plain["label"], plain["err"]) == ("generalises", "generalises", "")
    assert f"Row {row + 2} alone makes 100% of the held-out error" in odd["err"]


@pytest.mark.parametrize("rule", ["--lr 0.9", "--lr 1.3 --momentum 0.5"])
def test_errors_are_of_both_phases(run, rule):
    options = f"--target y {rule} --warmup 200 --sharpness-every 999 --steps"
    ends, raw = [], []
    for steps in (1500, 1501):
        ends.append(run(linear(200, 8, 1), f"{options} {steps}")["heldout_mse"])
        raw.append(pd.read_csv("a/history.csv").heldout_mse.iloc[-1])
    assert abs(raw[0] / raw[1] - 1) > 0.01
    assert ends == pytest.approx([np.mean(raw)] * 2, rel=0.003)


def test_classes_of_text(run):
    iris = load_iris(as_frame=True)
    frame = iris.data.assign(kind=iris.target_names[iris.target], shade=["dark", "pale", None] * 50)
    found = run(frame, "--target kind --steps 300 --width 32 --sharpness-every 99")
    saved = bk.load_network("a/network.safetensors")
    right = np.mean(saved.classify(frame) == frame.kind)
    assert saved.predict(frame).shape == (150, 3)
    assert right == pytest.approx(
        0.8 * found["train_accuracy"] + 0.2 * found["heldout_accuracy"], abs=0.02
    )
    assert right > 0.9
    assert f"accuracy is {found['train_accuracy']:.1%}" in found["out"]
    assert 0 < found["weighted_path_norm"] < found["tight_bound"]


def test_two_classes_have_one_output_in_the_file_s_numbers(run):
    frame = linear(300, 2, 0)
    frame["y"] = np.where(frame.y > 0, 4, 2)
    assert run(frame, "--target y --steps 200")["heldout_accuracy"] > 0.9
    saved = bk.load_network("a/network.safetensors")
    assert saved.predict(frame).mean() == pytest.approx(frame.y.mean(), abs=0.3)
    assert np.mean(saved.classify(frame) == frame.y) > 0.9


def test_digits_are_classes_unless_the_task_says_otherwise(run, digits):
    options = "--target target --steps 2 --width 4"
    assert run(digits[:200], options)["classes"] == list(range(10))
    assert run(digits[:200], f"{options} --task regression")["classes"] is None
    halves = digits[:200].assign(target=digits.target / 2)
    assert run(halves, f"{options} --task classification")["classes"][:2] == [0, 0.5]
    assert run(halves, options)["classes"] is None
    with pytest.raises(bk.InputError, match="not trained on classes"):
        bk.load_network("a/network.safetensors").classify(digits)


def test_patch_trains_a_convolution(run, digits):
    frame = digits[digits.target < 3][:150]
    found = run(frame, "--target target --patch 5 --width 16 --steps 200 --sharpness-every 199")
    saved = bk.load_network("a/network.safetensors")
    assert saved.network[0].weight.shape == (16, 1, 5, 5)
    assert min(found["train_accuracy"], np.mean(saved.classify(frame) == frame.target)) > 0.8
    images = frame.iloc[:, :64].to_numpy().reshape(-1, 8, 8)
    assert saved.classify(images) == saved.classify(frame)


def test_the_notes_come_before_the_training(beoskit, monkeypatch, capsys):
    def stop(*_, **__):
        raise bk.InputError(capsys.readouterr().out)

    monkeypatch.setattr(table_study, "train", stop)
    linear(30, 2, 1).assign(town=["a", "b"] * 15).to_csv("t.csv")
    assert (
        "each category of 'town'. Took the target as a quantity"
        in beoskit("run t.csv --target y").err
    )
