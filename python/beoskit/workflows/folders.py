"""Chooses the folder of a result, without overwriting another."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from beoskit._base.errors import InputError

_PARENT = Path("results")


@contextmanager
def output_folder(out: Path | None, name: str, *, overwrite: bool) -> Iterator[Path]:
    """Yield `out`, or else a new folder called `name` under results/, numbered if need be.

    The folder is checked now, before any work, and is removed again if nothing is written to it.
    """
    if out is None and not overwrite:
        folder, is_new = _first_free(name), True
    else:
        folder = _PARENT / name if out is None else out.expanduser()
        is_new = not folder.exists()
        if not is_new and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --out a folder.")
        if not is_new and not overwrite and any(folder.iterdir()):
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
        with suppress(
            FileExistsError
        ):  # creating it is the claim, so two commands cannot share one
            folder = next(folders)
            folder.mkdir()
            return folder
