"""A command replaces only what beoskit wrote, and a refused one changes nothing."""

import shutil
from pathlib import Path

import pytest

import beoskit as bk
from beoskit.workflows import folders
from support.paths import STORED

SPEC = {"distribution": "sphere", "n": 8, "d": 3, "width": 8, "lr": 0.1, "steps": 2, "fresh": 9}
RUN = "run t.csv --target y --width 4 --steps 2"
COMMANDS = {
    "run": f"{RUN} --checkpoint-every 1",
    "geometry": "geometry t.csv --directions 20 --noise-rows 2",
    "comparison": "geometry t.csv other/t.csv --directions 20 --noise-rows 2",
    "sweep": "sweep s.toml",
    "reproduce": "reproduce --steps 2 --no-worst-case",
}


@pytest.fixture(autouse=True)
def inputs(beoskit):
    Path("other").mkdir()
    for name in ("t.csv", "other/t.csv"):
        shutil.copy(STORED / "table.csv", name)
    Path("s.toml").write_text("".join(f"{key} = {value!r}\n" for key, value in SPEC.items()))


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def put(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("the user's own\n")


def assert_refused(beoskit, line, words):
    before, done = contents(), beoskit(line)
    assert done.status != 0
    assert words in done.err
    assert contents() == before


@pytest.mark.parametrize("flag", ["", "--overwrite"])
def test_a_folder_that_only_looks_like_a_sweep_s(beoskit, flag):
    put("lab/results.csv", "lab/cells/img.tif", "lab/.lock")
    assert_refused(beoskit, f"sweep s.toml --out lab {flag}", "not a file that beoskit wrote")


def test_a_folder_of_other_files_needs_overwrite_and_keeps_them(beoskit, no_figures):
    put("lab/cells/img.tif", "lab/.lock", "lab/notes.txt", "lab/.notes.txt.tmp")
    assert_refused(beoskit, "sweep s.toml --out lab", "is not empty")
    before = contents("lab")
    assert beoskit("sweep s.toml --out lab --overwrite").status == 0
    assert before.items() <= contents("lab").items()


def test_an_input_is_never_replaced_even_if_beoskit_wrote_it(beoskit, no_figures):
    shutil.copy("t.csv", "history.csv")
    assert_refused(
        beoskit, "run history.csv --target y --steps 2 --out . --overwrite", "is an input"
    )
    assert beoskit(f"{RUN} --out a").status == 0
    again = "run a/neurons.csv --target 0 --steps 2 --out a --overwrite"
    assert_refused(beoskit, again, "is an input")


def test_a_refused_command_makes_no_folder(beoskit):
    assert_refused(beoskit, f"{RUN} --lr -1 --out deep/down/here", "lr")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("command", COMMANDS)
def test_every_file_of_a_result_is_replaced_only_if_it_is_beoskit_s(beoskit, command):
    line = f"{COMMANDS[command]} --out a --overwrite"
    assert beoskit(line).status == 0
    written = [path for path, content in contents("a").items() if content]
    assert len(written) >= 5
    for path in (path for path in written if path.parent.name != "cells"):
        own = path.read_bytes()
        put(path)
        assert_refused(beoskit, line, f"{path} is in the way")
        path.write_bytes(own)


def test_figures_are_drawn_again_unless_they_are_the_user_s(beoskit):
    shutil.copytree(STORED / "version2/sweep", "a")
    old = contents("a/figures")
    for _ in range(2):
        assert "your own file" not in beoskit("report a").err
    assert all(path.read_bytes() != content for path, content in old.items())
    put(mine := next(iter(old)))
    assert f"{mine} may be your own file" in beoskit("report a").err
    assert mine.read_text() == "the user's own\n"


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("overwrite", [False, True])
def test_two_sweeps_without_a_folder_get_one_each(overwrite):
    first = bk.sweep(SPEC)
    before = contents(first.folder)
    second = bk.sweep(SPEC | {"lr": 0.2}, overwrite=overwrite)
    assert second.folder != first.folder
    assert contents(first.folder) == before
    assert bk.sweep(SPEC | {"n": [8, 9]}).folder == first.folder


def test_a_held_folder_keeps_its_lock_when_another_command_is_refused(beoskit):
    Path("a").mkdir()
    with folders.sole_writer(Path("a")):
        for _ in range(2):
            assert_refused(beoskit, f"{RUN} --out a", "Another command is writing")
    assert contents("a") == {}
