"""What a study finds, and the folder that stores it. Reports are drawn from that alone."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from beoskit import __version__
from beoskit._base.errors import InputError
from beoskit._base.files import FORMAT_VERSION, check_format_version, write_atomically
from beoskit.data.storage import SavedNetwork, save_network

SUMMARY = "summary.json"
# A spreadsheet would run a cell that begins with one of these; an apostrophe keeps it text.
_FORMULA_START = r"^(?=[=+\-@\t\r'])"


@dataclass
class Results:
    """A summary that JSON can hold, and tables and networks by their paths in the folder."""

    command: str
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    networks: dict[str, SavedNetwork] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        """Store everything. The summary comes last, and marks the folder as complete."""
        for name in (*self.tables, *self.networks):
            (folder / name).parent.mkdir(exist_ok=True)
        for name, table in self.tables.items():
            write_table(folder / f"{name}.csv", table)
        for name, network in self.networks.items():
            save_network(folder / f"{name}.safetensors", network, overwrite=True)
        facts = {"command": self.command, **self.summary, "tables": list(self.tables)}
        write_json(folder / SUMMARY, facts)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the summary and tables of a folder."""
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} has no {SUMMARY}. Give the folder of a finished command.")
        summary = read_json(folder / SUMMARY)
        tables = {name: read_table(folder / f"{name}.csv") for name in summary.pop("tables")}
        return cls(summary.pop("command"), summary, tables)


def write_json(path: Path, facts: dict[str, Any]) -> None:
    """Store facts with their format version. A number that is not finite becomes null."""
    document = {"format_version": FORMAT_VERSION, "beoskit_version": __version__, **facts}
    write_atomically(path, json.dumps(_finite(document), indent=2).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return what `write_json` stored."""
    try:
        document = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}).") from None
    check_format_version(path, document.pop("format_version", None))
    return document


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Store a table as CSV, with its format version as the last column."""
    stored = table.replace(_FORMULA_START, "'", regex=True).assign(format_version=FORMAT_VERSION)
    write_atomically(path, stored.to_csv(index=False).encode())


def read_table(path: Path) -> pd.DataFrame:
    """Return what `write_table` stored."""
    try:
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        versions = table.pop("format_version").unique().tolist()
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is damaged ({error!r}).") from None
    for version in versions:
        check_format_version(path, version)
    return table.replace("^'", "", regex=True)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
