"""Chooses the folder of a result, without overwriting another, and keeps other writers out."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from beoskit._base.errors import InputError
from beoskit._base.files import is_draft
from beoskit.experiments.results import KeepNetwork, write_network
from beoskit.storage.networks import SavedNetwork

_PARENT = Path("results")
_LOCK = ".lock"


@contextmanager
def output_folder(
    out: Path | None, name: str, *, overwrite: bool, resume_from: str | None = None
) -> Iterator[Path]:
    """Yield `out`, or else a new folder called `name` under results/, numbered if need be.

    A folder that holds the entry `resume_from` is taken up again. The folder is checked now, before
    any work, and is removed again if it is new and nothing is written to it.
    """

    def resumes(folder: Path) -> bool:
        return resume_from is not None and (folder / resume_from).exists()

    if out is None:
        begun = list(filter(resumes, itertools.takewhile(Path.exists, _candidates(name))))
        out = begun[-1] if begun else _PARENT / name if overwrite else None
    if out is None:
        folder, is_new = _first_free(name), True
    else:
        folder = out.expanduser()
        is_new = not folder.exists()
        if not is_new and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --out a folder.")
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with sole_writer(folder):
            is_empty = all(is_draft(path) or path.name == _LOCK for path in folder.iterdir())
            if not (is_empty or overwrite or resumes(folder)):
                raise InputError(
                    f"{folder} is not empty. Choose another --out, or add --overwrite."
                )
            yield folder
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold a folder, or refuse if another command does. A killed process lets go of it."""
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not writable. Choose another --out.")
    busy = InputError(f"Another command is writing {folder}. Wait, or choose another --out.")
    with (folder / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        except OSError:  # as on Lustre mounted without locks, where it is better to run unguarded
            pass
        if os.fstat(lock.fileno()).st_nlink == 0:  # its holder removed it as we opened it
            raise busy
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


def _candidates(name: str) -> Iterator[Path]:
    yield _PARENT / name
    yield from (_PARENT / f"{name}-{number}" for number in itertools.count(2))


def _first_free(name: str) -> Path:
    _PARENT.mkdir(exist_ok=True)
    folders = _candidates(name)
    while True:
        # Creating it is the claim, so two commands cannot share one.
        with suppress(FileExistsError):
            folder = next(folders)
            folder.mkdir()
            return folder
