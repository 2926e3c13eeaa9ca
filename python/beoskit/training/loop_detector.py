"""Learns from the gradients that an optimizer is given whether a loop clips or uses minibatches."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from beoskit._base.devices import cast_like
from beoskit._base.errors import InputError
from beoskit.problems.problem import Problem
from beoskit.training.recorder import Loop
from beoskit.training.step_hooks import ObservedStep

# How far a gradient may be from a multiple of the data's own, as a share of its length. Only the
# first step decides between batches; later ones may be near a minimum, where rounding is larger.
_FIRST_TOLERANCE, _LATER_TOLERANCE = 1e-3, 0.05
_ROUNDINGS = 100
# Lengths agree if they are within this share, and that many of them at the top show clipping.
_SAME, _REPEATS = 2e-3, 3
# Fewer entries may tie for the largest by symmetry, as two biases that are added do.
_TIES_IF_CLIPPED = 5
_MINIBATCHES = (
    "The optimizer was given another gradient than that of the monitor's data. If the loop uses "
    "minibatches, give train_batch_size their number of rows. If every step has all of this data, "
    "check that the loss is the loop's own, or else give train_batch_size='full'."
)


@dataclass
class LoopDetector:
    """Works out a training loop's batches and clipping from the steps that are observed."""

    loop: Loop
    is_stated: bool
    """Whether the user has said how many rows a step has."""
    data_batch_size: int | None
    """The batch size of the monitor's own data, if that came in several batches."""
    has_begun: bool = False
    has_doubted: bool = False
    is_exact: bool = False
    """Whether the loop's gradient is that of the monitor's data, but for clipping."""
    longest: list[float] = field(default_factory=list)
    """The lengths of the longest gradients so far."""
    longest_in: dict[float, list[float]] = field(default_factory=lambda: {1: [], math.inf: []})
    """The same in the other norms that loops clip in, by their order."""

    def see_length(self, step: ObservedStep) -> None:
        """Detect clipping from the gradients' lengths alone, as is needed with noisy gradients."""
        for order, longest in {2: self.longest, **self.longest_in}.items():
            if math.isfinite(norm := step.norm(order)):
                longest[:] = sorted([*longest, norm], reverse=True)[:_REPEATS]
        if not self.is_exact:
            self.loop.clip = _ceiling(self.longest)

    def begin(
        self,
        given: Tensor,
        problem: Problem,
        theta: Tensor,
        draws: dict[str, Any],
        sharpness: float,
    ) -> None:
        """Decide between full batches and minibatches, by the gradient that was `given` at `theta`.

        `draws` are the states that the random generators had before that step.
        """
        self.has_begun = True
        if self.loop.batch_size:
            return
        own = self._own_gradient(problem, theta)
        self.is_exact = _is_along(given, own, _FIRST_TOLERANCE, sharpness * _rounding(theta))
        if self.is_exact or self.is_stated:
            return
        peak = given.abs().max()
        if _is_along(given, own.clamp(-peak, peak), _FIRST_TOLERANCE, 0):  # clipped by value
            return
        if self.data_batch_size:
            self.loop.batch_size = self.data_batch_size
            return
        noisy = problem.gradient_with_dropout(theta, draws)
        if noisy is not None and _is_along(given, noisy, _FIRST_TOLERANCE, 0):
            return
        if noisy is None or self.has_doubted:
            raise InputError(_MINIBATCHES)
        # The generators may have been seeded since the monitor was made, so look once more.
        self.has_begun, self.has_doubted = False, True

    def compare(
        self, step: ObservedStep, given: Tensor, problem: Problem, theta: Tensor, sharpness: float
    ) -> str | None:
        """Detect clipping of a full batch. Return a sentence if the gradient is unexplained."""
        if not self.has_begun:
            return "It is not yet known whether the loop has minibatches."
        if not self.is_exact:
            return self._allow_for_noisy_clipping(step, given)
        own, rounding = self._own_gradient(problem, theta), sharpness * _rounding(theta)
        if not _is_along(given, own, _LATER_TOLERANCE, rounding):
            return "The optimizer is no longer given the gradient of the monitor's data."
        length, own_length = given.norm().item(), own.norm().item()
        if abs(length - own_length) <= _SAME * own_length + rounding:
            self.loop.clip = self.loop.clip if length <= self.loop.clip else math.inf
        elif length < own_length and self.longest[0] < (1 + _SAME) * step.norm():
            self.loop.clip = length  # which is less than the clip if only a block is measured
        else:
            return (
                f"The optimizer was given {length / own_length:.3g} times the gradient of the "
                "monitor's loss, and not by clipping. Give the loop's own loss."
            )
        return None

    def _allow_for_noisy_clipping(self, step: ObservedStep, given: Tensor) -> str | None:
        """Restate the clip for the measured parameters, or name a clipping that has no limit."""
        if not given.any():
            return None
        sizes = given.abs()
        if (sizes == sizes.max()).sum() >= _TIES_IF_CLIPPED:
            return "No limit of stability is known for clipping by value."
        if self.loop.clip < math.inf:
            self.loop.clip *= given.norm().item() / step.norm()
            return None
        for order, longest in self.longest_in.items():
            if step.norm(order) > (1 - _SAME) * _ceiling(longest):
                return f"No limit of stability is known for clipping in the {order}-norm."
        return None

    def _own_gradient(self, problem: Problem, theta: Tensor) -> Tensor:
        gradient = problem.value_and_gradient(theta)[1]
        if self.loop.sam_radius and gradient.any():
            return problem.value_and_gradient(
                theta + self.loop.sam_radius * gradient / gradient.norm()
            )[1]
        return gradient


def flat_gradient(step: ObservedStep, parts: list[Tensor], theta: Tensor) -> Tensor | None:
    """Return a step's gradient as a vector like `theta`, unless it was of other parameters."""
    if step.gradients.keys().isdisjoint(parts):
        return None
    found = (
        step.gradients[part] if part in step.gradients else 0 * part.detach() for part in parts
    )
    return torch.cat([cast_like(each.flatten(), theta) for each in found])


def _ceiling(longest: list[float]) -> float:
    """Return the length that the longest gradients share, or infinity if they differ."""
    is_shared = len(longest) == _REPEATS and longest[-1] > (1 - _SAME) * longest[0]
    return longest[0] if is_shared else math.inf


def _rounding(theta: Tensor) -> float:
    return _ROUNDINGS * torch.finfo(theta.dtype).eps * float(theta.norm())


def _is_along(given: Tensor, own: Tensor, tolerance: float, rounding: float) -> bool:
    """Say whether a gradient is a positive multiple of another."""
    rest = given - (given @ own / (own @ own)).nan_to_num().clamp(min=0) * own
    return not rest.norm() > tolerance * given.norm() + rounding
