"""A Krylov decomposition that can grow in any direction and from several vectors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import cast_like, float64_device
from beoskit._base.errors import NotFiniteError
from beoskit._kernels import ops
from beoskit.linalg.operator import SymmetricOperator

NOT_FINITE = (
    "A Hessian-vector product is NaN or has overflowed. Look for a root, norm or logarithm of zero "
    "in the model or the loss. Otherwise rescale the data, or use float64."
)
# A restart works on strips of the basis, so that it needs no second one.
_COLUMNS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Ritz:
    """The best eigenpairs within the multiplied part of the basis, largest first."""

    values: np.ndarray
    vectors: np.ndarray
    """Columns of coefficients on the multiplied rows."""
    leaks: np.ndarray
    """Column i is the residual of pair i, as coefficients on the pending rows."""
    residuals: list[float]
    """The length of each pair's residual."""


class KrylovSpace:
    """Orthonormal rows: `done` that have been multiplied, then `pending` that have not.

    The product of every multiplied row lies in the span of all the rows, so residuals cost no
    further products. With one pending row this is Lanczos with full reorthogonalisation.

    A product that is new only within rounding adds no row, unless the space is `thorough`. Such a
    remainder may still hold an eigenvector that the basis lacks.
    """

    def __init__(
        self, operator: SymmetricOperator, capacity: int, *, thorough: bool = False
    ) -> None:
        self._operator, self._is_thorough = operator, thorough
        # A basis that spans everything needs one more row, to find that a product adds nothing.
        shape = (capacity + (capacity >= operator.shape[0]), operator.shape[0])
        with torch.inference_mode(False):  # autograd's products are written into it
            self._rows = torch.empty(shape, dtype=operator.dtype, device=operator.device)
        self._limits = torch.finfo(operator.dtype)
        # Column j holds the coefficients of row j's product.
        self._projection = np.zeros((capacity, capacity))
        self._ahead: list[list[float]] = []
        """The coefficients of the rows that Lanczos's method has filled beyond the pending one."""
        self.done = 0
        self.pending = 0
        self.products = 0

    def add(self, vector: Tensor) -> np.ndarray:
        """Append whatever is new in `vector` as a pending row, and return its coefficients."""
        self._rows[self.done + self.pending] = vector
        self._ahead.clear()
        return self._take_spare_row(self._orthogonalize_spare_row())

    def _orthogonalize_spare_row(self) -> list[float]:
        return ops.orthogonalize(self._rows[: self.done + self.pending + 1]).tolist()

    def _take_spare_row(self, found: list[float]) -> np.ndarray:
        size = self.done + self.pending
        if not all(map(math.isfinite, found)):
            raise NotFiniteError(NOT_FINITE)
        limits = self._limits
        rounding = 4 * limits.eps * max(map(abs, found))
        is_new = found[-1] > limits.tiny / limits.eps and size < self._operator.shape[0]
        if is_new and found[-1] <= rounding:
            self._ahead.clear()
            is_new = self._is_thorough and self._orthogonalize_spare_row()[-1] > 1 / 2
        if is_new:
            self.pending += 1
            size += 1
        coefficients = np.zeros(len(self._projection))
        coefficients[:size] = found[:size]
        return coefficients

    def expand(self, *, expected: int = 1) -> None:
        """Multiply the first pending row.

        `expected` is how many such steps the caller means to take in a row. They are worked out
        together, which changes no bit. Those that are not asked for after all are dropped.
        """
        row, spare = self.done, self.done + self.pending
        if self.pending > 1:
            self._operator._multiply_into(self._rows[row : row + 1], self._rows[spare : spare + 1])
            found = self._orthogonalize_spare_row()
        else:
            if not self._ahead:
                basis = self._rows[: spare + max(expected, self._operator._steps_ahead)]
                self._ahead = self._operator._lanczos(basis, len(basis) - spare)
            found = self._ahead.pop(0)[: spare + 1]
        self.products += 1
        self.done += 1
        self.pending -= 1
        self._projection[:, row] = self._take_spare_row(found)

    @staticmethod
    def expand_together(spaces: "list[KrylovSpace]", steps: int) -> None:
        """Take Lanczos steps in several spaces of one operator, with their products batched."""
        bases = [space._rows[: space.done + 1 + steps] for space in spaces]
        found = spaces[0]._operator._lanczos_together(bases, steps)
        for space, ahead in zip(spaces, found, strict=True):
            space._ahead = ahead
            while space._ahead and space.pending > 0:
                space.expand()

    def ritz(self) -> Ritz:
        """Solve the projected eigenproblem."""
        square = self._projection[: self.done, : self.done]
        # torch's LAPACK shares its threads with the kernels; NumPy's would spin against them.
        # Only the lower triangle is read. Its zeros are exact, so tiny leaks keep their size.
        solved = torch.linalg.eigh(torch.from_numpy(square))
        values, vectors = solved.eigenvalues.numpy()[::-1], solved.eigenvectors.numpy()[:, ::-1]
        leaks = self._projection[self.pending_rows, : self.done] @ vectors
        return Ritz(values, vectors, leaks, [math.hypot(*leak) for leak in leaks.T.tolist()])

    def vectors(self, coefficients: np.ndarray) -> Tensor:
        """Return one row for each column of coefficients on the multiplied rows."""
        return ops.combine(self._as_coefficients(coefficients.T), self._rows[: self.done])

    def shrink(self, ritz: Ritz, keep: int) -> None:
        """Replace the multiplied rows by the leading Ritz vectors."""
        old, new = self.pending_rows, slice(keep, keep + self.pending)
        coefficients = self._as_coefficients(ritz.vectors[:, :keep].T)
        for columns in self._rows.split(_COLUMNS_AT_ONCE, 1):
            columns[:keep] = ops.combine(coefficients, columns[: self.done].contiguous())
            columns[new] = columns[old].clone()
        self._projection[:] = 0
        self._projection[:keep, :keep] = np.diag(ritz.values[:keep])
        self._projection[new, :keep] = ritz.leaks[:, :keep]
        self.done = keep
        self._ahead.clear()

    @property
    def pending_rows(self) -> slice:
        """Where the rows are that have not been multiplied."""
        return slice(self.done, self.done + self.pending)

    def turn_first_to(self, direction: np.ndarray) -> np.ndarray:
        """Reflect the pending rows to make this combination the first. Return the normal n.

        The reflection is I − nnᵀ.
        """
        normal: np.ndarray = direction / np.hypot.reduce(direction)
        normal[0] += np.copysign(1, normal[0])
        normal *= np.sqrt(2) / np.linalg.norm(normal)
        pending = self.pending_rows
        rows, column = self._rows[pending], self._as_coefficients(normal[:, None])
        rows -= cast_like(column, rows) * ops.combine(column.view(1, -1), rows)
        self._projection[pending] -= np.outer(normal, normal @ self._projection[pending])
        return normal

    def _as_coefficients(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.copy()).to(float64_device(self._rows.device))
