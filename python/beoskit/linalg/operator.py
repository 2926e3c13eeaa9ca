"""The interface of a symmetric matrix that is never formed."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from beoskit._base.arrays import ArrayLike, as_data, as_tensor, as_vector, convert
from beoskit._base.devices import HOST, move_to, to_float64, without_autocast
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator
from beoskit._base.waiting import start_finite_check
from beoskit._kernels import ops

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_TERMS_AT_ONCE = 1 << 18


class SymmetricOperator(ABC):
    """A symmetric (P, P) matrix, known through its products. Operators add and scale."""

    _steps_ahead = 1
    """How many Lanczos steps to take at once, although the last may prove needless."""

    def __init__(self, size: int, dtype: torch.dtype, device: torch.device) -> None:
        self.shape = (size, size)
        self.dtype = dtype
        self.device = device

    @abstractmethod
    def _multiply_rows(self, rows: Tensor) -> Tensor:
        """Multiply each row of a contiguous (B, P) tensor."""

    def _multiply_into(self, rows: Tensor, out: Tensor) -> None:
        out.copy_(self._multiply_rows(rows))

    def _in_use(self) -> AbstractContextManager[object]:
        """Return a context for many products, which saves setting up for each of them."""
        return nullcontext()

    def _lanczos(self, basis: Tensor, steps: int) -> list[list[float]]:
        """Fill the last rows, each from the product of the one before, and give their coefficients.

        The coefficients of a row may be followed by zeros.
        """
        return self._lanczos_together([basis], steps)[0]

    def _lanczos_together(self, bases: list[Tensor], steps: int) -> list[list[list[float]]]:
        """Run `_lanczos` on several bases of one shape, with each step's products batched."""
        rows, found = len(bases[0]), []
        for row in range(rows - steps, rows):
            if len(bases) == 1:  # which needs no copies of a large vector
                self._multiply_into(bases[0][row - 1 : row], bases[0][row : row + 1])
            else:
                products = self._multiply_rows(torch.stack([basis[row - 1] for basis in bases]))
                for basis, product in zip(bases, products, strict=True):
                    basis[row] = product
            shares = torch.stack([ops.orthogonalize(basis[: row + 1]) for basis in bases])
            found.append(pad(shares, (0, rows - row - 1)))
        return torch.stack(found, 1).tolist()

    def _as_rows(self, name: str, vectors: Tensor) -> Tensor:
        size = self.shape[0]
        if vectors.ndim not in (1, 2) or len(vectors) != size:
            raise InputError(
                f"{name} has shape {tuple(vectors.shape)} where ({size},) or ({size}, B) is "
                "needed. Give one row for each trainable parameter."
            )
        rows = move_to(vectors[None] if vectors.ndim == 1 else vectors.T, self.dtype, self.device)
        return rows.contiguous()

    def __matmul__(self, vectors: ArrayLike) -> Tensor:
        """Multiply a (P,) vector, or each column of a (P, B) matrix. No gradient flows through."""
        vectors = as_tensor("V", vectors)
        rows = self._as_rows("V", vectors)
        is_finite = start_finite_check(rows)
        products = self._multiply_rows(rows)
        if not is_finite():
            convert("V", vectors, self.dtype, self.device)  # which says where
        return products[0] if vectors.ndim == 1 else products.T

    def __add__(self, other: "SymmetricOperator") -> "SymmetricOperator":
        if not isinstance(other, SymmetricOperator):
            return NotImplemented
        return _Sum((1, self), (1, other))

    def __sub__(self, other: "SymmetricOperator") -> "SymmetricOperator":
        if not isinstance(other, SymmetricOperator):
            return NotImplemented
        return _Sum((1, self), (-1, other))

    def __neg__(self) -> "SymmetricOperator":
        return _Sum((-1, self))

    def __mul__(self, factor: float) -> "SymmetricOperator":
        if not isinstance(factor, Real) and getattr(factor, "shape", None) != ():
            return NotImplemented
        return _Sum((float(factor), self))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "SymmetricOperator":
        return self * (1 / divisor)

    def preconditioned(self, diagonal: ArrayLike) -> "SymmetricOperator":
        """Return D^(−1/2) H D^(−1/2) for a positive (P,) `diagonal` D. It has D⁻¹H's eigenvalues.

        They govern the stability of θ ← θ − η D⁻¹∇L. See `adaptive_preconditioner` for Adam's D.
        """
        given = as_vector("diagonal", diagonal, self.shape[0], "trainable parameter")
        entries = convert("diagonal", given, self.dtype, self.device)
        if entries.min() <= 0:
            row = int(entries.argmin())
            raise InputError(f"diagonal has {entries[row]:g} in row {row}. It must be positive.")
        return _Scaled(self, entries.rsqrt())

    def to_scipy(self) -> "LinearOperator[Any]":
        """Return the same matrix for SciPy's solvers, on NumPy arrays."""
        from scipy.sparse.linalg import LinearOperator  # noqa: PLC0415 - slow to import

        def multiply(vectors: np.ndarray) -> np.ndarray:
            return (self @ vectors).cpu().numpy()

        dtype = np.float32 if self.dtype == torch.float32 else np.float64
        return LinearOperator(
            self.shape, multiply, rmatvec=multiply, matmat=multiply, rmatmat=multiply, dtype=dtype
        )


