import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = "--steps 4 --width 4 --no-progress --out a"
GEOMETRY = "--directions 20 --noise-rows 4 --no-progress --out b"


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_idx_files_with_labels(beoskit):
    images = np.random.default_rng(0).integers(256, size=(30, 2, 2), dtype="u1")
    Path("x.gz").write_bytes(gzip.compress(struct.pack(">4I", 2051, 30, 2, 2) + images.tobytes()))
    Path("y.gz").write_bytes(gzip.compress(struct.pack(">2I", 2049, 30) + 3 * bytes(range(10))))
    assert "1 for '7'" in beoskit(f"run x.gz --labels y.gz --positive 7 {RUN}").out
    assert [summary("a")[key] for key in ("rows", "features", "target")] == [30, 4, "label"]


def test_the_encoding_reaches_both_commands(beoskit):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=[*"縦横奥値"])
    frame.to_csv("t.csv", encoding="shift_jis")
    assert beoskit(f"run t.csv --target 値 --encoding shift_jis {RUN}").status == 0
    assert summary("a")["feature_names"] == [*"縦横奥"]
    assert beoskit(f"geometry t.csv --target 値 --encoding shift_jis {GEOMETRY}").status == 0
    assert summary("b")["features"] == 3


def test_geometry_does_not_read_the_labels_of_an_npz(beoskit):
    np.savez("t.npz", x=np.random.default_rng(0).random((21, 3)), y=7 * ["p", "q", "r"])
    assert beoskit(f"geometry t.npz {GEOMETRY}").status == 0
    assert summary("b")["features"] == 3
