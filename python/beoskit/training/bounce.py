"""The parameters after a run's last few updates, and the bounce along them."""

import itertools
import math

import torch
from torch import Tensor

from beoskit._base.devices import cast_like
from beoskit.problems.problem import Problem

BOUNCE_STEPS = 4
"""The bounce is over so many steps: twice the period of the oscillation at the edge."""
# A promised descent of fewer roundings of the loss than this says nothing.
_ROUNDINGS = 100


def bounce(start: float, end: float, promised: float, dtype: torch.dtype) -> float:
    """Return 1 + (end − start)/promised: the share of a first-order descent that was lost."""
    is_clear = promised > _ROUNDINGS * torch.finfo(dtype).eps * abs(start)
    return 1 + (end - start) / promised if is_clear else math.nan


class RecentParameters:
    """Copies of the parameters after the last few updates, by step."""

    def __init__(self) -> None:
        self._points: dict[int, Tensor] = {}

    def add(self, step: int, theta: Tensor) -> None:
        """Keep the parameters after this step."""
        self._points = {s: p for s, p in self._points.items() if s > step - BOUNCE_STEPS}
        self._points[step] = theta

    def before(self, step: int, theta: Tensor) -> list[Tensor]:
        """Return the points that lead up to this step without a gap, in order, and like `theta`."""
        earlier = map(self._points.get, range(step - 1, step - 1 - BOUNCE_STEPS, -1))
        points = itertools.takewhile(lambda p: p is not None and len(p) == len(theta), earlier)
        return [cast_like(point, theta) for point in points if point is not None][::-1]

    def measure(self, problem: Problem, step: int, loss: float) -> float:
        """Return the bounce up to the problem's own point, which has this loss."""
        theta = problem.theta
        points, losses, promised = [*self.before(step, theta), theta], [], 0.0
        for point, following in itertools.pairwise(points):
            value, gradient = problem.value_and_gradient(point)
            losses.append(value)
            promised += float((gradient * (point - following)).cpu().numpy().sum(dtype=float))
        return bounce(losses[0], loss, promised, theta.dtype) if losses else math.nan

    def state(self, step: int) -> dict[str, Tensor]:
        """Return the stored parameters that a measurement at this step or later may need."""
        return {
            f"trail.{s}": point for s, point in self._points.items() if s >= step - BOUNCE_STEPS
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take the parameters back from a stored `state`."""
        named = {name.removeprefix("trail."): point for name, point in state.items()}
        self._points = {int(name): point for name, point in named.items() if name.isdecimal()}
