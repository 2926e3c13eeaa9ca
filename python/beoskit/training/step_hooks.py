"""Sees the gradient that the optimizers are given and the update that they make, by their hooks."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from beoskit.training.optimizers import KNOWN_OPTIMIZERS, Optimizers

# The known rules treat each entry alone, so a few entries of each parameter show the rule.
_ENTRIES = 64
# An update matches if it is within this share of its length, or within the weights' rounding.
_TOLERANCE, _ROUNDINGS = 0.01, 2
_PLAIN = {"foreach": False, "fused": False, "capturable": False, "differentiable": False}


@dataclass
class ObservedStep:
    """What the optimizers' hooks saw of one update."""

    gradients: dict[Tensor, Tensor] = field(default_factory=dict)
    plain_limit: float | None = None
    """2/η, before any scheduler has changed it."""
    expected: dict[Tensor, tuple[Tensor, Tensor]] | None = field(default_factory=dict)
    """Some entries of each parameter before, and as torch's own class leaves them if it can."""
    calls: dict[Optimizer, int] = field(default_factory=dict)

    def norm(self, order: float = 2) -> float:
        """Return a norm of the whole gradient."""
        norms = [part.float().norm(order).cpu() for part in self.gradients.values() if part.numel()]
        return torch.stack(norms).norm(order).item() if norms else 0.0

    def follows_formula(self) -> bool:
        """Say whether the parameters are now where torch's own class would have put them."""
        if self.expected is None:
            return False
        if max(self.calls.values(), default=0) > 1:
            return True  # further updates have followed
        for part, (before, after) in self.expected.items():
            rounding = _ROUNDINGS * torch.finfo(part.dtype).eps * before.float().norm()
            allowed = _TOLERANCE * (after - before).float().norm() + rounding
            if (_entries(part) - after).float().norm() > allowed:
                return False
        return True


class StepHooks:
    """Hooks on the optimizers, which record a step on request and are removed with this object."""

    def __init__(self, optimizers: Optimizers) -> None:
        self._optimizers, self._replays = optimizers, False
        self._step: ObservedStep | None = None
        self._running: set[Optimizer] = set()
        self._attach()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()  # an optimizer is pickled without its hooks

    def expect(self, *, replays: bool) -> None:
        """Record the next update. With `replays`, also what torch's own class would have done."""
        self._step, self._replays, self._running = ObservedStep(), replays, set()

    def take(self) -> ObservedStep | None:
        """Stop recording, and return the update, or None if there has been none."""
        step, self._step = self._step, None
        return step if step and step.calls else None

    def _attach(self) -> None:
        before, after = weakref.WeakMethod(self._before), weakref.WeakMethod(self._after)
        for each in self._optimizers.each:
            with suppress(AttributeError):  # a subclass that never called Optimizer.__init__
                for register, method in (
                    (each.register_step_pre_hook, before),
                    (each.register_step_post_hook, after),
                ):
                    weakref.finalize(self, register(_while_alive(method)).remove)

    def _before(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        step = self._step
        if step is None or optimizer in self._running:  # a subclass may call its parent's step
            return None
        self._running.add(optimizer)
        step.calls[optimizer] = step.calls.get(optimizer, 0) + 1
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if step.calls[optimizer] > 1:
            return None
        self._record(optimizer, step)
        if not callable(closure):
            return None
        unseen = [optimizer]

        def seeing() -> Any:
            """Lightning finds and clips the gradients only in the closure."""
            loss = closure()
            if unseen:
                self._record(unseen.pop(), step)
            return loss

        return (
            ((args[0], seeing, *args[2:]), kwargs)
            if args[1:]
            else (args, kwargs | {"closure": seeing})
        )

    def _after(self, optimizer: Optimizer, *_: Any) -> None:
        self._running.discard(optimizer)

    @torch.no_grad()
    def _record(self, optimizer: Optimizer, step: ObservedStep) -> None:
        scale = getattr(optimizer, "grad_scale", None)  # which a fused optimizer undoes itself
        for group in optimizer.param_groups:
            for part in (part for part in group["params"] if part.grad is not None):
                step.gradients[part] = part.grad.to_dense() / (1 if scale is None else scale)
        step.plain_limit = self._optimizers.plain_limit()
        if self._replays and step.expected is not None and not getattr(optimizer, "found_inf", 0):
            try:
                step.expected |= _replayed(optimizer, step.gradients)
            except (KeyError, RuntimeError, TypeError, ValueError):  # a subclass has other state
                step.expected = None


def _while_alive(method: "weakref.WeakMethod[Any]") -> Callable[..., Any]:
    return lambda *arguments: (alive := method()) and alive(*arguments)


def _entries(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten()[:: max(tensor.numel() // _ENTRIES, 1)].clone()


def _replayed(
    optimizer: Optimizer, gradients: dict[Tensor, Tensor]
) -> dict[Tensor, tuple[Tensor, Tensor]]:
    """Take the step on a few entries, with the class of torch's that the optimizer derives from."""
    groups: list[dict[str, Any]] = [
        {name: value for name, value in group.items() if name != "param_names"}
        | _PLAIN
        | {"params": [part for part in group["params"] if part in gradients]}
        for group in optimizer.param_groups
    ]
    twins = {part: _entries(part) for group in groups for part in group["params"]}
    if not twins:
        return {}
    kind: Any = next(known for known in KNOWN_OPTIMIZERS if isinstance(optimizer, known))
    plain = kind(
        [group | {"params": [twins[part] for part in group["params"]]} for group in groups]
    )
    for part, twin in twins.items():
        twin.grad = _entries(gradients[part])
        plain.state[twin] = {
            name: value.cpu().clone() if name == "step" else _entries(value.to_dense())
            for name, value in optimizer.state.get(part, {}).items()
            if isinstance(value, Tensor)
        }
    plain.step()
    return {part: (_entries(part), twin) for part, twin in twins.items()}
