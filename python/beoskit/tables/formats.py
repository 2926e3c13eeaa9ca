"""Chooses the reader for a file, and turns whatever stops that reader into one line."""

import re
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path

from beoskit._base.errors import InputError
from beoskit.tables import arrays, frames
from beoskit.tables.files import read_bytes
from beoskit.tables.table import ReadOptions, Table
from beoskit.tables.text import FORMATS, read_text

_READERS: dict[str, Callable[[Path, ReadOptions], Table]] = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".pt": arrays.read_pt,
    ".pth": arrays.read_pt,
    ".parquet": frames.read_parquet,
    ".pq": frames.read_parquet,
    ".xlsx": frames.read_xlsx,
    ".xlsm": frames.read_xlsx,
}
# These are text, but not tables.
_NOT_READ = {".arff", ".htm", ".html", ".json", ".jsonl", ".libsvm", ".svm", ".tex", ".xml"}
_COMPRESSION = re.compile(r"(\.(tar|gz|gzip|bz2|xz|zip|zst|zstd|snappy))*$")
# Two copies of a 16-byte cell and one of its number, for a cell as short as "0,".
_MEMORY_FOR_BYTE = 20


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read a file of any format."""
    suffix = Path(_COMPRESSION.sub("", path.name.lower())).suffix
    if suffix in _NOT_READ:
        raise InputError(f"A {suffix} file is not read. {FORMATS}")
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, old headers and the like
            return _READERS.get(suffix, _read_by_content)(path, options)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise InputError(f"Reading it needs {package}. Run: pip install {package}") from None
    except MemoryError:
        raise InputError("It needs more memory than there is, unless it is damaged.") from None
    except Exception as error:  # on a damaged file, the libraries raise every kind there is
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.strerror}. Check the file and its path.") from None
        printable = "".join(sign if sign.isprintable() else " " for sign in str(error))
        cause = textwrap.shorten(printable, 200, placeholder=" …") or type(error).__name__
        if suffix in _READERS:
            cause = f"It is damaged, or is not a {suffix} file of plain numbers ({cause})."
        else:
            cause = f"It cannot be unpacked ({cause})."
        raise InputError(cause) from error


def _read_by_content(path: Path, options: ReadOptions) -> Table:
    """Read text or idx, neither of which has a suffix to go by."""
    content = read_bytes(path, _MEMORY_FOR_BYTE, "Save it as NPZ or Parquet, or use fewer rows.")
    return arrays.read_idx(content) if arrays.is_idx(content) else read_text(content, options)
