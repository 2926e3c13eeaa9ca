"""A run's state on disk, from which it goes on with the same bits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from beoskit._base.errors import CheckpointError, InputError
from beoskit._base.files import remove_drafts
from beoskit.data.tensor_files import read_tensors, write_tensors


@dataclass
class Checkpoint:
    """A file, and what identifies the run that may use it."""

    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    """Of the run's arrays, by the words that a message calls them."""

    def __fspath__(self) -> str:
        """Let a command give `train` one that holds its own settings too, in place of a path."""
        return str(self.path)

    def load(self, steps: int) -> tuple[int, dict[str, Tensor]] | None:
        """Return the stored step and state, if there is a file and it is of this run."""
        remove_drafts(self.path)
        if not self.path.exists():
            return None
        try:
            state, facts = read_tensors(self.path, "checkpoint")
        except InputError as error:
            raise CheckpointError(str(error)) from None
        stored = facts["settings"]
        differences = [
            f"{name} is {value} but was {stored[name]}"
            for name, value in self.settings.items()
            if stored.get(name, value) != value
        ]
        differences += [
            f"{name} differs"
            for name, value in self.digests.items()
            if facts["digests"][name] != value
        ]
        if facts["step"] > steps:
            differences.append(f"it has reached step {facts['step']:,}, beyond steps = {steps:,}")
        if differences:
            raise CheckpointError(
                f"{self.path} is of another run: {'; '.join(differences)}. "
                "Repeat that run, or use another path."
            )
        return facts["step"], state

    def save(self, step: int, state: dict[str, Tensor]) -> None:
        """Replace the file atomically."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        facts = {"step": step, "settings": self.settings, "digests": self.digests}
        write_tensors(self.path, "checkpoint", state, facts)
