"""Checks a derivative of torch's against differences of the one below, and names the faulty layer.

A wrong derivative is off by the same amount at every small step. A kink that a step happens to
cross is not: its error grows as the step shrinks, and then vanishes. So a derivative passes if any
step agrees with it, and fails only if two steps agree with each other and not with it.
"""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.errors import InputError
from beoskit._base.randomness import generator
from beoskit.problems import graphs
from beoskit.problems.evaluation import Evaluation, Term, explaining
from beoskit.problems.graphs import Map, Parts
from beoskit.problems.normalisations import plain_gradient_of

# As shares of each tensor's own size, with the likeliest to agree in float64 first.
_STEPS = (1e-5, 1e-6, 1e-4, 1e-3, 1e-2)
_AGREEMENT, _CONSISTENCY = 1e-3, 0.1
# The check stands this far from the model's own point, which may be on kinks, or where a layer that
# starts at zero hides those before it.
_NUDGE, _LEAST_SIZE = 1e-2, 1e-2

_ORDINALS = {2: "second", 3: "third"}
_CAUSES = {
    2: "A custom Function whose backward cannot be differentiated does that, and so do `detach` "
    "and spectral_norm in training mode.",
    3: "A custom Function whose backward can be differentiated only once does that, and so does "
    "torch.layer_norm in place of nn.functional's.",
}


def check_derivatives(
    evaluation: Evaluation, terms: list[Term], *, order: int, gauss_newton: bool
) -> None:
    """Refuse a model whose derivative would be wrong. The first term is a few rows of the data."""
    remedy, theta = "Write that operation with simpler ones.", evaluation.copy.theta
    name, below = f"{_ORDINALS[order]} derivative", _ORDINALS.get(order - 1, "gradient")
    with explaining(f"Torch has no {name} for this model or loss", remedy):
        for index, term in enumerate(terms):
            is_jacobian = gauss_newton and index == 0
            function = _below(order, term.loss, term.outputs, theta)
            if errors := _errors(term.outputs if is_jacobian else function, theta, is_jacobian):
                suspect = "the penalty" if index else _suspect(evaluation, term, errors, order)
                raise InputError(
                    f"Torch's {name} disagrees with differences of its {below}, probably in "
                    f"{suspect}. {_CAUSES[order]} {remedy}"
                )


def _below(order: int, loss: Map, model: Map, point: Parts) -> Map:
    """Return the function whose Jacobian is this derivative: for the third, along one vector."""
    if order == 2:
        return graphs.gradient_of(loss, model)
    return graphs.product_of(plain_gradient_of(loss, model), _directions(point)[0])


def _errors(function: Map, point: Parts, is_jacobian: bool = False) -> list[float] | None:
    """Return the error of autograd's derivative in each part of a function, if it is wrong."""
    nudge, direction = _directions(point)
    point = _moved(point, nudge, _NUDGE)
    value, multiply = graphs.plain_vjp(function, point)
    # An entry that gets no gradient, such as an embedding's padding, is as good as frozen.
    gradient = multiply(value) if is_jacobian else value
    direction = tuple(move * (slope != 0) for move, slope in zip(direction, gradient, strict=True))
    if is_jacobian:
        multiply = graphs.transposed(graphs.plain_vjp, multiply, value)
    claimed = _flat(multiply(direction))

    found = {}
    for step in _STEPS:
        ahead, behind = (_flat(function(_moved(point, direction, s))) for s in (step, -step))
        found[step] = (ahead - behind) / (2 * step)
        if found[step].dist(claimed) <= _AGREEMENT * claimed.norm():
            return None
    rounding = 100 * torch.finfo(claimed.dtype).eps * _flat(value).norm()
    for short, long in itertools.pairwise(sorted(_STEPS)):
        error = found[short].dist(claimed)
        if error > rounding / short and found[short].dist(found[long]) < _CONSISTENCY * error:
            parts = (found[short] - claimed).split([part.numel() for part in value])
            return [float(part.norm()) for part in parts]
    return None


def _directions(point: Parts) -> tuple[Parts, Parts]:
    rng = generator(0, "derivative check")

    def draw(part: Tensor) -> Tensor:
        size = part.detach().square().mean().sqrt().clamp(min=_LEAST_SIZE)
        return size * part.new_tensor(rng.standard_normal(part.shape, "float32"))

    return tuple(map(draw, point)), tuple(map(draw, point))


def _moved(point: Parts, direction: Parts, step: float) -> Parts:
    pairs = zip(point, direction, strict=True)
    return tuple((part.detach() + step * move).requires_grad_() for part, move in pairs)


def _flat(parts: Parts) -> Tensor:
    return torch.cat([part.detach().flatten() for part in parts])


def _suspect(evaluation: Evaluation, term: Term, errors: list[float], order: int) -> str:
    """Name the innermost layer that fails on its own inputs, or else the worst parameter."""
    model = evaluation.copy.model
    calls: dict[nn.Module, Any] = {}

    def note(layer: nn.Module, arguments: Any, _: Any) -> None:
        calls.setdefault(layer, arguments)

    handles = [layer.register_forward_hook(note) for layer in model.modules()]
    term.outputs(evaluation.copy.theta)
    for handle in handles:
        handle.remove()
    names = {layer: name for name, layer in model.named_modules()}
    for layer, arguments in calls.items():
        with suppress(Exception), evaluation.copy.stand_ins:  # it may not work alone
            if _errors(_in_inputs(layer, arguments, order), arguments[:1]):
                where = f"the layer {names[layer]!r}" if names[layer] else "the model's own forward"
                return f"{where} ({type(layer).__name__})"
    trainable = [name for name, part in model.named_parameters() if part.requires_grad]
    if len(errors) != len(trainable):
        return "the model"
    return f"the loss, or what is done with {trainable[errors.index(max(errors))]!r}"


def _in_inputs(layer: Callable[..., Any], arguments: Any, order: int) -> Map:
    def outputs(inputs: Parts) -> Parts:
        found = layer(inputs[0].clone(), *arguments[1:])
        return (found if isinstance(found, Tensor) else found[0],)

    return _below(order, lambda found: (found[0].sin().sum(),), outputs, arguments[:1])
