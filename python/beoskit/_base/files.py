"""Writing files whole or not at all."""

import glob
import os
import re
import uuid
from pathlib import Path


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
    return re.fullmatch(r"\..+\.[0-9a-f]{8}\.partial", path.name) is not None


def remove_drafts(path: Path) -> None:
    """Remove the leftovers of earlier attempts to write `path`."""
    for draft in filter(is_draft, path.parent.glob(f".{glob.escape(path.name)}.????????.partial")):
        draft.unlink()
