"""A run's state on disk, from which it goes on with the same bits."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from torch import Tensor

from beoskit._base.errors import CheckpointError, InputError
from beoskit._base.files import remove_drafts
from beoskit.storage.tensor_files import digest, read_tensors, write_tensors
from beoskit.training.stepper import RunIdentity

_NO_ARRAYS = digest({})
# Another machine rounds otherwise, and a card may multiply in TF32.
_PROBES_AGREE = 1e-3
# A value that has fallen below this share of its first may be mostly rounding.
_NOISE = 1e-4
_MOST_NAMED = 8
_MAY_BE_DRAWN = ("the initial network", "the training data")
_SEED_IT = " (if it is drawn at random, give it a seed)"
_REACHED = ("the loss", "the gradient's norm")


class Checkpoint:
    """A file, and what identifies the run that may use it.

    `settings` are as `identifying_fields` gives them, so one that is absent is at its default.
    `stated` are the further settings of whoever called `train`.
    """

    def __init__(
        self, path: Path, settings: dict[str, Any], run: RunIdentity, stated: Mapping[str, object]
    ) -> None:
        self.path, self.settings, self.probes = path, settings | run.settings, run.probes
        self.descriptions = {name: str(value) for name, value in stated.items()} | run.layers
        self.digests = {
            name: digest({str(index): part for index, part in enumerate(tensors)})
            for name, tensors in run.arrays.items()
        }
        self._reached: dict[str, float] = {}
        """The loss and the gradient's norm at the stored step."""

    def load(self, steps: int) -> tuple[int, dict[str, Tensor]] | None:
        """Return the stored step and state, if there is a file and it is of this run."""
        if not self.path.exists():
            return None
        try:
            state, facts = read_tensors(self.path, "checkpoint")
        except InputError as error:
            raise CheckpointError(str(error)) from None
        self._refuse(self._differences(facts, steps))
        self._reached = facts["reached"]
        return facts["step"], state

    def confirm(self, record: Sequence[float]) -> None:
        """Raise CheckpointError unless the resumed loss and gradient norm match the stored.

        The user's code may have changed in a way that only the trained parameters bring out.
        """
        self._refuse(
            f"at its last step, {name} is {now:.6g} but was {then:.6g}"
            for name, now in zip(_REACHED, record, strict=True)
            if name in self.probes
            and math.isfinite(then := self._reached.get(name, math.nan))
            and not math.isclose(
                now, then, rel_tol=_PROBES_AGREE, abs_tol=_NOISE * abs(self.probes[name])
            )
        )

    def save(self, step: int, state: dict[str, Tensor], record: Sequence[float]) -> None:
        """Replace the file atomically. `record` is the loss and the gradient's norm there."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        remove_drafts(self.path)
        facts = {"step": step, "settings": self.settings, "digests": self.digests}
        facts |= {"probes": self.probes, "descriptions": self.descriptions}
        facts["reached"] = dict(zip(_REACHED, record, strict=True))
        write_tensors(self.path, "checkpoint", state, facts)

    def _refuse(self, differences: Iterable[str]) -> None:
        if named := "; ".join(islice(differences, _MOST_NAMED)):
            raise CheckpointError(
                f"{self.path} is of another run: {named}. Repeat that run, or use another path."
            )

    def _differences(self, facts: dict[str, Any], steps: int) -> Iterator[str]:
        sides = self.settings, facts["settings"]
        for name in sides[0] | sides[1]:
            now, then = (side.get(name, "at its default") for side in sides)
            if now != then:
                yield f"{name} is {now} but was {then}"
        # Another version of torch may give a layer other attributes, so only shared ones count.
        for name, then in facts["descriptions"].items():
            if (now := self.descriptions.get(name, then)) != then:
                yield f"{name} is {now} but was {then}"
        for name in self.digests | facts["digests"]:
            if self.digests.get(name, _NO_ARRAYS) != facts["digests"].get(name, _NO_ARRAYS):
                yield f"{name} differs" + _SEED_IT * (name in _MAY_BE_DRAWN)
        for name in self.probes | facts["probes"]:
            now, then = (side.get(name, 0) for side in (self.probes, facts["probes"]))
            if not math.isclose(now, then, rel_tol=_PROBES_AGREE):
                yield f"at the start, {name} is {now:.6g} but was {then:.6g}"
        if facts["step"] > steps:
            yield f"it has reached step {facts['step']:,}, beyond steps = {steps:,}"