class _Scaled(SymmetricOperator):
    def __init__(self, inner: SymmetricOperator, factors: Tensor) -> None:
        super().__init__(len(factors), inner.dtype, inner.device)
        self._inner, self._steps_ahead = inner, inner._steps_ahead
        self._factors = factors

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        return self._inner._multiply_rows(rows * self._factors) * self._factors


class _Sum(SymmetricOperator):
    def __init__(self, *terms: tuple[float, SymmetricOperator]) -> None:
        first = terms[0][1]
        for factor, term in terms:
            if not math.isfinite(factor):
                raise InputError(f"An operator cannot be multiplied by {factor}.")
            if (term.shape, term.device) != (first.shape, first.device):
                raise InputError(
                    f"An operator of shape {first.shape} on {first.device} cannot be combined with "
                    f"one of shape {term.shape} on {term.device}."
                )
        is_wide = any(term.dtype == torch.float64 for _, term in terms)
        super().__init__(first.shape[0], torch.float64 if is_wide else first.dtype, first.device)
        self._terms = terms

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        total = torch.zeros_like(rows)
        for factor, term in self._terms:
            total.add_(term._multiply_rows(rows.to(term.dtype)), alpha=factor)
        return total


class _Dense(SymmetricOperator):
    def __init__(self, matrix: Tensor) -> None:
        super().__init__(len(matrix), matrix.dtype, matrix.device)
        self._matrix = matrix

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        with without_autocast(self.device):
            return rows @ self._matrix


class _FromScipy(SymmetricOperator):
    """A `LinearOperator`, whose symmetry is checked on two random vectors."""

    def __init__(self, inner: "LinearOperator[Any]") -> None:
        size, dtype = inner.shape[0], torch.float32 if inner.dtype == np.float32 else torch.float64
        if inner.shape != (size, size) or np.issubdtype(inner.dtype, np.complexfloating):
            raise InputError(f"operator must be square and real, not {inner!r}.")
        super().__init__(size, dtype, HOST)
        self._inner = inner
        pair = torch.from_numpy(generator(0, "symmetry").standard_normal((2, size))).to(dtype)
        products = self._multiply_rows(pair)
        if abs(dot(pair[0], products[1]) - dot(pair[1], products[0])) > 0.01 * products.norm():
            raise InputError(f"operator, of shape {self.shape}, is not symmetric.")

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        # The operator's own code may write to what it is given.
        products = [np.asarray(self._inner.matvec(row.copy())) for row in rows.numpy()]
        return torch.from_numpy(np.array(products).reshape(rows.shape)).to(self.dtype)


def dot(first: Tensor, second: Tensor) -> float:
    """Return the sum of the entries' products. Float32 alone loses digits over millions."""
    pairs = zip(*(each.flatten().split(_TERMS_AT_ONCE) for each in (first, second)), strict=True)
    return float(sum((to_float64(a) * to_float64(b)).sum() for a, b in pairs))


def as_operator(operator: SymmetricOperator | ArrayLike) -> SymmetricOperator:
    """Wrap a symmetric matrix or a SciPy operator. Return one of beoskit's as it is."""
    if isinstance(operator, SymmetricOperator):
        return operator
    if hasattr(operator, "matvec"):
        return _FromScipy(operator)
    try:
        matrix = as_data("operator", operator)
    except InputError as error:
        raise InputError(f"Give a beoskit.Hessian or a symmetric matrix: {error}") from None
    allowed = math.sqrt(torch.finfo(matrix.dtype).eps) * matrix.abs().max()
    if len(matrix) != matrix.shape[1] or (matrix - matrix.T).abs().max() > allowed:
        raise InputError(f"operator, of shape {tuple(matrix.shape)}, is not symmetric.")
    return _Dense(matrix / 2 + matrix.T / 2)
