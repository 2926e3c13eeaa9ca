"""The bytes of a file, decompressed, if there is memory for what they will become."""

import io
import zipfile
from pathlib import Path

from beoskit._base import private_api
from beoskit._base.checks import require_memory

FEWER_ROWS = "Save a copy with fewer rows."
_BYTES_AT_ONCE = 2**24


def read_bytes(path: Path, growth: int, remedy: str = FEWER_ROWS) -> bytes:
    """Return a file's content, each byte of which will take `growth` bytes of memory."""
    size = unzipped_size(path) if path.suffix.lower() == ".zip" else path.stat().st_size
    require_memory(growth * size, "Reading it", remedy)
    content = io.BytesIO()
    with private_api.open_decompressed(path) as opened:
        while content.write(opened.handle.read(_BYTES_AT_ONCE)):
            so_far = f"Reading the first {content.tell() / 1e6:,.0f} MB that it expands to"
            require_memory(growth * content.tell(), so_far, remedy)
    return content.getvalue()


def unzipped_size(file: Path | io.BytesIO) -> int:
    """Return the size of all that a zip archive holds."""
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def open_archive(path: Path, growth: int) -> io.BytesIO:
    """Open a file of a format that is a zip archive inside, as NPZ, PT and xlsx are."""
    file = io.BytesIO(read_bytes(path, growth))
    if zipfile.is_zipfile(file):
        require_memory(growth * unzipped_size(file), "Reading it", FEWER_ROWS)
    file.seek(0)
    return file
