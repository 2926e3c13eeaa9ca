"""Makes, steps, describes and stores any `torch.optim` optimizer."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer

from beoskit._base.errors import InputError, explain_errors
from beoskit.training.settings import TrainSettings

OptimizerMaker: TypeAlias = Callable[..., Optimizer]
_HOW = "such as torch.optim.Adam, or functools.partial(torch.optim.Adam, betas=(0.9, 0.99))"


class OptimizerDriver:
    """Owns the optimizer of a run: it makes it, steps it, and restores its state."""

    def __init__(
        self, maker: OptimizerMaker | None, parameters: list[Tensor], settings: TrainSettings
    ) -> None:
        self.optimizer = _make(maker or SGD, parameters, settings)
        self.held = [part for group in self.optimizer.param_groups for part in group["params"]]
        if not set(map(id, self.held)) <= set(map(id, parameters)):
            raise InputError(
                "optimizer must train the parameters that it is given, which are the model's."
            )
        step = type(self.optimizer).step
        self._is_torchs = step.__module__.startswith("torch.optim.")
        self._takes_closure = len(inspect.signature(step).parameters) > 1
        self._settings = settings
        self._full_rates = [group.get("lr") for group in self.optimizer.param_groups]

    def apply_warmup(self, step: int) -> None:
        """Set the step sizes of the update after `step`."""
        if step < self._settings.warmup:
            for group, rate in zip(self.optimizer.param_groups, self._full_rates, strict=True):
                group["lr"] = rate and rate * float(self._settings.warmup_factor(step))

    def step(self, loss: Tensor, evaluate: Callable[[], Tensor]) -> None:
        """Update the parameters from their gradients. `evaluate` recomputes loss and gradients.

        The closure's first call gets what is known, unless the optimizer has moved a parameter or
        a gradient by then, as SAM does. Torch's own optimizers never have.
        """
        if not self._takes_closure:
            self.optimizer.step()
            return
        known = [loss]
        before = None if self._is_torchs else [each.clone() for each in self._point()]

        def closure() -> Any:
            if known and before is not None:
                now = self._point()
                if len(now) != len(before) or not all(map(torch.equal, now, before)):
                    known.clear()
            return known.pop() if known else evaluate()

        self.optimizer.step(closure)

    def _point(self) -> list[Tensor]:
        gradients = [part.grad.to_dense() for part in self.held if part.grad is not None]
        return [part.detach() for part in self.held + gradients]

    def description(self) -> dict[str, Any]:
        """Return the optimizer's class, and each group's settings that are not the defaults."""
        kind = type(self.optimizer)
        defaults = inspect.signature(kind).parameters
        found = {"optimizer": kind.__name__}
        for index, group in enumerate(self.optimizer.param_groups):
            shapes = [tuple(part.shape) for part in group["params"]]
            for name, value in (group | {"params": shapes}).items():
                if name not in defaults or repr(value) != repr(defaults[name].default):
                    found[f"{name} of the optimizer's group {index}"] = repr(value)
        return found

    def restore(self, state: dict[str, Any]) -> None:
        """Load a `state_dict`, and undo torch's conversion of its counters to other dtypes."""
        groups, states = self.optimizer.param_groups, self.optimizer.state
        self.optimizer.load_state_dict(state)
        # Torch has replaced the two containers, which an inner optimizer may share.
        for group, loaded in zip(groups, self.optimizer.param_groups, strict=True):
            group.update(loaded)
        states.update(self.optimizer.state)
        vars(self.optimizer).update(param_groups=groups, state=states)
        for index, values in state["state"].items():
            for name, value in values.items() if isinstance(index, int) else ():
                own = self.optimizer.state[self.held[index]]
                if isinstance(value, Tensor) and own[name].dtype != value.dtype:
                    own[name] = value


def _make(maker: OptimizerMaker, parameters: list[Tensor], settings: TrainSettings) -> Optimizer:
    if not callable(maker):
        raise InputError(
            f"optimizer must make an optimizer of the parameters that it is given, {_HOW}, and "
            f"not be a {type(maker).__name__}."
        )
    names = ("momentum", "nesterov", "weight_decay")
    options = {name: value for name in names if (value := getattr(settings, name))}
    called = ", ".join(f"{name}=" for name in ["lr", *options])
    with explain_errors(f"optimizer(parameters, {called}) failed"):
        optimizer = maker(list(parameters), lr=settings.lr, **options)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise InputError(f"optimizer must return a torch.optim.Optimizer, {_HOW}.")
    return optimizer
