"""The paper's form (10), which depends on a network's function and not on its parameters."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_matrix, convert
from beoskit._base.checks import positive_number
from beoskit._base.devices import move_to
from beoskit._base.randomness import generator, unit_vectors
from beoskit.geometry.halfspaces import halfspace_weight
from beoskit.two_layer.weights import Weights

_ROUNDINGS = 8


@dataclass(frozen=True)
class ReducedForm:
    """f(x) = Σ_k a_k relu(u_k·x − t_k) + c·x + c₀, with no two hyperplanes alike. In float64."""

    directions: Tensor
    """The unit u_k, (K′, d)."""
    thresholds: Tensor
    """The (K′,) thresholds t_k."""
    coefficients: Tensor
    """a_k, none of them zero."""
    slope: Tensor
    """The (d,) slope c of the affine part."""
    intercept: float
    """The intercept c₀ of the affine part."""

    def __call__(self, x: ArrayLike) -> Tensor:
        """Return the (n,) outputs for (n, d) inputs `x`."""
        x = self._inputs(x)
        ridges = torch.relu(x @ self.directions.T - self.thresholds) @ self.coefficients
        outputs: Tensor = ridges + x @ self.slope + self.intercept
        return outputs

    def variation(self, x: ArrayLike = None) -> float:
        """Return the seminorm Σ |a_k|, or with data `x` the weighted one, Σ |a_k| g(u_k, t_k)."""
        g = 1 if x is None else halfspace_weight(self._inputs(x), self.directions, self.thresholds)
        return (self.coefficients.abs() * g).sum().item()

    def _inputs(self, x: ArrayLike) -> Tensor:
        return convert("x", as_matrix("x", x, len(self.slope)), self.slope.dtype, self.slope.device)


def reduced_form(model: nn.Module, *, radius: float | None = None) -> ReducedForm:
    """Normalise the neurons, and merge those whose hyperplanes agree to within rounding.

    Parameters:
        model: A dense two-layer ReLU network with one output.
        radius: If given, the result equals the network only on that ball about the origin. Neurons
            whose hyperplanes miss the ball join the affine part, or vanish.

    >>> import beoskit as bk
    >>> identity = bk.TwoLayerReLU([[2.0], [-1.0]], [0.0, 0.0], [0.5, -1.0])
    >>> form = bk.reduced_form(identity)
    >>> form.variation(), form.slope.tolist()
    (0.0, [1.0])
    """
    weights = Weights.of(model)
    reach = np.inf if radius is None else positive_number("radius", radius)
    tol = _ROUNDINGS * torch.finfo(weights.theta.dtype).eps
    w, b, v, beta = weights.split(weights.theta.cpu().double())
    norms = torch.linalg.vector_norm(w, dim=1)
    intercept = beta.item() + (v * torch.relu(-b))[norms == 0].sum().item()
    u, t, a = (part[norms > 0].numpy() for part in (w / norms[:, None], b / norms, v * norms))

    leaders, is_opposite = _match(u, t, tol)
    # relu(z) = relu(−z) + z turns an opposite neuron round.
    affine = np.where(np.abs(t) < reach, is_opposite, t < 0)
    merged, sizes = (np.bincount(leaders, values, len(a)) for values in (a, np.abs(a)))
    kept = (np.abs(merged) > tol * sizes) & (np.abs(t) < reach)
    arrays = [u[kept], t[kept], merged[kept], a[affine] @ u[affine]]
    directions, thresholds, coefficients, slope = (
        move_to(torch.from_numpy(array), torch.float64, weights.theta.device) for array in arrays
    )
    return ReducedForm(
        directions, thresholds, coefficients, slope, intercept - float(a[affine] @ t[affine])
    )


def _match(u: np.ndarray, t: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Return for each hyperplane the first like it, and whether that faces the other way."""
    # Like hyperplanes are neighbours along any axis, and along a random one few others are.
    planes = np.column_stack([u, np.arcsinh(t)])
    keys = np.abs(planes @ unit_vectors(generator(0, "matching"), 1, planes.shape[1])[0])
    order = keys.argsort()
    reaches = tol * (1 + np.abs(planes[:, -1]))
    firsts, lasts = np.searchsorted(keys[order], [keys - 2 * reaches, keys + 2 * reaches])
    leaders, is_opposite = np.full(len(t), -1), np.zeros(len(t), dtype=bool)
    for k in range(len(t)):
        if leaders[k] >= 0:
            continue
        near = order[firsts[k] : lasts[k]]
        for sign in (1, -1):
            same = np.linalg.norm(planes[near] - sign * planes[k], axis=1) <= reaches[k]
            found = near[same & (leaders[near] < 0)]
            leaders[found], is_opposite[found] = k, sign < 0
    return leaders, is_opposite
