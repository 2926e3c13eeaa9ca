"""The bounds that stability puts on a network's weighted path norm."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import require_memory
from beoskit._base.devices import cast_like, to_float64
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale
from beoskit._base.memory import memory_limit
from beoskit._base.stability import stability_threshold
from beoskit._kernels import ops
from beoskit._kernels.interface import Points
from beoskit.curvature.proof import bytes_to_prove, is_sharpness_below
from beoskit.labelled.batches import LabelledData
from beoskit.labelled.losses import Loss, squared_error_name
from beoskit.linalg.eigen import top_eigenpairs
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import LabelledObjective
from beoskit.problems.two_layer_hessian import PackedData, TwoLayerHessian
from beoskit.theory.norms import neuron_table
from beoskit.two_layer.description import TwoLayer, require_two_layer
from beoskit.two_layer.forward import KernelForward
from beoskit.two_layer.layout import Layout
from beoskit.two_layer.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

# The tight bound can hold with equality, so λ must be far more accurate than usual.
_TOLERANCE = 1e-8
# A sharpness that equals the threshold is below the edge, and rounding should not say otherwise.
_ROUNDING = 1e-13
_MOST_ROWS_PROVED_UNASKED = 5000
_TERMS = ("sharpness_term", "residual_term", "coupling_term", "bound", "tight_bound")
_NO_BOUND = (
    "No bound holds for this loss. The bounds need a squared error: the curvature of cross-entropy "
    "and of the logistic loss fades as the fit improves, however large the norms are."
)
_Measured: TypeAlias = tuple[SymmetricOperator, Tensor | None, float]
"""The Hessian in float64, each G_k as (K, C, m + 1) for a squared error, and sqrt(2L)."""


@dataclass(frozen=True)
class Certificate:
    """The result of `certify`.

    In the bounds, λ and L are those of "half_sse", and C is the number of outputs. For a
    convolution, the points x_i are all the patches. The bounds and their terms are None for a loss
    that is no squared error.
    """

    sharpness: float
    """The largest eigenvalue of the chosen loss's Hessian, over all parameters."""
    threshold: float
    """As `stability_threshold` gives it: 2/η for plain gradient descent."""
    below_edge: bool
    """Whether the sharpness is at most the threshold."""
    proved: bool
    """Whether the Cholesky test decided `below_edge`, rather than the Lanczos estimate."""
    kinks: int
    """The (point, neuron) pairs with w_k·x_i = b_k, where the loss has no true Hessian."""
    weighted_path_norm: float
    """Σ ‖v_k‖ ‖w_k‖ g(u_k, t_k), which is at most `bound`."""
    bound: float | None
    """Proposition 17: `sharpness_term` + `residual_term`."""
    one_sided_path_norm: float
    """Σ ‖v_k‖ ‖w_k‖ g̃(u_k, t_k), between `weighted_path_norm` and `tight_bound`."""
    tight_bound: float | None
    """`sharpness_term` + `coupling_term`."""
    sharpness_term: float | None
    """√C (λ − c)/2, where c is 1 with an output bias and 0 without."""
    residual_term: float | None
    """√C (R + 1) sqrt(2L)."""
    coupling_term: float | None
    """√C max ‖G_k‖/2, for the mean G_k of r_i [x_i, −1]ᵀ [neuron k is active at x_i]."""
    radius: float
    """R = max ‖x_i‖."""
    neurons: "pd.DataFrame" = field(repr=False, compare=False)
    """The table of `describe_neurons`, with each ‖G_k‖ in a further column, coupling."""
    why_no_bound: str | None = None
    """A sentence, where the bounds are None."""


