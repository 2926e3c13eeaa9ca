import pickle
import sys

import numpy as np
import pandas as pd
import pytest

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
        ({"inputs": X}, "no array x, only 'inputs'"),
        ({"x": X, "y": Y[:2]}, r"y has shape \(2,\) and x has 3 rows"),
        ({"x": X[:0], "y": Y[:0]}, "at least one row"),
        ({"x": np.where(X == 2, np.nan, X), "y": Y}, "row 1, column 'x0' holds 'nan'"),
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
