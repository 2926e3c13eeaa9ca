import datetime
import pickle
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

import beoskit as bk

FRAME = pd.DataFrame({"a": [1, 2, 3], "b": [0.125, 1.234, -7.5], "y": [0.5, 1.5, 2.5]})
X, Y = FRAME[["a", "b"]].to_numpy(), FRAME.y.to_numpy()
WRITERS = {
    "matrix.npy": lambda path: np.save(path, FRAME.to_numpy()),
    "fields.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "plain.npz": lambda path: np.savez(path, x=X, y=Y),
    "other.npz": lambda path: np.savez_compressed(path, X=X[:, None].astype(">f8"), Y=Y[:, None]),
    "plain.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_axis(["p", "q", "r"]).to_parquet,
    "plain.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "offset.xlsx": lambda path: FRAME.to_excel(path, startrow=3, startcol=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_numbers(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = bk.read_dataset(tmp_path / name, None if name.endswith("npz") else -1)
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_file_gets_a_message(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(bk.InputError, match=name):
        bk.read_dataset(path, -1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"left": X, "right": X}, "arrays 'left', 'right' could be the features.*--drop"),
        ({"x": X, "y": Y[:2]}, r"'y' has shape \(2,\).*each of 3 rows"),
        ({"x": X[:0], "y": Y[:0]}, "at least one row"),
        ({"x": np.where(X == 2, np.inf, X), "y": Y}, "row 1, column 'x0' holds 'inf'"),
        ({"x": X * 1j, "y": Y}, "row 0, column 'x0'"),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(bk.InputError, match=message):
        bk.read_dataset(tmp_path / "a.npz")


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([MakesFolder(tmp_path / "unpickled")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", x=objects)
    (tmp_path / "b.npy").write_bytes(pickle.dumps(objects))
    for name in ("a.npy", "a.npz", "b.npy"):
        with pytest.raises(bk.InputError, match="plain numbers"):
            bk.read_dataset(tmp_path / name)
    torch.save({"x": torch.ones(2, 2), "y": objects[0]}, tmp_path / "a.pt")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(objects))
    for name, message in (("a.pt", "never unpickled"), ("a.pkl", "not text")):
        with pytest.raises(bk.InputError, match=message):
            bk.read_dataset(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_two_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Old")
        (2 * FRAME).to_excel(book, sheet_name="New")
    with pytest.raises(bk.InputError, match=r"'Old', 'New'.*--sheet"):
        bk.read_dataset(tmp_path / "a.xlsx", "y")
    assert bk.read_dataset(tmp_path / "a.xlsx", "y", sheet="new").y.tolist() == [1, 3, 5]


def test_typed_columns_of_parquet(tmp_path):
    labels = pd.Categorical(["no", "yes", "no"])
    FRAME.assign(a=pd.array([1, None, 3], "Int64"), y=labels).to_parquet(tmp_path / "a.parquet")
    data = bk.read_dataset(tmp_path / "a.parquet", "y", drop_incomplete=True)
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 0.125], [3, -7.5]], [0, 0])


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    FRAME.to_excel(tmp_path / "a.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(bk.InputError, match="pip install openpyxl"):
        bk.read_dataset(tmp_path / "a.xlsx")


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(10**12)  # sparse: it takes no room
    with pytest.raises(bk.InputError, match=r"needs 20,000.0 GB of memory"):
        bk.read_dataset(tmp_path / "a.csv")
    (tmp_path / "a.csv").unlink()


def write_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_typed_number_in_a_sheet_is_never_parsed_again(tmp_path, decimal):
    cells = [1.234, 3.456, 12.125, "2,5"]
    rows = [["a", "b", "y"], *([cell, 0.5, cell] for cell in cells)]
    data = bk.read_dataset(write_sheet(tmp_path / "a.xlsx", rows), "y", decimal=decimal)
    assert data.x[:, 0].tolist() == data.y.tolist() == [1.234, 3.456, 12.125, 2.5]
    assert data.x[:, 1].tolist() == [0.5] * 4


def test_a_typed_number_says_nothing_of_the_decimal_mark_in_text(tmp_path):
    path = write_sheet(tmp_path / "a.xlsx", [["a", "y"], [0.5, True], ["1,234", False]])
    with pytest.raises(bk.InputError, match=r"'1,234'.*--decimal"):
        bk.read_dataset(path, "y")
    data = bk.read_dataset(path, "y", decimal=",")
    assert (data.x.tolist(), data.y.tolist()) == ([[0.5], [1.234]], [1, 0])


def test_typed_objects_of_parquet_are_never_parsed_again(tmp_path):
    frame = pd.DataFrame(
        {
            "exact": [Decimal("1.234"), None, Decimal("12.125")],
            "flag": pd.array([True, None, False], "boolean"),
            "kind": pd.Categorical([1.234, None, 3.456]),
            "text": ["2,5", None, "1.000,5"],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    data = bk.read_dataset(tmp_path / "a.parquet", drop_incomplete=True)
    assert data.x.tolist() == [[1.234, 1, 1.234, 2.5], [12.125, 0, 3.456, 1000.5]]


def test_only_a_null_is_a_missing_label_in_parquet(tmp_path):
    labels = ["None", "NA", None, "nan", "Mild", "Severe"]
    pd.DataFrame({"a": np.ones(6), "y": labels}).to_parquet(tmp_path / "a.parquet")
    data = bk.read_dataset(tmp_path / "a.parquet", "y", positive="Mild", drop_incomplete=True)
    assert (data.rows.tolist(), data.y.tolist()) == ([0, 1, 3, 4, 5], [0, 0, 0, 1, 0])


def test_dates_of_parquet_and_of_a_sheet_are_days(tmp_path):
    frame = FRAME.assign(
        day=[datetime.date(1970, 1, day) for day in (1, 2, 9)],
        time=pd.to_datetime(["1970-01-01 12:00", None, "1970-01-04 12:00"]),
    )
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx")
    for name in ("a.parquet", "a.xlsx"):
        assert bk.read_dataset(tmp_path / name, "y").x[:, 2:].T.tolist() == [
            [0, 1, 8],
            [0.5, 2, 3.5],
        ]


def test_lists_in_parquet_are_no_categories(tmp_path):
    FRAME.assign(vector=[[1.5], [2.5], [3.5]]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(bk.InputError, match=r"column 'vector' holds 'a list of 1'"):
        bk.read_dataset(tmp_path / "a.parquet", "y")
    assert bk.read_dataset(tmp_path / "a.parquet", "y", drop="vector").x.tolist() == X.tolist()
