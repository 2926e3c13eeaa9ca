"""What a study finds, and the folder that stores it. Reports are drawn from that alone."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from beoskit import __version__
from beoskit._base.errors import DamagedFileError
from beoskit._base.files import write_atomically
from beoskit._base.formats import check_version, migrated, version_of
from beoskit._base.trees import map_leaves
from beoskit.storage.networks import save_network
from beoskit.storage.ownership import require_replaceable
from beoskit.storage.saved import SavedNetwork

SUMMARY = "summary.json"
# A spreadsheet would run a cell that begins with one of these; an apostrophe keeps it text.
_FORMULA_START = r"^(?=[=+\-@\t\r'])"

KeepNetwork: TypeAlias = Callable[[str, SavedNetwork], None]
"""Stores a network by its path in the folder. A study calls it before analysing that network."""


@dataclass
class Results:
    """A summary that JSON can hold, and tables by their paths in the folder."""

    command: str
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    def write(self, folder: Path) -> None:
        """Store everything. The summary comes last, and marks the folder as complete."""
        for name, table in self.tables.items():
            write_result_table(_part(folder, f"{name}.csv"), table)
        facts = {"command": self.command, **self.summary, "tables": list(self.tables)}
        write_json(folder / SUMMARY, "summary", facts)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the summary and tables of a folder."""
        summary = read_json(folder / SUMMARY, "summary")
        tables = {name: read_result_table(folder / f"{name}.csv") for name in summary.pop("tables")}
        return cls(summary.pop("command"), summary, tables)


def write_network(folder: Path, name: str, network: SavedNetwork) -> Path:
    """Store a network ahead of the results that describe it, and return its path."""
    path = _part(folder, f"{name}.safetensors")
    save_network(path, network, overwrite=True)
    return path


def write_json(path: Path, kind: str, facts: dict[str, Any]) -> None:
    """Store facts with their format version. A number that is not finite becomes null."""
    document = {"format_version": version_of(kind), "beoskit_version": __version__, **facts}
    write_atomically(
        path, json.dumps(map_leaves(_finite_or_none, document), indent=2).encode() + b"\n"
    )


def read_json(path: Path, kind: str) -> dict[str, Any]:
    """Return what `write_json` stored."""
    try:
        document = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged ({error}).") from None
    return migrated(kind, check_version(path, kind, document.pop("format_version", None)), document)


def write_result_table(path: Path, table: pd.DataFrame) -> None:
    """Store a table as CSV, with its format version as the last column. Its name is its kind."""
    stored = table.replace(_FORMULA_START, "'", regex=True)
    stored["format_version"] = version_of(path.stem)
    require_replaceable(path)
    write_atomically(path, stored.to_csv(index=False).encode())


def read_result_table(path: Path) -> pd.DataFrame:
    """Return what `write_result_table` stored."""
    try:
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        (version,) = table.pop("format_version").unique().tolist()
    except (ValueError, KeyError) as error:
        raise DamagedFileError(f"{path} is damaged ({error!r}).") from None
    version = check_version(path, path.stem, version)
    return migrated(path.stem, version, table.replace("^'", "", regex=True))


def _part(folder: Path, name: str) -> Path:
    """Return the place of a new file. An earlier run's summary must not stand beside it."""
    for path in (folder / SUMMARY, folder / name):  # either may have come since the command began
        require_replaceable(path)
    (folder / SUMMARY).unlink(missing_ok=True)
    (folder / name).parent.mkdir(exist_ok=True)
    return folder / name


def _finite_or_none(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
