"""Writing files whole or not at all, and the versions of stored formats."""

import glob
import os
import uuid
from pathlib import Path

from beoskit._base.errors import InputError

FORMAT_VERSION = 1
"""Of every stored file. Raise it only together with a migration and a fixture of the old one."""


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`. A crash or a full disk leaves the old file as it was."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def is_draft(path: Path) -> bool:
    """Say whether this is what `write_atomically` leaves when its process is killed."""
    return path.name.startswith(".") and path.suffix == ".partial"


def remove_drafts(path: Path) -> None:
    """Remove the leftovers of earlier attempts to write `path`."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        draft.unlink()


def check_format_version(path: Path, version: object) -> None:
    """Refuse a file that this release cannot read."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} has no format version, so it is damaged or not beoskit's.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this beoskit reads up to "
            f"{FORMAT_VERSION}. Upgrade beoskit."
        )
