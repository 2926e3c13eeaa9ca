"""Tells the files that beoskit wrote from a user's own, by a mark in their content."""

import base64
import re
from pathlib import Path

from beoskit._base.errors import InputError

REPORT = "report.html"
FIGURE_METADATA = {"png": {"Software": "beoskit"}, "pdf": {"Creator": "beoskit"}}
"""What Matplotlib is given to mark a figure, by its format."""

_MARKS = {
    ".csv": rb"\A[^\n]*,format_version\r?\n",
    ".html": rb'\A.{0,300}<meta name="beoskit-format-version"',
    ".json": rb'\A\{\s*"format_version": \d+,\s*"beoskit_version"',
    ".pdf": rb"/Creator \(beoskit\)",
    ".png": rb"tEXtSoftware\0beoskit",
    ".safetensors": rb'\A.{8}\{"__metadata__":\{"beoskit"',
}
# A PDF has its mark at the end, and the others at the start.
_BYTES_READ, _BYTES_OF_PDF = 1 << 16, 1 << 26


def may_replace(path: Path) -> bool:
    """Say whether this path is free, or holds a file that beoskit can show it wrote."""
    if path.is_symlink() or not path.is_file():
        return not (path.is_symlink() or path.exists())
    return _has_mark(path) or _is_in_report(path)


def require_replaceable(path: Path) -> None:
    """Raise InputError if this path holds a file that beoskit did not write."""
    if not may_replace(path):
        raise InputError(
            f"{path} is in the way, and is not a file that beoskit wrote, so it is never replaced. "
            "Move it, or choose another --out."
        )


def is_own(path: Path) -> bool:
    """Say whether there is a file here, and beoskit wrote it."""
    return path.exists() and may_replace(path)


def _has_mark(path: Path) -> bool:
    with path.open("rb") as file:
        content = file.read(_BYTES_OF_PDF if path.suffix == ".pdf" else _BYTES_READ)
    return re.search(_MARKS[path.suffix], content, re.DOTALL) is not None


def _is_in_report(path: Path) -> bool:
    """Recognise a figure of version 0.2.0 or before. It has no mark, but its report holds it."""
    png, report = path.with_suffix(".png"), path.parent.parent / REPORT
    if path.suffix not in (".png", ".pdf") or not png.is_file() or not is_own(report):
        return False
    if _has_mark(png) or (path != png and b"/Creator (Matplotlib" not in path.read_bytes()):
        return False
    return b'base64,%s"' % base64.b64encode(png.read_bytes()) in report.read_bytes()
