"""Where an optimizer's last update began, and with what step size it was made."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from beoskit._base.devices import HOST
from beoskit.training.optimizers import plain_limit
from beoskit.training.subject import Subject


class LastUpdate:
    """`expect` is called before the update, and the rest after it."""

    def __init__(self, optimizer: Optimizer | None) -> None:
        self._optimizer = optimizer
        self.origin: Tensor | None = None
        self._limit: float | None = None
        self._hook: RemovableHandle | None = None

    def expect(self, subject: Subject) -> None:
        """Keep the parameters and the step size, which a scheduler may yet change."""
        self.origin, self._limit = subject.theta(), subject.plain_limit()
        # A wrapper may be an Optimizer in name alone, with no hooks.
        if self._hook is None and self._optimizer is not None:
            with suppress(AttributeError):
                self._hook = self._optimizer.register_step_pre_hook(self._see_step)

    def plain_limit(self, subject: Subject) -> float:
        """Return 2/η for the update that was made, or for the next if there has been none."""
        if self._hook is not None:
            self._hook.remove()
            self._hook = None
        return subject.plain_limit() if self._limit is None else self._limit

    def state(self) -> dict[str, Tensor]:
        """Return what a checkpoint must hold."""
        state = {} if self.origin is None else {"before": self.origin}
        if self._limit is not None:
            state["limit_before"] = torch.tensor(self._limit, dtype=torch.float64, device=HOST)
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from a `state`."""
        self.origin = state.get("before")
        self._limit = state["limit_before"].item() if "limit_before" in state else None

    def _see_step(self, optimizer: Optimizer, *_: Any) -> None:
        self._limit = plain_limit(optimizer)
