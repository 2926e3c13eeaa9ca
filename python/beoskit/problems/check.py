"""Checks that what is measured is the user's loss, in a chain of three links.

1. The loss equals that of a plain call, with none of our modes on.
2. The gradient agrees with differences of the loss.
3. A product with the Hessian agrees with differences of the gradient. For a third derivative, the
   chain has one more such link.

A wrong derivative is off by the same amount at every small step. A kink that a step happens to
cross is not: its error grows as the step shrinks, and then vanishes. So a derivative passes if any
step agrees with it, and fails only if two steps agree with each other and not with it.
"""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.devices import HOST, cast_like
from beoskit._base.errors import InputError, ModelError, explain_errors
from beoskit._base.randomness import generator
from beoskit.linalg.operator import dot
from beoskit.problems import graphs
from beoskit.problems.graphs import Parts
from beoskit.problems.objective import Term
from beoskit.problems.runner import ModelRunner

# As shares of each tensor's own size, with the likeliest to agree first.
_STEPS = {torch.float64: (1e-6, 1e-8, 1e-5, 1e-7, 1e-4, 1e-3), torch.float32: (1e-3, 1e-4, 1e-2)}
_AGREEMENT, _CONSISTENCY = 1e-3, 0.1
# The check stands this far from the model's own point, which may be on kinks, or where a layer that
# starts at zero hides those before it.
_NUDGE, _LEAST_SIZE = 1e-2, 1e-2
# A small model is checked in float64. A larger one is only where its own dtype settles nothing.
_SMALL, _MOST_WIDENED = 1 << 20, 1 << 24
# A large tensor's direction repeats a block of this prime length, and about as many are compared.
_BLOCK = 16_381
# The loss of a plain call may have been rounded to half precision.
_LOSSES_AGREE, _CALLS_AGREE = 0.05, 1e-5

_NAMES = ["loss", "gradient", "second derivative", "third derivative"]
_CAUSES = {
    1: "`detach`, `no_grad`, a hook that changes a gradient and a custom Function can do that, and "
    "so can checkpoint(use_reentrant=True). Use use_reentrant=False, and freeze what is not "
    "trained.",
    2: "A custom Function whose backward cannot be differentiated does that, and so does "
    "spectral_norm in training mode. Write that operation with simpler ones.",
    3: "A custom Function whose backward can be differentiated only once does that, and so does "
    "torch.layer_norm in place of nn.functional's. Write that operation with simpler ones.",
}


class _Fault(NamedTuple):
    order: int
    variable: int
    """The place of the variable that is most to blame."""


@dataclass
class _Link:
    """One derivative along a direction, by autograd and by finite differences."""

    order: int
    claimed: Tensor
    scale: float
    """The derivative's usual size. Terms of both signs may cancel in `claimed`."""
    size_below: float
    differences: dict[float, Tensor] = field(default_factory=dict)

    def holds(self) -> bool:
        allowed = _AGREEMENT * max(self.scale, self.claimed.norm().item())
        return any(found.dist(self.claimed) <= allowed for found in self.differences.values())

    def steadily_wrong(self, rounding: float) -> float:
        """Return a step that agrees with the next and not with autograd, or else 0."""
        for short, long in itertools.pairwise(sorted(self.differences)):
            found = self.differences[short]
            error, noise = found.dist(self.claimed), 100 * rounding * self.size_below / short
            if error > noise and found.dist(self.differences[long]) < _CONSISTENCY * error:
                return short
        return 0


def check_loss(runner: ModelRunner, batch: Any, plain: float) -> None:
    """Raise InputError unless the loss is repeatable, and equals that of a plain call."""
    with runner.borrowed(), explain_errors("The model or the loss failed in float32 or float64"):
        first, second = (Term(batch).total(runner.run(batch)).item() for _ in range(2))
    rounding = torch.finfo(torch.float32).eps
    if abs(first - second) > _CALLS_AGREE * abs(first) + rounding**2:
        raise InputError(
            "Two calls give different losses, so there is no one Hessian. The code draws random "
            "numbers even in evaluation mode, or it extends a cache or a counter outside the "
            "model and the batch. Fix the draws or the cache within the loss."
        )
    if abs(first - plain) > _LOSSES_AGREE * abs(plain) + math.sqrt(rounding):
        raise InputError(
            f"The loss is {plain:.6g} in a plain call, but {first:.6g} without autocast, half "
            "precision or fused attention. Convert the model with model.float()."
        )