def certify(
    model: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    *,
    lr: float,
    loss: Loss = "half_mse",
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    prove: bool | Literal["auto"] = "auto",
) -> Certificate:
    """Compare a network's sharpness with the threshold, and its path norms with their bounds.

    The work is in float64. It covers every parameter, frozen or not, because the bounds are false
    for a part of the Hessian.

    Parameters:
        model: A two-layer ReLU network, dense or convolutional, with any number of outputs.
        x, y: The inputs and their labels.
        lr, momentum, nesterov, weight_decay: The settings of `stability_threshold`.
        loss: As for `Hessian`. The bounds need a squared error.
        prove: Whether a Cholesky test decides `below_edge`. It needs 24 n² bytes, a dense network
            with one output, and a squared error. "auto" runs it where it can, up to 5,000 rows.

    >>> import beoskit as bk
    >>> c = bk.certify(bk.TwoLayerReLU([[1.0, 0.5]], [0.0], [1.0], 6.0), [[2, 2]], [9], lr=0.1)
    >>> round(c.sharpness, 6), c.below_edge, c.proved
    (19.0, True, True)
    >>> round(c.one_sided_path_norm, 6), round(c.tight_bound, 6)
    (9.0, 9.0)
    """
    threshold = stability_threshold(
        lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay
    )
    network = require_two_layer(model)
    if network.parts.b is None:
        raise InputError(
            "certify needs hidden biases: its bounds are false without them. "
            "Give the first layer bias=True."
        )
    numbers = [part.detach() for part in network.checked_weights()]
    x, name = network.inputs(x, numbers[0].dtype), squared_error_name(loss)
    is_dense_scalar = network.is_dense_scalar and name is not None
    proved = _will_prove(prove, x, is_possible=is_dense_scalar)
    points = ops.pack(network.points(to_float64(x)))
    neurons = neuron_table(
        to_float64(numbers[0]), to_float64(numbers[1]), to_float64(numbers[2]), points
    )
    radius = torch.linalg.vector_norm(points.x, dim=1).max().item()

    # The bounds are in terms of half the sum of squares over a row's outputs.
    scale = loss_scale(name) / (1 if name == "half_sse" else network.outputs) if name else 1.0
    measure = _measure_on_kernels if is_dense_scalar else _measure_by_autograd
    hessian, coupling, residual = measure(network, x, y, "half_sse" if name else loss, points)
    top = top_eigenpairs(hessian, tol=_TOLERANCE).values.item()
    limit = threshold / scale * (1 + _ROUNDING)
    terms: dict[str, Any] = dict.fromkeys(_TERMS)
    if coupling is not None:
        neurons["coupling"] = torch.linalg.matrix_norm(coupling, 2).cpu().numpy()
        root, constant = math.sqrt(network.outputs), network.parts.beta is not None
        terms["sharpness_term"] = root * (top - constant) / 2
        terms["residual_term"] = root * (radius + 1) * residual
        terms["coupling_term"] = root * float(neurons.coupling.max()) / 2
        terms["bound"] = terms["sharpness_term"] + terms["residual_term"]
        terms["tight_bound"] = terms["sharpness_term"] + terms["coupling_term"]
    is_below = top <= limit
    if proved and isinstance(hessian, TwoLayerHessian):
        is_below = is_sharpness_below(hessian, limit)
    return Certificate(
        sharpness=scale * top,
        threshold=threshold,
        below_edge=is_below,
        proved=proved,
        kinks=int(neurons.kinks.sum()),
        weighted_path_norm=float(neurons.weighted_size.sum()),
        one_sided_path_norm=float(neurons.one_sided_size.sum()),
        radius=radius,
        neurons=neurons,
        why_no_bound=None if name else _NO_BOUND,
        **terms,
    )


def _measure_on_kernels(network: TwoLayer, x: Tensor, y: ArrayLike, *_: object) -> _Measured:
    weights = Weights.of(network.model)
    labels = to_float64(weights.labels(y, x))
    trainable = True, True, True, weights.has_output_bias
    weights = replace(
        weights, theta=to_float64(weights.theta), trainable=trainable, adds_bias=False
    )
    hessian = TwoLayerHessian(weights, PackedData(to_float64(x), labels), 1.0)
    return hessian, hessian.curvature.coupling[:, None], hessian.curvature.term_sizes.residual


def _measure_by_autograd(
    network: TwoLayer, x: Tensor, y: ArrayLike, loss: Loss, points: Points
) -> _Measured:
    wide_model, x = Layout.of(network).build(list(map(_widened, network.parts))), to_float64(x)
    objective = LabelledObjective(wide_model, LabelledData(x, y, None), loss, None)
    hessian = choose_problem(objective).hessian()
    if loss != "half_sse":
        return hessian, None, math.nan
    wide_network = require_two_layer(wide_model)
    with torch.no_grad():
        outputs = (KernelForward(wide_network) if network.window else wide_model)(x)
        w, b, _ = wide_network.weights()
    residuals = outputs - cast_like(objective.data.batches[0][1], outputs).view_as(outputs)
    mask = ops.project(points, torch.cat([w.flatten(), b, b.new_zeros(len(b) + 1)]))[1]
    shares = residuals.T.repeat_interleave(len(points.x) // len(x), 1) / len(points.x)
    coupling = torch.stack([ops.mask_product(points, mask, row.contiguous()) for row in shares], 1)
    return hessian, coupling, residuals.norm().item() / math.sqrt(len(x))


def _will_prove(prove: bool | str, x: Tensor, *, is_possible: bool) -> bool:
    needed = bytes_to_prove(len(x))
    if prove == "auto":
        fits = len(x) <= _MOST_ROWS_PROVED_UNASKED and needed <= memory_limit(x.device).size / 4
        return is_possible and fits
    if prove not in (True, False):
        raise InputError(f"prove must be True, False or 'auto', not {prove!r}.")
    if prove and not is_possible:
        raise InputError(
            "The proof needs a dense network with one output, and a squared error. Leave out prove."
        )
    if prove:
        require_memory(needed, f"A proof for {len(x):,} rows", "Pass prove=False.", x.device)
    return bool(prove)


def _widened(part: Tensor | None) -> Tensor | None:
    return None if part is None else to_float64(part.detach())
