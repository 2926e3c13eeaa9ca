"""Whatever pandas writes reads back, or is refused with the formats that are read."""

import csv
import sys

import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import beoskit as bk

FRAME = pd.DataFrame({"a": [7, 2, 5, 3], "b": [0.125, 1.234, -7.5, 1e-5], "y": [0.5, 1.5, 2.5, 4]})
X, Y = FRAME[["a", "b"]].to_numpy(), FRAME.y.to_numpy()
LEVELS = pd.MultiIndex.from_arrays([["in", "in", "out"], FRAME.columns])
PAIRS = pd.MultiIndex.from_product([["p", "q"], [1, 2]])
FRAMES = {
    "plain": FRAME,
    "shuffled index": FRAME.set_axis([9, 4, 6, 0]),
    "dates": FRAME.set_axis(pd.date_range("2020-01-01", periods=4)),
    "two levels of rows": FRAME.set_axis(PAIRS),
    "three levels of rows": FRAME.set_axis(pd.MultiIndex.from_product([["o"], ["p", "q"], [1, 2]])),
    "two levels of columns": FRAME.set_axis(LEVELS, axis=1),
    "and a named index": FRAME.set_axis(LEVELS, axis=1).rename_axis("id"),
    "and named levels": FRAME.set_axis(LEVELS, axis=1).set_axis(PAIRS.set_names(["k", "n"])),
    "unnamed columns": FRAME.set_axis(range(3), axis=1),
}
CSV_OPTIONS = [
    {"index": False},
    {"index_label": False},
    {"index": False, "header": False},
    *({"sep": sep} for sep in ";\t| "),
    {"sep": ";", "decimal": ","},
    {"decimal": ","},
    {"quoting": csv.QUOTE_ALL},
    {"quoting": csv.QUOTE_NONNUMERIC},
    {"quoting": csv.QUOTE_NONE},
    {"quoting": csv.QUOTE_ALL, "quotechar": "'"},
    {"quoting": csv.QUOTE_NONNUMERIC, "quotechar": "'"},
    {"float_format": "%.6e"},
    {"lineterminator": "\r\n"},
    *({"encoding": encoding} for encoding in ("utf-8-sig", "utf-16", "utf-32")),
]


def assert_reads_back(path, target=-1, **options):
    data = bk.read_dataset(path, target, **options)
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    return data


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize(
    ("name", "writer"), [("a.csv", "csv"), ("a.xlsx", "excel"), ("a.pq", "parquet")]
)
def test_every_kind_of_index(tmp_path, kind, name, writer):
    getattr(FRAMES[kind], f"to_{writer}")(tmp_path / name)
    assert_reads_back(tmp_path / name)


@pytest.mark.parametrize("options", CSV_OPTIONS, ids=str)
def test_the_options_of_to_csv(tmp_path, options):
    FRAME.to_csv(tmp_path / "a.csv", **options)
    names = assert_reads_back(tmp_path / "a.csv").feature_names
    assert names == (["0", "1"] if "header" in options else ["a", "b"])


@pytest.mark.parametrize(
    ("frame", "options", "column"),
    [(FRAME.rename_axis("id"), {}, "id"), (FRAME, {"header": False}, "0")],
)
def test_an_index_that_looks_like_a_column_is_left_out(tmp_path, frame, options, column):
    frame.to_csv(tmp_path / "a.csv", **options)
    assert f"Left out '{column}'" in assert_reads_back(tmp_path / "a.csv").notes[-1]
    assert bk.read_dataset(tmp_path / "a.csv", -1, keep=column).x[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("sep", ", ")
@pytest.mark.parametrize("na_rep", ["", "NA", "NaN", "NULL", "?"])
def test_a_gap_stays_in_its_column(tmp_path, na_rep, sep):
    FRAME.assign(c=[None, 1, None, 2])[["c", *FRAME]].to_csv(tmp_path / "a", na_rep=na_rep, sep=sep)
    assert bk.read_dataset(tmp_path / "a", "y").x[:, 0].tolist() == [1.5, 1, 1.5, 2]
    assert_reads_back(tmp_path / "a", drop="c")


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zip", "tar", "tar.gz", "tar.xz"])
def test_every_compression(tmp_path, suffix):
    FRAME.to_csv(tmp_path / f"a[1].csv.{suffix}")
    assert_reads_back(tmp_path / f"a[1].csv.{suffix}", "y")


def test_a_missing_decompressor_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zstandard", None)
    (tmp_path / "a.csv.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    with pytest.raises(bk.InputError, match="zstandard"):
        bk.read_dataset(tmp_path / "a.csv.zst")


def test_parquet_that_is_named_for_its_compression(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet.gzip", compression="gzip")
    assert_reads_back(tmp_path / "a.parquet.gzip")


def test_printed_tables(tmp_path):
    FRAME.to_string(tmp_path / "a.txt")
    assert_reads_back(tmp_path / "a.txt", "y")
    rows = FRAME.to_csv(sep="|").splitlines()
    rows.insert(1, "---:|---:|:---|---:")
    (tmp_path / "a.md").write_text("".join(f"| {row} |\n" for row in rows))
    assert assert_reads_back(tmp_path / "a.md").feature_names == ["a", "b"]


FOREIGN = {
    "a.pkl": FRAME.to_pickle,
    "a.pkl.gz": FRAME.to_pickle,
    "a.feather": FRAME.to_feather,
    "a.dta": FRAME.to_stata,
    "a.json": FRAME.to_json,
    "a.tex": FRAME.to_latex,
    "a.mat": lambda path: scipy.io.savemat(path, {"X": X}),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_another_format_gets_the_list_of_those_that_are_read(tmp_path, name):
    FOREIGN[name](tmp_path / name)
    with pytest.raises(bk.InputError, match="Save it as CSV or other delimited text, idx, NPY"):
        bk.read_dataset(tmp_path / name)


def test_sparse_files_are_not_taken_for_tables(tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(FRAME))
    dump_svmlight_file(X, Y, str(tmp_path / "a9a"))
    for name, words in {"a.npz": "sparse matrix", "a9a": "not a plain number"}.items():
        with pytest.raises(bk.InputError, match=words):
            bk.read_dataset(tmp_path / name)
