"""Path norms, and what each neuron adds to them.

With several outputs, v_k is a vector. For a convolution, the data is all the patches, pooled.
"""

from typing import TYPE_CHECKING, Literal, overload

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels import ops
from beoskit._kernels.differentiable import never_compiled, wants_gradient
from beoskit._kernels.interface import Points
from beoskit.geometry.halfspaces import measure_planes, scaled_weights
from beoskit.two_layer.description import require_two_layer

if TYPE_CHECKING:
    import pandas as pd


@overload
def path_norm(model: nn.Module, *, differentiable: Literal[False] = False) -> float: ...
@overload
def path_norm(model: nn.Module, *, differentiable: Literal[True]) -> Tensor: ...
@never_compiled
def path_norm(model: nn.Module, *, differentiable: bool = False) -> float | Tensor:
    """Return the path norm Σ_k ‖v_k‖ ‖w_k‖.

    Parameters:
        model: A two-layer ReLU network, dense or convolutional, with any number of outputs.
        differentiable: Whether to return a tensor that carries a gradient, in place of a float.

    >>> import beoskit as bk
    >>> bk.path_norm(bk.TwoLayerReLU([[3.0, 4.0]], [0.0], [-2.0]))
    10.0
    """
    with torch.set_grad_enabled(differentiable and wants_gradient()):
        w, _, v = require_two_layer(model).checked_weights()
        total = (_lengths(v) * _lengths(w)).sum()
        return cast_like(total, w) if differentiable else total.item()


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
    """Return Σ_k ‖v_k‖ ‖w_k‖ g(w_k/‖w_k‖, b_k/‖w_k‖), the norm that stability bounds.

    Parameters:
        model: A two-layer ReLU network, dense or convolutional, with any number of outputs.
        x: The inputs whose weight g is used. For a convolution, g is that of all their patches.
        differentiable: Whether to return a tensor that carries a gradient, in place of a float.
            That gradient holds each point on its side: see `halfspace_weight`.

    >>> import beoskit as bk
    >>> net = bk.TwoLayerReLU([[1.0]], [0.5], [0.5])
    >>> round(bk.weighted_path_norm(net, [[1.0], [-1.0]]), 6)
    0.088388
    >>> bk.weighted_path_norm(net, [[1.0], [-1.0]], differentiable=True).backward()
    >>> net.v.grad
    tensor([0.1768], dtype=torch.float64)
    """
    with torch.set_grad_enabled(differentiable and wants_gradient(x=x)):
        (w, b, v), points = _seen(model, x)
        if not differentiable:
            return _columns(w, b, v, points)["weighted_size"].sum().item()
        return cast_like((_lengths(v) * scaled_weights(points, w, b)).sum(), w)


def activation_rates(model: nn.Module, x: ArrayLike) -> Tensor:
    """Return for each neuron the share of the inputs on which it is active, with w_k·x > b_k.

    Parameters:
        model: A two-layer ReLU network, dense or convolutional, with any number of outputs.
        x: The inputs. For a convolution, the share is of all their patches.

    >>> import beoskit as bk
    >>> bk.activation_rates(bk.TwoLayerReLU([[1.0]], [0.0], [1.0]), [[-1.0], [0.0], [1.0], [2.0]])
    tensor([0.5000], dtype=torch.float64)
    """
    (w, b, v), points = _seen(model, x)
    return cast_like(_columns(w, b, v, points)["activation_rate"], w)


def describe_neurons(model: nn.Module, x: ArrayLike) -> "pd.DataFrame":
    """Return a table with a row for each neuron.

    The columns are size (‖v‖‖w‖), threshold (b/‖w‖), activation_rate, kinks (the points exactly on
    its hyperplane), g, and weighted_size and one_sided_size: its terms of the two weighted norms.

    Parameters:
        model: A two-layer ReLU network, dense or convolutional, with any number of outputs.
        x: The inputs on which the neurons are measured.
    """
    numbers, points = _seen(model, x)
    return neuron_table(*numbers, points)


def neuron_table(w: Tensor, b: Tensor, v: Tensor, points: Points) -> "pd.DataFrame":
    """Return the table of `describe_neurons`, from a network's `weights` and `points`."""
    import pandas as pd  # noqa: PLC0415 - slow to import

    columns = _columns(w, b, v, points)
    return pd.DataFrame({name: values.cpu().numpy() for name, values in columns.items()})


def _seen(model: nn.Module, x: ArrayLike) -> tuple[tuple[Tensor, Tensor, Tensor], Points]:
    """Return a network's numbers, and the rows or patches that its neurons see."""
    network = require_two_layer(model)
    numbers = network.checked_weights()
    return numbers, ops.pack(network.points(network.inputs(x, numbers[0].dtype)))


def _lengths(rows: Tensor) -> Tensor:
    rows = to_float64(rows)
    if rows.shape[1] == 1:
        return rows[:, 0].abs()
    # At zero the norm's second derivative would be NaN.
    lengths: Tensor = torch.linalg.vector_norm(rows.where(rows.any(1, keepdim=True), 0), dim=1)
    return lengths


@torch.no_grad()
def _columns(w: Tensor, b: Tensor, v: Tensor, points: Points) -> dict[str, Tensor]:
    stats, count = measure_planes(points, w, b), len(points.x)
    norms, outer, g = _lengths(w), _lengths(v), to_float64(stats.g)
    # Where w = 0 the margin is not divided by ‖w‖, so it is not multiplied by it either.
    factors = outer * norms.where(norms > 0, 1)
    return {
        "size": outer * norms,
        "threshold": to_float64(b) / norms,
        "activation_rate": to_float64(stats.upper.count) / count,
        "kinks": count - stats.upper.count - stats.lower.count,
        "g": g,
        "weighted_size": factors * g,
        "one_sided_size": factors * to_float64(stats.upper.g),
    }
