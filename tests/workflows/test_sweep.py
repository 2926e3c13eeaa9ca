import html
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit.experiments.sweeps import cell_training, runners
from beoskit.experiments.sweeps.slopes import fit_slopes
from beoskit.experiments.sweeps.spec import read_spec
from support.paths import ROOT

SMOKE = ROOT / "examples/sweeps/smoke.toml"
TINY = {
    "distribution": "sphere",
    "n": [8, 16],
    "d": 3,
    "width": 8,
    "lr": 0.1,
    "steps": 5,
    "fresh": 50,
}


def numbers(table):
    return table.drop(columns="seconds")


def test_the_numbers_do_not_depend_on_the_workers(beoskit):
    assert beoskit(f"sweep {SMOKE} --jobs 1 --out one").status == 0
    assert "8 of 8 cells completed" in beoskit(f"sweep {SMOKE} --jobs 3 --out three").out
    one, three = (pd.read_csv(f"{name}/results.csv") for name in ("one", "three"))
    assert numbers(one).equals(numbers(three))
    assert one.gap.tolist() == pytest.approx((one.fresh_mse - one.train_mse).abs().tolist())
    assert Path("one/figures/rates.png").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_cell_is_what_the_library_gives(tmp_path, device):
    row = bk.sweep(
        TINY | {"n": 16, "seeds": [3], "fresh": 5000}, out=tmp_path, device=str(device)
    ).cells.iloc[0]
    law, teacher = bk.Sphere(3), bk.QuadraticTeacher.random(3, seed=3)
    x = law.sample(16, seed=3)
    y = bk.add_noise(teacher(x), seed=3)
    network = bk.train(bk.TwoLayerReLU.random(3, 8, seed=3), x, y, lr=0.1, steps=5).network
    gap = bk.generalization_gap(network, x, y, law, teacher, noise=1, samples=5000, seed=3)
    expected = [
        gap.value,
        (network(x) - teacher(x)).square().mean().item(),
        bk.sharpness(network, x, y).value,
    ]
    assert [row.gap, row.clean_mse, row.sharpness] == pytest.approx(expected, rel=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_a_stopped_or_widened_sweep_runs_only_what_is_new(tmp_path, monkeypatch):
    ran = []

    def counted(settings, *others):
        if len(ran) == 1:
            ran.append("stop")
            raise KeyboardInterrupt
        ran.append(settings.n)
        return cell_training.run_cell(settings, *others)

    monkeypatch.setattr(runners, "run_cell", counted)
    with pytest.raises(KeyboardInterrupt):
        bk.sweep(TINY, out=tmp_path / "a")
    assert pd.read_csv(tmp_path / "a/results.csv").n.tolist() == [16]
    wider = TINY | {"n": [4, 8, 16]}
    resumed = bk.sweep(wider, out=tmp_path / "a")
    assert ran == [16, "stop", 8, 4]
    assert numbers(resumed.cells).equals(numbers(bk.sweep(wider, out=tmp_path / "b").cells))


def test_cells_that_diverge_or_fail_are_counted(tmp_path):
    cases = [{}, {"lr": 1e9, "clip": float("inf"), "steps": 50}, {"width": 10**13}]
    result = bk.sweep(TINY | {"case": cases}, out=tmp_path)
    assert result.cells.status.tolist() == ["completed"] * 2 + ["diverged"] * 2 + ["failed"] * 2
    assert "GB of memory" in result.cells.error.iloc[-1]
    assert result.slopes.left_out.tolist() == [0, 2, 2]
    assert "2 diverged, 2 failed" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("no_figures")
def test_collapsed_cells_are_counted_and_stay_out_of_the_slopes(beoskit):
    spec = TINY | {"n": [8, 16, 32], "lr": [0.1, 10.0], "steps": 20}
    with pytest.warns(bk.BeoskitWarning, match="3 of 6 cells collapsed"):
        result = bk.sweep(spec, out="a")
    assert result.cells.collapsed.tolist() == [False, True] * 3
    assert set(result.cells.status) == {"completed"}
    assert result.slopes.left_out.tolist() == [0, 3]
    assert result.slopes.gap_slope.isna().tolist() == [False, True]
    assert "of which 3 collapsed" in beoskit("report a").out
    assert Path("a/report.html").read_text().count("<td>collapsed</td>") == 3


@pytest.mark.usefixtures("no_figures")
@pytest.mark.filterwarnings("always::beoskit.BeoskitWarning")
def test_fresh_rows_that_are_training_rows(beoskit):
    Path("t.csv").write_text("a,b\n" + "1,2\n3,5\n" * 10)
    Path("s.toml").write_text('file = "t.csv"\nn = 15\nlr = 0.1\nsteps = 2')
    assert beoskit("sweep s.toml --out a").err.count("fresh rows are also training rows") == 1
    assert pd.read_csv("a/results.csv").shared_rows[0] == 5


def test_every_kind_of_data(beoskit, diabetes):
    Path("diabetes.csv").rename("=$x$.csv")
    kinds = ["sphere", "ball", "beta", "gaussian", "mixture", "file", "file_gaussian"]
    spec = TINY | {
        "n": 30,
        "alpha": 1,
        "file": "=$x$.csv",
        "target": "target",
        "depth": True,
        "signal": 2,
    }
    cases = [
        {"distribution": kinds},
        {"distribution": "file", "teacher": ["target", "linear", "relu"]},
    ]
    cells = bk.sweep(spec | {"case": cases}, out="a").cells
    assert cells.status.tolist() == ["completed"] * 10
    assert cells.d.tolist() == [3] * 5 + [10] * 5
    assert cells.mean_depth[0] == pytest.approx(1 / 30)
    assert ",'=$x$.csv," in Path("a/results.csv").read_text()
    assert Path("a/figures/comparison.png").exists()


def test_a_spec_takes_the_options_for_reading(tmp_path):
    (tmp_path / "x.csv").write_text("面積,部屋\n1,2\n3,5\n4,1\n2,2\n", encoding="shift_jis")
    (tmp_path / "y.csv").write_text("kind\na\nb\nc\nb\n")
    spec = 'file = "x.csv"\nn = 2\nlr = 1\nsteps = 1\n[read]\nencoding = "sjis"\nlabels = "y.csv"\n'
    (tmp_path / "s.toml").write_text(spec + 'positive = "z"')
    with pytest.raises(bk.InputError, match=r"--positive .* go in the table \[read\]"):
        read_spec(tmp_path / "s.toml")
    (tmp_path / "s.toml").write_text(spec + 'positive = "b"')
    (rows,) = read_spec(tmp_path / "s.toml").files.values()
    assert (rows.x.shape, rows.y.tolist()) == ((4, 2), [-1, 1, -1, 1])


def test_a_spec_that_is_not_text(tmp_path):
    (tmp_path / "s.toml").write_bytes(np.random.default_rng(0).bytes(999))
    with pytest.raises(bk.InputError, match="not text in UTF-8"):
        read_spec(tmp_path / "s.toml")


@pytest.mark.usefixtures("no_figures")
def test_the_reader_s_notes_are_in_the_report(beoskit):
    rows = "".join(f"{row},{row * row % 7},{row * 5 % 41}\n" for row in range(1, 41))
    Path("t.csv").write_text("id,a,b\n" + rows)
    Path("s.toml").write_text('file = "t.csv"\nn = 15\nlr = 0.1\nsteps = 2')
    (note,) = (text for text in bk.read_dataset("t.csv").notes if "id" in text)
    assert note in beoskit("sweep s.toml --out a").err
    assert note in html.unescape(Path("a/report.html").read_text(encoding="utf-8"))


def test_cells_in_threads_of_one_process_all_complete():
    spec = TINY | {"activation": "tanh", "optimizer": "adam", "steps": 30, "seeds": 6}
    cells, threads = read_spec(spec).cells, torch.get_num_threads()
    with ThreadPoolExecutor(4) as pool:
        rows = list(
            pool.map(lambda cell: cell_training.run_cell(cell, None, "cpu", threads), cells)
        )
    assert [row["status"] for row in rows] == ["completed"] * 12
    assert rows[5]["gap"] == cell_training.run_cell(cells[5], None, "cpu", threads)["gap"]


def test_each_process_keeps_to_one_card(tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "run_cell", lambda _, __, device, ___: device)
    options = {"devices": ["cuda:0", "cuda:1", "cuda:2"], "claims": str(tmp_path), "threads": 1}
    with filelock.FileLock(tmp_path / "0"):  # as another worker's
        used = {runners._run(cell, None, **options)[1] for cell in read_spec(TINY).cells}
    assert used == {"cuda:1"}


def test_slopes_and_their_intervals():
    n, seed = (values.ravel() for values in np.meshgrid([10, 100, 1000], range(5)))
    cells = pd.DataFrame(
        {"n": n, "seed": seed, "gap": (1 + seed) * n**-0.3, "clean_mse": n ** (-0.1 * seed)}
    )
    same = {
        "series": "a",
        "status": "completed",
        "collapsed": False,
        "distribution": "mixture",
        "m": 2,
        **dict.fromkeys(["mean_depth", "worst_gap", "worst_clean_mse"], np.nan),
    } | {"optimizer": "sgd", "batch_size": None, "hidden_layers": 1, "activation": "relu"}
    fit = fit_slopes(cells.assign(**same)).iloc[0]
    assert [fit.gap_low, fit.gap_slope, fit.gap_high, fit.bound_slope] == pytest.approx(
        [-0.3] * 3 + [-1 / 8]
    )
    assert -0.4 < fit.clean_mse_low < fit.clean_mse_slope - 0.02 < fit.clean_mse_high - 0.04 < 0
    for uncovered in [{"optimizer": "adam"}, {"batch_size": 4}, {"hidden_layers": 2}]:
        assert fit_slopes(cells.assign(**same | uncovered)).bound_slope.isna().all()


def test_time_and_settings_without_bearing():
    spec = TINY | {
        "n": 8,
        "distribution": ["sphere", "mixture"],
        "m": [1, 2],
        "case": [{"time": 2}],
    }
    assert [(c.m, c.steps) for c in read_spec(spec).cells] == [(None, 20), (1, 20), (2, 20)]


def test_a_dry_run_lists_the_cells(beoskit):
    Path("s.toml").write_text(SMOKE.read_text(), encoding="utf-8-sig", newline="\r\n")
    lines = beoskit("sweep s.toml --dry-run").out.splitlines()
    assert (lines[0].startswith("8 cells"), len(lines), Path("results").exists()) == (
        True,
        10,
        False,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widht": 3}, "no key 'widht' here. Did you mean 'width'"),
        ({"case": [{"seed": 3}]}, "Did you mean 'seeds'"),
        ({"learning_rate": 3}, "Did you mean 'lr'"),
        ({"n": [8, 0]}, "n cannot be 0"),
        ({"n": []}, "n cannot be"),
        ({"lr": "fast"}, "lr cannot be 'fast'"),
        ({"distribution": "spere"}, "'sphere'"),
        ({"distribution": "beta"}, "needs the key 'alpha'"),
        ({"distribution": "mixture", "m": 4}, "more than d"),
        ({"time": 3}, "either steps, or time"),
        ({"case": [{"time": 1e308}]}, "time = 1e+308 at lr = 0.1 would not end"),
        ({"steps": 10**400}, "would not end"),
        ({"read": {"encodng": "gbk"}}, "read.encodng cannot be"),
        ({"teacher": "target"}, "needs the distribution 'file'"),
        ({"distribution": "file", "file": "nowhere.csv"}, "No such file"),
        ({"teacher": "classes"}, "'classes' needs the distribution 'file'"),
        ({"loss": "logistic"}, "needs teacher = 'classes'"),
        ({"depth": [1, 2]}, "The network's depth is hidden_layers"),
        ({"layers": 2}, "Did you mean 'hidden_layers'"),
        ({"optimiser": "adam"}, "Did you mean 'optimizer'"),
        ({"optimizer": "lion"}, "'rmsprop', 'adam' or 'adamw'"),
        ({"momentum": 1}, "momentum cannot be 1"),
        (
            {"batch_size": [4, "all"]},
            "batch_size cannot be 'all': Input should be a number of rows",
        ),
        ({"seeds": 100_000}, "more than 100,000 cells"),
    ],
)
def test_a_wrong_spec_is_refused_before_anything_runs(tmp_path, change, message):
    with pytest.raises(bk.InputError, match=re.escape(message)):
        bk.sweep(TINY | change, out=tmp_path / "a")
    assert not list(tmp_path.iterdir())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.large
@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_table(tmp_path, diabetes):
    spec = TINY | {"distribution": ["sphere", "file"], "file": str(tmp_path / "diabetes.csv")}
    spec |= {"n": [100, 200], "width": 128, "steps": 4000, "seeds": 4}
    contact, quiet = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        pool = stack.enter_context(ThreadPoolExecutor())
        start("scheduler", "--port", "0", "--scheduler-file", contact)
        wait_for(lambda: contact.exists() and contact.read_text().strip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        sweep = pool.submit(bk.sweep, spec, out=tmp_path / "cluster", scheduler=address)
        wait_for(lambda: len(list(tmp_path.glob("cluster/cells/*.json"))) >= 3 or sweep.done())
        assert not sweep.done(), sweep.result()
        workers[0].kill()
        cells = sweep.result(120).cells
    assert numbers(cells).equals(numbers(bk.sweep(spec, out=tmp_path / "local", jobs=1).cells))
    assert set(cells.status) == {"completed"}
