"""Path norms, and what each neuron adds to them."""

from typing import TYPE_CHECKING, Literal, cast, overload

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.devices import like, wide
from beoskit._kernels import ops
from beoskit._kernels.differentiable import never_compiled, wants_gradient
from beoskit.geometry.halfspaces import measure_planes, scaled_weights
from beoskit.network import Parts, Weights, two_layer_parts

if TYPE_CHECKING:
    import pandas as pd


@overload
def path_norm(model: nn.Module, *, differentiable: Literal[False] = False) -> float: ...
@overload
def path_norm(model: nn.Module, *, differentiable: Literal[True]) -> Tensor: ...
@never_compiled
def path_norm(model: nn.Module, *, differentiable: bool = False) -> float | Tensor:
    """Return Σ_k |v_k| ‖w_k‖: a float, or with `differentiable` a tensor that carries a gradient.

    >>> import beoskit as bk
    >>> bk.path_norm(bk.TwoLayerReLU([[3.0, 4.0]], [0.0], [-2.0]))
    10.0
    """
    with torch.set_grad_enabled(differentiable and wants_gradient()):
        weights = Weights.of(model)
        w, _, v = map(wide, _own_parts(model))
        # At w = 0 the norm's second derivative would be NaN.
        lengths = torch.linalg.vector_norm(w.where(w.any(1, keepdim=True), 0), dim=1)
        total = (v.abs() * lengths).sum()
        return like(total, weights.theta) if differentiable else total.item()


@overload
def weighted_path_norm(
    model: nn.Module, x: ArrayLike, *, differentiable: Literal[False] = False
) -> float: ...
@overload
def weighted_path_norm(
    model: nn.Module, x: ArrayLike, *, differentiable: Literal[True]
) -> Tensor: ...
@never_compiled
def weighted_path_norm(
    model: nn.Module, x: ArrayLike, *, differentiable: bool = False
) -> float | Tensor:
    """Return Σ_k |v_k| ‖w_k‖ g(w_k/‖w_k‖, b_k/‖w_k‖), with the weight g of the data `x`.

    It is a float, or with `differentiable` a tensor that carries a gradient to the parameters, and
    so can be added to a loss. That gradient holds each point on its side: see `halfspace_weight`.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.5], [0.5])
    >>> round(bk.weighted_path_norm(net, [[1.0], [-1.0]]), 6)
    0.088388
    >>> bk.weighted_path_norm(net, [[1.0], [-1.0]], differentiable=True).backward()
    >>> net.v.grad
    tensor([0.1768], dtype=torch.float64)
    """
    with torch.set_grad_enabled(differentiable and wants_gradient(x=x)):
        weights = Weights.of(model)
        if not differentiable:
            return _columns(weights, weights.inputs(x))["weighted_size"].sum().item()
        w, b, v = _own_parts(model)
        terms = wide(v).abs() * scaled_weights(ops.pack(weights.inputs(x)), w, b)
        return like(terms.sum(), weights.theta)


def _own_parts(model: nn.Module) -> tuple[Tensor, Tensor, Tensor]:
    """Return w, b and v, still in their graph, for a model that `Weights.of` has taken."""
    w, b, v, _ = cast(Parts, two_layer_parts(model))
    b = w.new_zeros(len(w)) if b is None else b
    return w, -b if isinstance(model, nn.Sequential) else b, v.flatten()


def activation_rates(model: nn.Module, x: ArrayLike) -> Tensor:
    """Return, for each neuron, the share of the rows of `x` with w_k·x > b_k.

    >>> import beoskit as bk
    >>> bk.activation_rates(bk.TwoLayerReLU([[1.0]], [0.0], [1.0]), [[-1.0], [0.0], [1.0], [2.0]])
    tensor([0.5000], dtype=torch.float64)
    """
    weights = Weights.of(model)
    return like(_columns(weights, weights.inputs(x))["activation_rate"], weights.theta)


def describe_neurons(model: nn.Module, x: ArrayLike) -> "pd.DataFrame":
    """Return a row for each neuron.

    The columns are size (|v|‖w‖), threshold (b/‖w‖), activation_rate, kinks (the points exactly on
    its hyperplane), g, and weighted_size and one_sided_size: its terms of the two weighted norms.
    """
    weights = Weights.of(model)
    return neuron_table(weights, weights.inputs(x))


def neuron_table(weights: Weights, x: Tensor) -> "pd.DataFrame":
    """Return the table of `describe_neurons`, for inputs that are checked already."""
    import pandas as pd  # noqa: PLC0415 - slow to import

    return pd.DataFrame(
        {name: values.cpu().numpy() for name, values in _columns(weights, x).items()}
    )


def _columns(weights: Weights, x: Tensor) -> dict[str, Tensor]:
    w, b, v, _ = weights.split()
    stats = measure_planes(ops.pack(x), w, b)
    w, b, v, g = map(wide, (w, b, v, stats.g))
    norms = torch.linalg.vector_norm(w, dim=1)
    # Where w = 0 the margin is not divided by ‖w‖, so it is not multiplied by it either.
    factors = v.abs() * norms.where(norms > 0, 1)
    return {
        "size": v.abs() * norms,
        "threshold": b / norms,
        "activation_rate": wide(stats.upper.count) / len(x),
        "kinks": len(x) - stats.upper.count - stats.lower.count,
        "g": g,
        "weighted_size": factors * g,
        "one_sided_size": factors * wide(stats.upper.g),
    }
