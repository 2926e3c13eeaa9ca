"""A damaged or oversized file gets one line, whatever its format."""

import gzip
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

import beoskit as bk
from beoskit._base import checks

FRAME = pd.DataFrame({"a": [1, 2, 3], "b": [0.125, 1.234, -7.5], "y": ["no", "yes", "no"]})
X = FRAME[["a", "b"]].to_numpy()
IDX = struct.pack(">HBB2I", 0, 13, 2, 3, 2) + X.astype(">f4").tobytes()
WRITERS = {
    **{f"a.csv{suffix}": FRAME.to_csv for suffix in ("", ".gz", ".bz2", ".xz", ".zip", ".tar.gz")},
    "a.idx": lambda path: path.write_bytes(IDX),
    "a.idx.gz": lambda path: path.write_bytes(gzip.compress(IDX, mtime=0)),
    "a.npy": lambda path: np.save(path, X),
    "a.npz": lambda path: np.savez_compressed(path, x=X),
    "a.pt": lambda path: torch.save({"x": torch.tensor(X)}, path),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": FRAME.to_excel,
}


def mutate(content, rng):
    start = rng.integers(len(content))
    noise = rng.bytes(rng.integers(1, 5))
    ends = [
        b"",
        noise + content[start + len(noise) :],
        noise + content[start:],
        content[start + 1 :],
    ]
    return content[:start] + ends[rng.choice(4, p=[0.1, 0.7, 0.1, 0.1])]


def messages(path, contents):
    """Read each content in turn, and return the errors."""
    found = []
    for content in contents:
        path.write_bytes(content)
        try:
            assert bk.read_dataset(path, -1).x.isfinite().all()
        except bk.InputError as error:
            found.append(str(error))
    return found


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_a_mutated_file_is_read_or_gets_one_line(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    WRITERS[name](path)
    whole = path.read_bytes()
    assert not messages(path, [whole])
    found = messages(path, [mutate(whole, rng) for _ in range(40)])
    assert found
    for message in found:
        assert message.startswith(f"{path}: ")
        assert message.isprintable()
        assert len(message) < len(str(path)) + 600


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"(3, 2)", b"(3, 2 "), (b"(3, 2)", b"(9, 2)"), (b"'<f8'", b"'<,8'"), (b"{", b"[")],
)
def test_a_damaged_npy_header(tmp_path, old, new):
    path = tmp_path / "a.npy"
    np.save(path, X)
    assert "damaged" in messages(path, [path.read_bytes().replace(old, new, 1)])[0]


def write_zip(path, member):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, bytes(8_000_000))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(b"0," * 100_000) * 1000 + b"?")),
        ("a.csv.zip", lambda path: write_zip(path, "a.csv")),
        ("a.npz", lambda path: write_zip(path, "x.npy")),
        ("a.pt", lambda path: write_zip(path, "a/data.pkl")),
        ("a.xlsx", lambda path: write_zip(path, "xl/workbook.xml")),
        ("a.parquet", lambda path: pd.DataFrame({"a": [np.zeros(1_000_000)]}).to_parquet(path)),
        ("a.csv", lambda path: path.write_text("1," * 5000 + "\n1" * 500)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_file_that_expands_beyond_memory(tmp_path, monkeypatch, name, write):
    write(tmp_path / name)
    monkeypatch.setattr(checks, "memory_limit", lambda *_: (20_000_000, "this test has"))
    with pytest.raises(bk.InputError, match="GB of memory"):
        bk.read_dataset(tmp_path / name)


@pytest.mark.parametrize("name", ["a.pt", "a.npz"])
def test_a_changed_number_fails_the_checksum(tmp_path, name):
    path, x = tmp_path / name, X.copy(order="C")
    torch.save(torch.tensor(x), path) if name == "a.pt" else np.savez(path, x=x)
    changed = path.read_bytes().replace(x.tobytes(), (x + 1).tobytes())
    assert "CRC" in messages(path, [changed])[0]


def test_a_file_of_zeros_has_no_rows(tmp_path):
    assert "no rows" in messages(tmp_path / "a.csv", [bytes(3)])[0]


def test_running_out_of_memory_is_not_called_damage_outright(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    np.save(tmp_path / "a.npy", X)
    monkeypatch.setattr(np.lib.format, "read_array", fail)
    with pytest.raises(bk.InputError, match="more memory"):
        bk.read_dataset(tmp_path / "a.npy")
