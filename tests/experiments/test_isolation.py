import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import beoskit as bk
from beoskit.experiments.results import Results
from beoskit.report.geometry_findings import on_order
from beoskit.report.geometry_page import geometry_page
from beoskit.tables.images import as_images
from support.problems import normal, paper_mixture

QUICK = "--directions 20 --noise-rows 20 --no-progress --out a"
DIGITS = load_digits().images[:60]
pytestmark = pytest.mark.usefixtures("no_figures")


def summary():
    return json.loads(Path("a/summary.json").read_text())


def test_the_square_s_distances_are_in_rms_radii(beoskit):
    Path("t.csv").write_text("a,b\n0,0\n2,0\n1,50\n0,100\n2,100\n")
    assert "Among 5, a row is on average 1.12 RMS radii" in beoskit(f"geometry t.csv {QUICK}").out
    rows = pd.read_csv("a/distances.csv").query("sample == 'data'")
    assert rows.row.tolist() == [2, 3, 4, 5, 6]
    assert rows.hull.tolist() == pytest.approx(1.25**0.5 * np.array([1, 1, 0, 1, 1]))
    assert summary()["geometry"]["isolation"]["corner_share"]["data"] == 0.8
    assert "<td>4</td><td>0</td><td>1.12</td></tr>" in Path("a/report.html").read_text()


def test_files_are_ranked_at_one_size(beoskit, digits):
    np.save("lines.npy", paper_mixture())
    np.save("sphere.npy", 1e6 * bk.Sphere(50).sample(250, seed=0))
    done = beoskit(
        f"geometry digits.csv lines.npy sphere.npy --target target {QUICK} --noise-rows 120"
    )
    assert "lines.npy: It has no column 'target' to leave out." in done.out
    assert "at 120 rows each: sphere.npy (100% ± 0%), digits.csv (" in done.out
    assert "too close" not in done.out

    found = [file["isolation"] for file in summary()["files"]]
    assert [each["rows"] for each in found] == [250] * 3
    assert [each["image_shape"] for each in found] == [[8, 8, 1], None, None]
    table = pd.read_csv("a/comparison.csv")
    assert table.descent_data[1] < table.stable_data[1] < table.stable_sphere[1] + 1e-6
    assert table.features.tolist() == [64, 50, 50]
    assert table.hull_data[2] == pytest.approx(table.hull_sphere[2], rel=0.02)
    assert table.hull_data[0] < table.hull_gaussian[0] < table.hull_sphere[0]
    assert table.mean_depth[1] > table.mean_depth[2] == pytest.approx(1 / 250)

    page = Path("a/report.html").read_text()
    assert beoskit("report a").status == 0
    assert Path("a/report.html").read_text() == page


def test_files_of_one_name_and_files_that_cannot_be_compared(beoskit):
    for folder in "pq":
        Path(folder).mkdir()
        np.save(f"{folder}/x.npy", normal(9, 3, seed=0))
    Path("one.csv").write_text("a,b\n1,2\n")
    assert "p/x.npy and q/x.npy are too close to call" in beoskit("geometry p/x.npy q/x.npy").out
    assert "one.csv: Every row is the same" in beoskit("geometry p/x.npy one.csv").err
    assert "there is no column 'c'" in beoskit("geometry p/x.npy one.csv --drop c").err
    assert "none.csv: No such file" in beoskit("geometry p/x.npy none.csv").err


def test_an_order_within_the_standard_errors_is_too_close_to_call():
    def file(name, share):
        shares = {"descent_mean": share, "descent_error": 0.02, "stable_mean": 1, "stable_error": 0}
        return {"file": name, "noise": {"rows": 9, "data": shares}}

    findings = on_order([file("A", 0.9), file("B", 0.8), file("C", 0.76)])
    assert findings[2:] == ["B and C are too close to call."]


def test_the_noise_is_measured_on_the_stated_rows_beside_a_sphere(beoskit):
    np.save("x.npy", bk.BallMixture.random(12, m=1, components=2, seed=0).sample(300, seed=0))
    shares = {}
    for rows in (10, 100):
        done = beoskit(f"geometry x.npy {QUICK} --noise-rows {rows} --overwrite")
        noise, table = summary()["geometry"]["noise"], pd.read_csv("a/noise.csv")
        shares[rows] = noise["data"]["descent_mean"]
        assert f"on {rows} of these rows, gradient descent fits {shares[rows]:.0%}" in done.out
        assert (len(table), table.descent.mean()) == (rows, pytest.approx(shares[rows]))
    assert shares[100] < noise["data"]["stable_mean"] < 0.6 < 0.9 < noise["sphere"]["descent_mean"]
    assert shares[100] < shares[10] / 2


def test_corners_and_depths_tell_one_story(beoskit, diabetes):
    assert "cut 100.0% of the rows" in beoskit(f"geometry diabetes.csv --target target {QUICK}").out
    assert (pd.read_csv("a/depths.csv").data * 442).round(4).eq(1).all()
    x = diabetes.iloc[:, :10].to_numpy()
    depth = bk.halfspace_depth(x, x)
    heights = x @ depth.direction.numpy().T
    assert (depth.value * 442).round().eq(1).all()
    assert heights.argmax(0).tolist() == list(range(442))


def test_a_page_explains_the_terms_that_it_uses(beoskit, diabetes):
    beoskit(f"geometry diabetes.csv --target target {QUICK}")
    terms = {row[0] for row in geometry_page(Results.read(Path("a"))).terms.table}
    assert {"Depth", "Hull", "RMS", "Stable", "Weight g"} <= terms
    assert "Held-out" not in terms


def test_the_pictures_are_the_extreme_rows(beoskit):
    images = DIGITS[:30, :, 1:].copy()
    images[11], images[29] = 16 - images[11], (images[0] + images[1]) / 2
    np.save("x.npy", images)
    assert beoskit(f"geometry x.npy --no-standardize {QUICK}").status == 0
    sections = geometry_page(Results.read(Path("a"))).sections
    (axes,) = (p.figure.axes for s in sections for p in s.pictures if p.name == "extremes")
    for ax, row in [(axes[0], 11), (axes[8], 29)]:
        assert ax.get_xlabel().startswith(f"Row {row}\n")
        assert np.array_equal(ax.images[0].get_array(), images[row] / 16)


def test_repeated_rows_are_pointed_out(beoskit):
    x = normal(20, 30, seed=0)
    np.savez("x.npz", x=np.vstack([x, x[:5]]), y=np.arange(25))
    done = beoskit("run x.npz --heldout 0 --steps 1 --width 2 --no-progress")
    assert "But 40% of the rows have a copy" in done.out


COLOURED = np.stack([DIGITS, DIGITS[::-1], 16 - DIGITS], 3)


@pytest.mark.parametrize(
    ("stored", "is_flat", "expected"),
    [
        (DIGITS, True, DIGITS[..., None]),
        (DIGITS[:, None], False, DIGITS[..., None]),
        (COLOURED, True, COLOURED),
        (COLOURED.transpose(0, 3, 1, 2), True, COLOURED),
        (COLOURED.transpose(0, 3, 1, 2), False, COLOURED),
        (normal(60, 64, seed=0).numpy(), True, None),
        (normal(60, 64, seed=0).cumsum(1).numpy(), True, None),
        (normal(60, 100, 3, seed=0).numpy(), False, None),
        (np.ones((5, 64)), True, None),
    ],
)
def test_which_rows_are_pictures(stored, is_flat, expected):
    x = stored.reshape(len(stored), -1)
    np.testing.assert_equal(as_images(x, () if is_flat else stored.shape[1:]), expected)
