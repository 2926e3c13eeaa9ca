"""The one place that decides between the kernels and autograd."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from torch import Tensor

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.threads import PROCESS_STATE
from beoskit._kernels.backends import using_backend
from beoskit.labelled.losses import squared_error_name
from beoskit.problems.autograd import AutogradProblem
from beoskit.problems.fused import FusedProblem
from beoskit.problems.labelled_objective import LabelledObjective
from beoskit.problems.objective import Objective
from beoskit.problems.problem import Problem
from beoskit.problems.two_layer_hessian import PackedData
from beoskit.two_layer.description import TwoLayer, describe_two_layer
from beoskit.two_layer.forward import KernelForward
from beoskit.two_layer.weights import Weights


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
    kernels = using_backend("torch") if backend == "torch" else nullcontext()
    with PROCESS_STATE, kernels:  # another thread may have borrowed the model
        variables, network = objective._variables(trained), describe_two_layer(objective.model)
        device = next(iter(variables.values())).device
        if backend not in ("auto", "autograd", "torch", device.type):
            raise InputError(
                f"backend={backend!r} cannot serve a model on {device}. Use backend='auto'."
            )
        reason = why_not_fused(objective, network, list(variables.values()))
        forward = None
        if backend == "autograd":
            reason = "it was asked for"
        elif reason is None:
            return _fused(objective, network, set(variables.values()))
        elif isinstance(network, TwoLayer) and network.window and KernelForward.serves(network):
            forward = KernelForward(network, on_torch=backend == "torch")
        problem = AutogradProblem(objective, variables, reason, forward, copies=outlives_changes)
    if problem.backend == "autograd" and backend not in ("auto", "autograd"):
        raise InputError(
            f"backend={backend!r} needs the kernels, but {problem.reason}. Use backend='auto'."
        )
    return problem


def why_not_fused(
    objective: Objective, network: TwoLayer | str, variables: Sequence[Tensor]
) -> str | None:
    """Say why the kernels cannot compute this objective on their own, or return None."""
    if isinstance(network, str):
        return f"the kernels do not serve the model: {network}"
    if hooks := network.gradient_hooks:
        return hooks
    if not network.is_dense_scalar:
        return "it is a convolution" if network.window else "it is dense, with more than one output"
    if not isinstance(objective, LabelledObjective):
        return "the loss of an Objective is the user's own code"
    if squared_error_name(objective.loss) is None:
        return "the loss is not a squared error that the kernels know"
    if objective.penalty is not None:
        return "the kernels have no penalty"
    if not set(variables) <= set(network.parts):
        return "parameters outside the model are trained"
    if objective.data.input_axes > 2 and not network.flattens:
        return "x has more than two axes"
    return None


def _fused(objective: Objective, network: TwoLayer | str, chosen: set[Tensor]) -> FusedProblem:
    assert isinstance(objective, LabelledObjective)
    assert isinstance(network, TwoLayer)
    trainable = tuple(part in chosen for part in network.parts)
    weights = replace(Weights.of(objective.model), trainable=trainable)
    x, y = objective.data.whole()
    x, scale = weights.inputs(x), loss_scale(squared_error_name(objective.loss) or "")
    # Products read only the packed copy of x, but the diagonal reads x itself.
    return FusedProblem(weights, PackedData(x.clone(), weights.labels(y, x)), scale)