def check_derivatives(runner: ModelRunner, batch: Any, order: int) -> None:
    """Raise InputError if a derivative up to this order disagrees with finite differences."""
    failure = None
    for each in _precisions(runner):
        try:
            with each.borrowed(), warnings.catch_warnings(action="ignore"):
                if _check(each, batch, order):
                    return
        except ModelError as error:  # the user's code may not run in float64
            failure = error if each is runner else failure
    if failure:
        raise failure


def _precisions(runner: ModelRunner) -> Iterator[ModelRunner]:
    size = sum(each.numel() for each in runner.state.values.values())
    if runner.can_widen() and size <= _SMALL:
        yield runner.in_float64()
    yield runner
    if runner.can_widen() and _SMALL < size <= _MOST_WIDENED:
        yield runner.in_float64()


def _check(runner: ModelRunner, batch: Any, order: int) -> bool:
    """Check the loss and any penalty, and say whether every link was seen to hold."""
    point, is_settled = _copy(runner.values), True

    def evaluate(name: str) -> Tensor:
        value: Tensor = getattr(runner.run(batch, point, order=order), name)
        if set(graphs.leaves([value])) & runner.twins.keys():
            raise ModelError("A closure hands a half-precision parameter to a custom Function.")
        return value

    remedy = "Use checkpoint(use_reentrant=False), or write that operation with simpler ones."
    with explain_errors(f"Torch has no {_NAMES[order]} for this model or loss", remedy):
        for name in ("loss", "penalty") if runner.survey.has_penalty else ("loss",):
            verdict = _verdict(partial(evaluate, name), runner.variables, point, order)
            if isinstance(verdict, _Fault):
                suspect = _suspect(runner, batch, verdict) if name == "loss" else "the penalty"
                raise InputError(
                    f"Torch's {_NAMES[verdict.order]} disagrees with differences of the "
                    f"{_NAMES[verdict.order - 1]}, probably in {suspect}. {_CAUSES[verdict.order]}"
                )
            is_settled &= verdict
    return is_settled


def _verdict(
    loss: Callable[[], Tensor], variables: Parts, point: Parts, order: int
) -> _Fault | bool:
    """Return the derivative that is wrong, or else whether all were confirmed."""
    _move(point, _direction(point, "nudge"), _NUDGE)
    fixed = _direction(point, "product") if order == 3 else ()

    def below(*, with_graph: bool) -> tuple[Tensor, Parts]:
        """Return the loss, and the derivative one order below that which is checked."""
        value = loss()
        found = graphs.gradient(value, variables, with_graph=with_graph or order == 3)
        return value, graphs.pullback(found, variables)(fixed) if order == 3 else found

    def samples_after(shift: float) -> dict[int, Tensor]:
        _move(point, direction, shift)
        value, slopes = below(with_graph=False)
        return {1: _sample([value]), order: _sample(slopes)}

    direction = _direction(point, "direction")
    links, unreached = _claims(partial(below, with_graph=True), variables, direction, order)
    for step in _STEPS[point[0].dtype]:
        ahead, behind = samples_after(step), samples_after(-2 * step)
        _move(point, direction, step)
        for link in links:
            link.differences[step] = (ahead[link.order] - behind[link.order]) / (2 * step)
        if all(link.holds() for link in links):
            return True
    for link in links:
        if not link.holds() and (step := link.steadily_wrong(torch.finfo(point[0].dtype).eps)):
            wrong = links[-1].differences[step] - links[-1].claimed
            errors = wrong.split([len(_sample([part])) for part in point])
            blame = [
                (part in unreached, bool(private_api.gradient_hooks(part)), error.norm().item())
                for part, error in zip(variables, errors, strict=True)
            ]
            return _Fault(link.order, blame.index(max(blame)))
    return False


