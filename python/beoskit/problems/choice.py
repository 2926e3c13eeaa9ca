"""The one place that decides between the kernels and autograd."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from torch import Tensor, nn
from torch.nn.modules import module as every_module

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.threads import PROCESS_STATE
from beoskit._kernels.backends import using_backend
from beoskit.labelled.losses import squared_error_name
from beoskit.network import Weights, two_layer_parts
from beoskit.problems.adapter import Labelled
from beoskit.problems.autograd import AutogradProblem
from beoskit.problems.fused import FusedProblem
from beoskit.problems.objective import Objective
from beoskit.problems.problem import Problem
from beoskit.problems.snapshot import Sample

_BACKWARD_HOOKS = ("_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [
    f"_global{name}" for name in ("_forward_hooks", "_forward_pre_hooks", *_BACKWARD_HOOKS)
]


def choose_problem(
    objective: Objective,
    *,
    backend: str = "auto",
    trained: Sequence[Tensor] = (),
    outlives_changes: bool = False,
) -> Problem:
    """Return the problem of the model as it is now, in the parameters that are `trained`.

    A problem that `outlives_changes` to the model takes a copy of its parameters.
    """
    one_of("backend", backend, ["auto", "autograd", "torch", "cpu", "cuda"])
    with PROCESS_STATE:  # another thread may have borrowed the model
        variables = objective._variables(trained)
        reason = why_not_fused(objective, list(variables.values()))
        if backend == "autograd" or (reason and backend == "auto"):
            reason = reason or "it was asked for"
            return AutogradProblem(objective, variables, reason, copies=outlives_changes)
        if reason or backend not in ("auto", "torch", next(iter(variables.values())).device.type):
            raise InputError(
                f"backend={backend!r} needs a two-layer ReLU model on that device, and a squared "
                f"error{f', but {reason}' if reason else ''}. Use backend='auto'."
            )
        chosen = set(variables.values())
        trainable = tuple(part in chosen for part in two_layer_parts(objective.model))
        weights = replace(Weights.of(objective.model), trainable=trainable)

    assert isinstance(objective, Labelled)
    x, y = objective.data.whole()
    x, scale = weights.inputs(x), loss_scale(squared_error_name(objective.loss) or "")
    with using_backend("torch") if backend == "torch" else nullcontext():
        # Products read only the packed copy of x, but the diagonal reads x itself.
        return FusedProblem(weights, Sample(x.clone(), weights.labels(y, x)), scale)


def why_not_fused(objective: Objective, variables: Sequence[Tensor] = ()) -> str | None:
    """Say why the kernels cannot do all the work."""
    model = objective.model
    if isinstance(parts := two_layer_parts(model), str):
        return f"the kernels do not serve the model: {parts}"
    if not isinstance(objective, Labelled):
        return "the loss of an Objective is the user's own code"
    if hooks := hooks_in_the_way(model):
        return hooks
    if squared_error_name(objective.loss) is None:
        return "the loss is not a squared error that the kernels know"
    if objective.penalty is not None:
        return "the kernels have no penalty"
    if not set(variables) <= set(parts):
        return "parameters outside the model are trained"
    if objective.data.input_axes > 2 and not isinstance(next(model.children(), None), nn.Flatten):
        return "x has more than two axes"
    return None


def hooks_in_the_way(model: nn.Module) -> str | None:
    """Name any hooks that the kernels would pass by, besides those that `two_layer_parts` sees."""
    if any(getattr(every_module, hooks) for hooks in _GLOBAL_HOOKS):
        return "there is a global hook on every module"
    if any(getattr(part, hooks) for part in model.modules() for hooks in _BACKWARD_HOOKS):
        return "the model has backward hooks"
    if any(part._backward_hooks or part._post_accumulate_grad_hooks for part in model.parameters()):
        return "a parameter has a hook"
    return None
