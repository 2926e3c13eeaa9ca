import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit._base.plotting import plot_style
from beoskit.experiments.plane import plane_tables
from beoskit.report.geometry_figures import plane_figure
from support.problems import paper_mixture

QUICK = "--directions 200 --noise-rows 4 --no-progress --out a"


def geometry():
    return json.loads(Path("a/summary.json").read_text())["geometry"]


def test_digits_are_all_on_the_rim(beoskit, digits):
    assert "depth 1/n = 1/1,797" in beoskit(f"geometry digits.csv --target target {QUICK}").out
    assert geometry()["rank"] == 61


@pytest.mark.usefixtures("no_figures")
@pytest.mark.slow
def test_the_paper_s_mixture_is_deep(beoskit):
    np.save("x.npy", paper_mixture())
    assert "can cut 4.0% of the rows" in beoskit(f"geometry x.npy --max-rows 1000 {QUICK}").out
    depths = geometry()["mean_depth"]
    assert depths["sphere"] == pytest.approx(1 / 1000)
    assert 0.008 < depths["data"] < 0.02


@pytest.mark.usefixtures("no_figures")
def test_a_gpu_finds_the_same(beoskit, gpu):
    np.save("x.npy", bk.Gaussian(2).sample(40, seed=0))
    assert beoskit(f"geometry x.npy --device {gpu} {QUICK} --directions 5").status == 0
    found = geometry()
    beoskit(f"geometry x.npy {QUICK} --overwrite")
    assert found == geometry()


def test_the_plane(beoskit):
    table = pd.DataFrame(
        bk.Gaussian(2).sample(40, seed=0).numpy() * [1, 1e4], columns=["$a", "<b>"]
    )
    table.iloc[17] = [9, 0]
    table.assign(kind=list("xyzw") * 10).to_csv("t.csv", index=False)
    assert beoskit(f"geometry t.csv --target kind {QUICK}").status == 0
    assert geometry()["exact"]
    assert Path("a/figures/plane.pdf").exists()
    assert pd.read_csv("a/depths.csv").set_index("row").data[19] == pytest.approx(1 / 40)


def test_a_name_that_the_font_lacks_gives_way_to_its_number():
    x = bk.Gaussian(2).sample(9, dtype=torch.float64, seed=0)
    with plot_style():
        ax = plane_figure(plane_tables(x, x), ["μήκος", "体重 (kg)"]).axes[1]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("μήκος", "Feature 2")


@pytest.mark.parametrize("rows", ["a\n1\n2\n", "a,b\n1,5\n2,5\n3,5\n", "a,b,c\n1,2,3\n2,4,6\n"])
def test_degenerate_tables(beoskit, rows):
    Path("t.csv").write_text(rows)
    assert beoskit(f"geometry t.csv {QUICK}").status == 0
    assert geometry()["rank"] == 1


def test_one_row_has_no_geometry(beoskit):
    Path("t.csv").write_text("a,b\n1,2\n")
    assert "Every row is the same" in beoskit("geometry t.csv").err


def test_patches_are_set_beside_whole_images(beoskit, digits):
    done = beoskit(
        f"geometry digits.csv --target target --patch 3 --max-rows 150 {QUICK} --directions 30"
    )
    assert done.status == 0
    whole, cut = json.loads(Path("a/summary.json").read_text())["files"]
    assert (whole["rows"], cut["rows"], cut["features"]) == (1797, 1797 * 36, 9)
    assert whole["isolation"]["rows"] == cut["isolation"]["rows"] == 150
    assert (
        cut["isolation"]["mean_nearest"]["data"] < 0.7 * whole["isolation"]["mean_nearest"]["data"]
    )
    assert "all 64,692 rows" in Path("a/report.html").read_text(encoding="utf-8")
    assert beoskit("report a").status == 0


@pytest.mark.usefixtures("no_figures")
def test_g_is_that_of_all_the_patches(beoskit):
    images = np.random.default_rng(0).random((40, 6, 7, 3), np.float32)
    np.save("images.npy", images)
    options = "--patch 2 --max-rows 20 --directions 10 --no-standardize --out a"
    assert beoskit(f"geometry images.npy {options}").status == 0
    profile, x = (
        pd.read_csv("a/2/profile.csv"),
        bk.patches(np.moveaxis(images, 3, 1), 2).flatten(0, 1),
    )
    expected = bk.scan_halfspaces(x, profile.threshold, directions=10, kind="data").g.mean
    assert profile.g_mean.tolist() == pytest.approx(expected.tolist(), rel=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diabetes.csv --patch 2", "--patch needs images"),
        ("digits.csv --target target --patch 9", "are 8×8"),
        ("digits.csv --target target --patch 0", "--patch must be"),
    ],
)
def test_patches_of_what_has_none(beoskit, digits, diabetes, line, message):
    assert message in beoskit(f"geometry {line}").err
    assert not Path("results").exists()