def _claims(
    below: Callable[[], tuple[Tensor, Parts]], variables: Parts, direction: Parts, order: int
) -> tuple[list[_Link], set[Tensor]]:
    """Return autograd's value for each link, and the variables that the loss does not reach."""
    value, slopes = below()
    unreached = set(variables) - set(graphs.leaves([value]))
    slope_along, squares = 0.0, 0.0
    for index, (part, move) in enumerate(zip(variables, direction, strict=True)):
        # An entry that gets no gradient, such as an embedding's padding, is as good as frozen.
        if part not in unreached:
            move.masked_fill_(slopes[index] == 0, 0)
        slope_along += dot(slopes[index].detach(), move)
        squares += (slopes[index].detach() * move).norm().item() ** 2
    along = torch.tensor([slope_along], dtype=torch.float64, device=HOST)
    links = [_Link(1, along, math.sqrt(squares), abs(value.item()))] if order == 2 else []
    size, multiply = _sample(slopes).norm().item(), graphs.pullback(slopes, variables)
    del slopes  # to make room for the product
    with torch.no_grad():
        product = _sample(multiply(direction))
    return [*links, _Link(order, product, product.norm().item(), size)], unreached


def _direction(point: Parts, purpose: str) -> Parts:
    rng = generator(0, f"check's {purpose}")

    direction = _copy(point)
    for part in direction:
        size = max(part.norm().item() / math.sqrt(max(part.numel(), 1)), _LEAST_SIZE)
        block = cast_like(
            torch.from_numpy(size * rng.standard_normal(min(part.numel(), _BLOCK))), part
        )
        whole = part.numel() // _BLOCK * _BLOCK
        part.view(-1)[:whole].view(-1, len(block) or 1).copy_(block)
        part.view(-1)[whole:] = block[: part.numel() - whole]
    return direction


def _copy(parts: Parts) -> Parts:
    """Return copies in one block of memory, which the system gets back when they are freed."""
    flat = torch.cat([part.flatten().to(parts[0].device) for part in parts])
    copies = flat.split([part.numel() for part in parts])
    return tuple(
        cast_like(own, part).view(part.shape) for own, part in zip(copies, parts, strict=True)
    )


def _move(point: Parts, direction: Parts, step: float) -> None:
    for part, move in zip(point, direction, strict=True):
        part.add_(move, alpha=step)


def _sample(parts: Iterable[Tensor]) -> Tensor:
    flat = (part.detach().flatten() for part in parts)
    return torch.cat(
        [each[:: len(each) // _BLOCK | 1].cpu().to(torch.float64, copy=True) for each in flat]
    )


def _suspect(runner: ModelRunner, batch: Any, fault: _Fault) -> str:
    """Name the innermost layer that fails on its own inputs, or else the worst parameter."""
    calls: dict[nn.Module, Any] = {}

    def note(layer: nn.Module, arguments: Any, _: Any) -> None:
        calls.setdefault(layer, arguments)

    with nn.modules.module.register_module_forward_hook(note):
        runner.run(batch)
    names = {layer: name for name, layer in runner.model.named_modules()}
    for layer, arguments in calls.items():
        with suppress(Exception):  # it may not work alone
            if isinstance(_layer_verdict(runner, layer, arguments, max(fault.order, 2)), _Fault):
                where = f"the layer {names[layer]!r}" if names[layer] else "the model's own forward"
                return f"{where} ({type(layer).__name__})"
    return f"the loss, or what is done with {list(runner.survey.variables)[fault.variable]!r}"


def _layer_verdict(
    runner: ModelRunner, layer: nn.Module, arguments: Any, order: int
) -> _Fault | bool:
    inputs = arguments[0].detach().clone().requires_grad_()

    def loss() -> Tensor:
        with runner.formulas(order):
            found = layer(inputs.clone(), *arguments[1:])
        outputs: Tensor = found if isinstance(found, Tensor) else found[0]
        return outputs.sin().sum()

    return _verdict(loss, (inputs,), (inputs.data,), order)
