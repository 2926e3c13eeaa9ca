"""What has been found so far, kept on disk so that it outlives any process."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NOT_REACHED = "not reached"


@dataclass(frozen=True)
class Results:
    """An output folder. One process writes to it at a time.

    Its sections are "machine", "stages" with each one's outcome, and "timings". That has a
    "caption", and "cells" by job and contender, each of which is seconds or why there are none.
    """

    folder: Path

    def read(self, section: str) -> dict[str, Any]:
        """Return a section, which is empty until it is written."""
        return self._sections().get(section, {})

    def write(self, section: str, content: dict[str, Any]) -> None:
        """Replace a section, whole or not at all."""
        draft = self.folder / "results.draft"
        draft.write_text(json.dumps(self._sections() | {section: content}, indent=1))
        draft.replace(self.folder / "results.json")

    def cells(self) -> list[float | str]:
        """Return every cell of the timings."""
        rows = self.read("timings").get("cells", {}).values()
        return [cell for row in rows for cell in row.values()]

    def _sections(self) -> dict[str, dict[str, Any]]:
        path = self.folder / "results.json"
        return json.loads(path.read_text()) if path.exists() else {}
