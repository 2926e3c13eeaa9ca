from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import beoskit as bk
from beoskit.experiments.sweeps.diagrams import find_diagrams
from beoskit.experiments.sweeps.names import series_names
from beoskit.experiments.sweeps.spec import read_spec
from beoskit.report.sweep_figures import wrapped
from beoskit.report.sweep_phases import phase_figures

TINY = {"distribution": "sphere", "n": 8, "d": 3, "width": 8, "lr": 0.1, "steps": 5, "fresh": 50}
RATES = [0.1, 0.3, 0.7]


def settings_of(change):
    return pd.DataFrame(map(asdict, read_spec(TINY | {"seeds": 2} | change).cells))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"lr": RATES, "activation": ["relu", "tanh"]}, []),
        ({"case": [{"lr": RATES}, {"width": [4, 8, 16]}]}, []),
        ({"case": [{"lr": RATES, "time": 5}]}, []),
        ({"lr": RATES, "width": [4, 8]}, ["lr by width, 12: sphere"]),
        ({"lr": [1, 2], "batch_size": [2, 4, "full"]}, ["batch_size by lr, 12: sphere"]),
        ({"case": [{"lr": RATES, "time": [5, 9]}]}, ["lr by time, 12: sphere"]),
        (
            {"case": [{"lr": RATES, "width": [2, 4, 8], "time": [5, 9]}]},
            [f"lr by width, 18: sphere, time = {time}" for time in (5, 9)],
        ),
        (
            {"lr": RATES, "n": [4, 8], "optimizer": ["sgd", "adam"], "momentum": 0.5},
            [f"lr by n, 12: sphere, optimizer = {name}" for name in ("sgd", "adam")],
        ),
        (
            {
                "lr": RATES,
                "case": [{"width": [2, 3, 4]}, {"distribution": "beta", "alpha": [1, 2]}],
            },
            ["lr by width, 18: sphere", "lr by alpha, 12: beta, width = 8"],
        ),
    ],
)
def test_the_planes_of_a_spec(change, expected):
    planes = find_diagrams(settings_of(change))
    assert [f"{p.across} by {p.up}, {len(p.cells)}: {p.name}" for p in planes] == expected


def test_a_full_batch_is_a_series_of_its_own():
    names = series_names(settings_of({"batch_size": [4, "full"], "n": [8, 9]})).unique()
    assert names.tolist() == ["sphere, batch_size = 4", "sphere, batch_size = full"]


def test_a_long_name_keeps_every_setting():
    name = "file, lr = 0.1, optimizer = adam, file = $a"
    assert wrapped(name, "?", 20) == "file, lr = 0.1,\noptimizer = adam,\nfile = \\$a"
    assert wrapped("file, file = 表", "?", 20) == "?"


def test_lost_cells_are_marked_and_have_no_colour():
    cells = settings_of({"lr": RATES, "width": [4, 8]})
    cells["collapsed"] = (cells.lr == 0.3) & (cells.width == 8) & (cells.seed == 0)
    cells["status"] = np.where(cells.lr < 0.7, "completed", "diverged")
    cells["gap"] = np.where(cells.collapsed, 1e6, cells.lr + cells.seed)
    (figure,) = phase_figures(
        find_diagrams(cells.assign(edge_ratio=cells.gap, dead_share=cells.lr))
    )

    gaps = [[0.6, 0.8, np.nan], [0.6, 1.3, np.nan]]
    for ax, expected in zip(figure.axes, [gaps, gaps, [[90, 70, np.nan]] * 2], strict=False):
        np.testing.assert_allclose(ax.collections[0].get_array().filled(np.nan), expected)
        marks = {(*line.get_xydata()[0].round(), line.get_marker()) for line in ax.lines}
        assert marks == {(2, 0, "x"), (2, 1, "x"), (1, 1, "o")}
    assert figure.axes[0].collections[0].norm.vmax == 1.3
    assert [text.get_text() for text in figure.legends[0].texts] == ["diverged", "collapsed"]


@pytest.mark.filterwarnings("ignore::beoskit.BeoskitWarning")
@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("rates", [[0.1, 1e9], [1e9, 1e10]], ids=["some lost", "all lost"])
def test_a_report_has_phase_diagrams_in_place_of_dots(beoskit, rates):
    spec = TINY | {"lr": rates, "batch_size": [4, "full"], "clip": float("inf")}
    assert "diverged" in set(bk.sweep(spec, out="a").cells.status)
    assert [path.name for path in Path("a/figures").glob("*.png")] == ["phases.png"]
    assert "batch size against step size" in Path("a/report.html").read_text()
