"""Whatever pandas writes reads back, or is named with a command that converts it."""

import csv
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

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
def test_an_index_that_looks_like_a_column_gets_a_note(tmp_path, frame, options, column):
    frame.to_csv(tmp_path / "a.csv", **options)
    assert f"--drop {column}" in " ".join(bk.read_dataset(tmp_path / "a.csv", -1).notes)
    assert_reads_back(tmp_path / "a.csv", drop=column)


@pytest.mark.parametrize("sep", ", ")
@pytest.mark.parametrize("na_rep", ["", "NA", "NaN", "NULL", "?", "missing"])
def test_a_gap_stays_in_its_column(tmp_path, na_rep, sep):
    FRAME.assign(c=[None, 1, None, 2])[["c", *FRAME]].to_csv(tmp_path / "a", na_rep=na_rep, sep=sep)
    with pytest.raises(bk.InputError, match="row 2, column 'c'"):
        bk.read_dataset(tmp_path / "a", "y")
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


def to_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        FRAME.to_sql("my table", db, index=False)


ARFF = "% A toy\n@RELATION toy\n" + "".join(f"@attribute {n} numeric\n" for n in FRAME) + "@data\n"
ARFF += FRAME.to_csv(index=False, header=False)
FOREIGN = {
    "a.pkl": ("pickle", FRAME.to_pickle),
    "a.pkl.gz": ("pickle", FRAME.to_pickle),
    "a.feather": ("Feather", FRAME.to_feather),
    "a.orc": ("ORC", FRAME.to_orc),
    "a.dta": ("Stata", lambda path: FRAME.to_stata(path, write_index=False)),
    "a.db": ("SQLite", to_sqlite),
    "a.xml": ("XML", lambda path: FRAME.to_xml(path, index=False, parser="etree")),
    "a.tex": ("LaTeX", FRAME.to_latex),
    "a.jsonl": ("JSON", lambda path: FRAME.to_json(path, orient="records", lines=True)),
    **{
        f"{orient}.json": ("JSON", lambda path, orient=orient: FRAME.to_json(path, orient=orient))
        for orient in ("columns", "records", "index", "split", "table", "values")
    },
    "a.parquet": ("folder", lambda path: FRAME.to_parquet(path, partition_cols=["y"])),
    "it's a9a": ("libsvm", lambda path: dump_svmlight_file(X, Y, str(path), comment="A toy")),
    "a.arff": ("ARFF", lambda path: path.write_text(ARFF)),
    "a.mat": ("MATLAB", lambda path: scipy.io.savemat(path, {"fea": X, "gnd": Y, "by": {"a": 1}})),
    "old.mat": ("MATLAB", lambda path: scipy.io.savemat(path, {"X": X, "y": Y}, format="4")),
    "sparse.mat": (
        "MATLAB",
        lambda p: scipy.io.savemat(p, {"X": scipy.sparse.csc_array(X), "Y": Y}),
    ),
    "a.npz": ("sparse", lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(FRAME))),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_the_command_in_the_message_converts_the_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    kind, write = FOREIGN[name]
    write(Path(name))
    Path("a.csv").write_text("precious")
    with pytest.raises(bk.InputError, match=kind) as caught:
        bk.read_dataset(name, "y")
    code, old, new = shlex.split(str(caught.value).partition("python -c")[2])
    assert not Path(new).exists()
    monkeypatch.setattr(sys, "argv", ["-c", old, new])
    exec(code, {})
    assert_reads_back(new, None if new.endswith(".npz") else -1)
