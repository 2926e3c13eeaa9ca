"""The largest eigenvalues of a symmetric operator."""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_tensor, convert
from beoskit._base.checks import positive_number, whole_number
from beoskit._base.errors import BeoskitWarning, InputError
from beoskit._base.randomness import Seed, generator
from beoskit.linalg.operator import SymmetricOperator, as_operator
from beoskit.linalg.search import TopSearch

_FOLLOWING_TOL = 1e-3


@dataclass(frozen=True)
class Eigenpairs:
    """The result of `top_eigenpairs`."""

    values: Tensor
    """(k,), descending, with repeats as often as they occur."""
    vectors: Tensor = field(repr=False)
    """(P, k), orthonormal."""
    residuals: Tensor
    """(k,), each ‖Hv − λv‖."""
    converged: bool
    products: int
    """How many Hessian-vector products it took."""


def top_eigenpairs(
    operator: SymmetricOperator | ArrayLike,
    k: int = 1,
    *,
    tol: float = 1e-4,
    start: ArrayLike = None,
    max_products: int | None = None,
    seed: Seed = 0,
) -> Eigenpairs:
    """Find the k algebraically largest eigenvalues of an operator, and their vectors.

    For the smallest eigenvalues, give `-H`.

    Parameters:
        operator: A `Hessian`, a symmetric matrix, or a symmetric SciPy `LinearOperator`.
        k: How many eigenvalues to find.
        tol: The search ends when each ‖Hv − λv‖ is at most this share of the largest eigenvalue in
            size, and a random vector shows none hidden more than 10 tol, or 1%, above the last.
        start: A guess at the vectors, as (P,) or (P, j).
        max_products: After so many products it warns, and returns what it has. The default is 1000
            + 100 k.
        seed: Decides the random vectors.

    >>> import beoskit as bk
    >>> x = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
    >>> net = bk.TwoLayerReLU(2 * torch.tensor(x).double(), [1.0] * 4, [1.0] * 4, 0.0)
    >>> bk.top_eigenpairs(bk.Hessian(net, x, [1.0] * 4), 3).values
    tensor([1.7500, 0.7500, 0.7500], dtype=torch.float64)
    """
    operator = as_operator(operator)
    k, tol = whole_number("k", k), positive_number("tol", tol)
    if k > operator.shape[0]:
        raise InputError(f"k is {k}, but there are only {operator.shape[0]} eigenvalues. Lower k.")
    budget = _usual_budget(k) if max_products is None else max_products
    budget = whole_number("max_products", budget, least=k)
    starts = None
    if start is not None:
        start = convert("start", as_tensor("start", start), operator.dtype, operator.device)
        starts = operator._as_rows("start", start)

    # The recurrence would report residuals that the rounded products cannot have.
    least_tol = 2 * torch.finfo(operator.dtype).eps
    search = TopSearch(operator, k, max(tol, least_tol), starts, seed)
    ritz, finished = search.run(budget)
    converged = finished and tol >= least_tol
    if not finished:
        message = f"The eigenvalues did not converge in {budget} products. Raise max_products."
        warnings.warn(message, BeoskitWarning, stacklevel=2)
    elif not converged:
        message = f"{operator.dtype} cannot reach tol={tol:g}. Use {2 * least_tol:.0e} or more."
        warnings.warn(message, BeoskitWarning, stacklevel=2)

    vectors = search.space.vectors(ritz.vectors[:, :k])
    return Eigenpairs(
        values=vectors.new_tensor(ritz.values[:k].tolist()),
        vectors=vectors.T,
        residuals=vectors.new_tensor(
            [max(r, least_tol * search.scale) for r in ritz.residuals[:k]]
        ),
        converged=converged,
        products=search.space.products,
    )


class LeadingPairs:
    """Follows the top eigenpair, and any others above `floor`, through similar operators."""

    def __init__(self, seed: Seed, floor: float = math.inf) -> None:
        self._floor, self._rng = floor, generator(seed, "leading pairs")
        self._vectors: Tensor | None = None

    def follow(
        self, operator: SymmetricOperator, *, checks: bool = True
    ) -> tuple[np.ndarray, Tensor]:
        """Return the values, largest first, and their vectors as rows. See `TopSearch`."""
        while True:
            k = 1 if self._vectors is None else len(self._vectors)
            search = TopSearch(
                operator,
                k,
                _FOLLOWING_TOL,
                self._vectors,
                self._rng,
                floor=self._floor,
                checks=checks,
            )
            ritz, finished = search.run(_usual_budget(k))
            if not finished:
                raise InputError(f"The top {k} eigenvalues did not converge.")
            count = max(int((ritz.values > self._floor).sum()), 1)
            self._vectors = search.space.vectors(ritz.vectors[:, :count])
            if count <= k:
                return ritz.values[:count], self._vectors


def _usual_budget(k: int) -> int:
    return 1000 + 100 * k
