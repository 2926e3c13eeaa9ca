"""Whatever happens to a stored file, opening it works or gives one line that says why not."""

import random
import re
import shutil
from pathlib import Path

import pytest

import beoskit as bk
from beoskit.report.page import Page
from beoskit.workflows.report import _PAGES
from support.paths import STORED


def mutations(path, count):
    """Write over the file in seeded ways, and yield after each."""
    rng, whole = random.Random(path.name), path.read_bytes()
    for _ in range(count):
        at = rng.randrange(len(whole))
        patch = rng.choice([b"", b"x", b"-", b"9", b'"', b",", b"\n", rng.randbytes(3)])
        rest = rng.choice([b"", whole[at + 1 :], whole[at + 1 :], whole[at + len(patch) :]])
        path.write_bytes(whole[:at] + patch + rest)
        yield


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    return tmp_path / "version1"


def test_a_network(stored):
    path = stored / "run/network.safetensors"
    whole, refused = bk.load_network(path), 0
    for _ in mutations(path, 300):
        try:
            found = bk.load_network(path)
        except bk.InputError as error:
            refused += str(path) in str(error)
        else:
            assert found.predict([[1, 2, 3]]) == whole.predict([[1, 2, 3]])
    assert refused > 280


@pytest.mark.parametrize(
    ("name", "command", "count"),
    [
        ("version1/run/summary.json", "report version1/run", 12),
        ("version1/run/history.csv", "report version1/run", 12),
        ("version1/geometry/depths.csv", "report version1/geometry", 12),
        ("version1/mixed_sweep/results.csv", "report version1/mixed_sweep", 12),
        ("sweep.toml", "sweep sweep.toml --dry-run", 40),
        (
            "version1/resumable_run/checkpoint.safetensors",
            "run table.csv --target y --width 4 --steps 6 --lr 0.1 --momentum 0.5 --no-progress "
            "--checkpoint-every 3 --out version1/resumable_run",
            40,
        ),
    ],
    ids=lambda value: Path(str(value).split()[0]).name,
)
@pytest.mark.usefixtures("stored", "no_figures")
def test_a_command(beoskit, name, command, count):
    errors = [done.err for _ in mutations(Path(name), count) if (done := beoskit(command)).status]
    assert len(errors) > count / 3
    assert [text for text in errors if not re.fullmatch("error: .*\n", text)] == []


@pytest.mark.usefixtures("no_figures")
def test_a_damaged_cell_runs_again(stored, monkeypatch):
    monkeypatch.setitem(_PAGES, "sweep", lambda _: Page("", [], [], []))
    spec = {"distribution": "sphere", "n": 8, "d": 3, "lr": 0.1, "steps": 5}
    (path,) = stored.glob("sweep/cells/*.json")
    gap, whole = bk.sweep(spec, out=stored / "sweep").cells.gap[0], path.read_text()
    for damaged in [
        whole[:200],
        "",
        "[1]",
        "{}",
        whole.replace('"gap"', '"gup"'),
        whole.replace('"gap": ', '"gap": "a", "was": '),
    ]:
        path.write_text(damaged)
        assert bk.sweep(spec, out=stored / "sweep").cells.gap[0] == pytest.approx(gap, rel=1e-4)
        assert path.read_text() != damaged

    path.write_text(whole.replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(bk.InputError, match="Upgrade beoskit"):
        bk.sweep(spec, out=stored / "sweep")
