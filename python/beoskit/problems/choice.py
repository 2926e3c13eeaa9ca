"""The one place that decides between the kernels and autograd."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace

from torch import Tensor, nn
from torch.nn.modules import module as every_module

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._kernels.backends import using_backend
from beoskit.network import Parts, Weights, two_layer_parts
from beoskit.problems.autograd import AutogradProblem
from beoskit.problems.batches import Data
from beoskit.problems.evaluation import Recipe
from beoskit.problems.fused import FusedProblem
from beoskit.problems.losses import Loss, Penalty, squared_error_name
from beoskit.problems.problem import Problem
from beoskit.problems.snapshot import Sample

_BACKWARD_HOOKS = ("_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [
    f"_global{name}" for name in ("_forward_hooks", "_forward_pre_hooks", *_BACKWARD_HOOKS)
]


def choose_problem(
    model: nn.Module,
    data: Data,
    loss: Loss,
    penalty: Penalty | None = None,
    *,
    backend: str = "auto",
    trained: Collection[Tensor] = (),
    aliases: Mapping[int, Tensor] | None = None,
) -> Problem:
    """Return the problem of the model as it is now. See `trainable_parameters` and `Recipe`."""
    one_of("backend", backend, ["auto", "autograd", "torch", "cpu", "cuda"])
    parts, name = two_layer_parts(model), squared_error_name(loss)
    trainable = set(map(id, trainable_parameters(model, trained)))
    reason = why_not_fused(model, data, loss, penalty, parts)
    if backend == "autograd" or (reason and backend == "auto"):
        recipe = Recipe(model, trainable, loss, penalty, aliases or {})
        return AutogradProblem(recipe, data.batches, reason or "it was asked for")
    if (
        isinstance(parts, str)
        or name is None
        or reason
        or backend not in ("auto", "torch", parts.w.device.type)
    ):
        raise InputError(
            f"backend={backend!r} needs a two-layer ReLU model on that device, and a squared error"
            f"{f', but {reason}' if reason else ''}. Use backend='auto'."
        )

    weights = replace(Weights.of(model), trainable=tuple(id(part) in trainable for part in parts))
    x, y = data.whole()
    x = weights.inputs(x)
    with using_backend("torch") if backend == "torch" else nullcontext():
        # Products read only the packed copy of x, but the diagonal reads x itself.
        return FusedProblem(weights, Sample(x.clone(), weights.labels(y, x)), loss_scale(name))


def trainable_parameters(model: nn.Module, trained: Collection[Tensor] = ()) -> list[Tensor]:
    """Return those that are not frozen and are in `trained`, unless it has none of the model's."""
    parts = list(model.parameters())
    own = set(map(id, parts))
    chosen = own.intersection(map(id, trained)) or own
    return [part for part in parts if part.requires_grad and id(part) in chosen]


def why_not_fused(
    model: nn.Module, data: Data, loss: Loss, penalty: Penalty | None, parts: Parts | str
) -> str | None:
    """Say why the kernels cannot do all the work, given the model's `two_layer_parts`."""
    if isinstance(parts, str):
        return f"the kernels do not serve the model: {parts}"
    if hooks := hooks_in_the_way(model):
        return hooks
    if squared_error_name(loss) is None:
        return "the loss is not a squared error that the kernels know"
    if penalty is not None:
        return "the kernels have no penalty"
    if data.input_axes > 2 and not isinstance(next(model.children(), None), nn.Flatten):
        return "x has more than two axes"
    return None


def hooks_in_the_way(model: nn.Module) -> str | None:
    """Name any hooks that the kernels would pass by, besides those that `two_layer_parts` sees."""
    if any(getattr(every_module, hooks) for hooks in _GLOBAL_HOOKS):
        return "there is a global hook on every module"
    if any(getattr(part, hooks) for part in model.modules() for hooks in _BACKWARD_HOOKS):
        return "the model has backward hooks"
    return None
