"""A run's state on disk, from which it goes on with the same bits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from beoskit._base.errors import CheckpointError, InputError
from beoskit._base.files import remove_drafts
from beoskit.storage.tensor_files import digest, read_tensors, write_tensors
from beoskit.training.stepper import Identity

COMMAND_SETTINGS = ("width", "heldout", "standardize")
"""What `beoskit run` adds, to name why the arrays differ. `train` alone goes by the arrays."""
_NO_ARRAYS = digest({})
# Another machine rounds otherwise, and a card may multiply in TF32.
_PROBES_AGREE = 1e-3


@dataclass
class Checkpoint:
    """A file, and what identifies the run that may use it."""

    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    """As `identity` gives them: one that is absent is at its default."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the run's arrays, by the words that a message calls them."""
    probes: dict[str, float] = field(default_factory=dict)

    def __fspath__(self) -> str:
        """Let a command give `train` one that holds its own settings too, in place of a path."""
        return str(self.path)

    def identify(self, settings: dict[str, Any], rest: Identity) -> None:
        """Take what the run's result depends on."""
        self.settings |= settings | rest.settings
        self.probes = rest.probes
        for name, tensors in rest.arrays.items():
            self.digests[name] = digest({str(index): part for index, part in enumerate(tensors)})

    def load(self, steps: int) -> tuple[int, dict[str, Tensor]] | None:
        """Return the stored step and state, if there is a file and it is of this run."""
        remove_drafts(self.path)
        if not self.path.exists():
            return None
        try:
            state, facts = read_tensors(self.path, "checkpoint")
        except InputError as error:
            raise CheckpointError(str(error)) from None
        if differences := list(self._differences(facts, steps)):
            raise CheckpointError(
                f"{self.path} is of another run: {'; '.join(differences)}. "
                "Repeat that run, or use another path."
            )
        return facts["step"], state

    def save(self, step: int, state: dict[str, Tensor]) -> None:
        """Replace the file atomically."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        facts = {"step": step, "settings": self.settings, "digests": self.digests}
        write_tensors(self.path, "checkpoint", state, facts | {"probes": self.probes})

    def _differences(self, facts: dict[str, Any], steps: int) -> Iterator[str]:
        sides = self.settings, facts["settings"]
        for name in sides[0] | sides[1]:
            if name in COMMAND_SETTINGS and not all(name in side for side in sides):
                continue
            now, then = (side.get(name, "at its default") for side in sides)
            if now != then:
                yield f"{name} is {now} but was {then}"
        for name in self.digests | facts["digests"]:
            if self.digests.get(name, _NO_ARRAYS) != facts["digests"].get(name, _NO_ARRAYS):
                yield f"{name} differs"
        for name in self.probes | facts["probes"]:
            now, then = (side.get(name, 0) for side in (self.probes, facts["probes"]))
            if not math.isclose(now, then, rel_tol=_PROBES_AGREE):
                yield f"at the start, {name} is {now:.6g} but was {then:.6g}"
        if facts["step"] > steps:
            yield f"it has reached step {facts['step']:,}, beyond steps = {steps:,}"
