"""Chooses the folder of a result, so that nothing of the user's is replaced, and holds it."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from beoskit._base.errors import InputError
from beoskit._base.files import is_draft
from beoskit.experiments.results import SUMMARY, KeepNetwork, write_network
from beoskit.report.page import FIGURES
from beoskit.storage.ownership import REPORT, require_replaceable
from beoskit.storage.saved import SavedNetwork

_PARENT = Path("results")
_LOCK = ".beoskit.lock"


@contextmanager
def output_folder(
    out: Path | None,
    name: str,
    *,
    reads: Sequence[Path],
    writes: Iterable[str],
    overwrite: bool,
    work_in: Callable[[Path], int] = lambda _: 0,
) -> Iterator[Path]:
    """Yield `out`, or else a new folder called `name` under results/, numbered if need be.

    The command `reads` some files, and `writes` some paths in the folder besides the summary and
    the report; those of subfolders end in a slash. `work_in` says how much of its work a folder
    already holds, and the one with the most is taken up again. The folder is checked before any
    work, and leaves no trace if it stays empty.
    """
    if out is None:
        begun = max(filter(work_in, _numbered(name)), key=work_in, default=None)
        out = begun or (_PARENT / name if overwrite else None)
    with _made(None if out is None else out.expanduser(), name) as folder, sole_writer(folder):
        _check_paths(folder, [SUMMARY, REPORT, f"{FIGURES}/", *writes], reads)
        is_empty = all(is_draft(path) or path.name == _LOCK for path in folder.iterdir())
        if not (is_empty or overwrite or work_in(folder)):
            raise InputError(f"{folder} is not empty. Choose another --out, or add --overwrite.")
        yield folder


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Lock a folder, or raise InputError if another command has. A killed process unlocks it."""
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not writable. Choose another --out.")
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        busy = f"Another command is writing {folder}. Wait, or choose another --out."
        raise InputError(busy) from None
    with held:
        try:
            yield
        finally:
            (folder / _LOCK).unlink(missing_ok=True)


@contextmanager
def keeping_networks(folder: Path) -> Iterator[KeepNetwork]:
    """Yield a function that stores a network. Any later error then says where it is."""
    kept = []

    def keep(name: str, network: SavedNetwork) -> None:
        kept.append(write_network(folder, name, network))

    try:
        yield keep
    except Exception as error:
        for path in kept:
            error.add_note(f"The trained network is in {path}.")
        raise


def _check_paths(folder: Path, names: list[str], inputs: Sequence[Path]) -> None:
    """Raise InputError if a path that is to be written is an input, or is the user's own."""
    paths = [folder / name for name in names if not name.endswith("/")]
    for path in filter(Path.exists, paths):
        if any(path.samefile(each.expanduser()) for each in inputs):
            raise InputError(f"{path} is an input, and would be replaced. Choose another --out.")
    for path in paths:
        require_replaceable(path)
    for parent in {folder / name.rpartition("/")[0] for name in names}:
        if os.path.lexists(parent) and not parent.is_dir():
            raise InputError(
                f"{parent} is in the way of a folder. Move it, or choose another --out."
            )


@contextmanager
def _made(folder: Path | None, name: str) -> Iterator[Path]:
    """Make this folder, or the first free one of this name. Remove what is new and stays empty."""
    place = _PARENT if folder is None else folder
    if place.exists() and not place.is_dir():
        raise InputError(f"{place} is a file. Give --out a folder.")
    new = list(itertools.filterfalse(Path.exists, [place, *place.parents]))
    try:
        place.mkdir(parents=True, exist_ok=True)
        if folder is None:
            new.insert(0, folder := _first_free(name))
        yield folder
    finally:
        with suppress(OSError):  # it is not empty
            for each in new:
                each.rmdir()


def _numbered(name: str) -> list[Path]:
    """Return the folders that `_first_free` may have made, the latest first."""
    return list(itertools.takewhile(Path.exists, _candidates(name)))[::-1]


def _candidates(name: str) -> Iterator[Path]:
    yield _PARENT / name
    yield from (_PARENT / f"{name}-{number}" for number in itertools.count(2))


def _first_free(name: str) -> Path:
    folders = _candidates(name)
    while True:
        # Creating it is the claim, so two commands cannot share one.
        with suppress(FileExistsError):
            folder = next(folders)
            folder.mkdir()
            return folder
