"""Chooses the folder of a result, without overwriting another."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from beoskit._base.errors import InputError
from beoskit._base.files import is_draft

_PARENT = Path("results")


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
        if not (is_new or overwrite or resumes(folder) or all(map(is_draft, folder.iterdir()))):
            raise InputError(f"{folder} is not empty. Choose another --out, or add --overwrite.")
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not writable. Choose another --out.")
    try:
        yield folder
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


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
