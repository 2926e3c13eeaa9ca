"""The interface of a loss and its derivatives, whether the kernels or autograd compute them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit.linalg.operator import SymmetricOperator


class Problem(ABC):
    """A model's loss on some data, as a function of a flat vector of its trainable parameters.

    The vector is ordered and signed as the objective's variables. A problem is of the model as it
    was when the problem was made, and leaves the user's as it finds it.
    """

    backend: str
    """What does the work: the kernels of "cpu", "cuda" or "torch", or else "autograd"."""
    reason: str
    """Why that backend was chosen, in words."""
    device: torch.device

    @property
    @abstractmethod
    def theta(self) -> Tensor:
        """The model's trainable parameters, as one vector."""

    @abstractmethod
    def minibatches(
        self, size: int | None, count: int, rng: np.random.Generator
    ) -> Iterator["Problem"]:
        """Yield the problems of random batches: of `size` rows, or an `Objective`'s own."""

    @abstractmethod
    def value(self, theta: Tensor | None = None) -> float:
        """Return the loss at `theta`, or at the model's parameters, from a forward pass alone."""

    @abstractmethod
    def value_and_gradient(self, theta: Tensor | None = None) -> tuple[float, Tensor]:
        """Return the loss and its gradient at `theta`, or at the model's parameters."""

    def hessian_and_gradient(self) -> tuple[SymmetricOperator, Tensor]:
        """Return the Hessian and the gradient at the model's parameters."""
        return self.hessian(), self.value_and_gradient()[1]

    def gradient_with_dropout(self, theta: Tensor, draws: dict[str, Any]) -> Tensor | None:
        """Return the gradient with dropout on, from these generator states, or None."""
        return None

    @abstractmethod
    def hessian(
        self, theta: Tensor | None = None, *, gauss_newton: bool = False
    ) -> SymmetricOperator:
        """Return the Hessian at `theta`, or at the model's parameters."""

    @abstractmethod
    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Return the gradient of u_iᵀ H u_j at `theta`, for the fixed vectors u in `rows`.

        There is a row for each i ≤ j, in the order of `triu_indices`.
        """

    @abstractmethod
    def kinks(self) -> set[str]:
        """Name the operations at which a derivative jumps. No derivative includes those jumps."""

    def other_variables(self) -> list[Tensor]:
        """Return the tensors outside `theta` that require a gradient and affect the loss."""
        return []


def random_rows(
    rows: int, size: int | None, count: int, rng: np.random.Generator
) -> Iterator[Tensor]:
    """Yield the numbers of `size` different rows, for each of `count` batches."""
    for _ in range(count):
        yield torch.from_numpy(rng.choice(rows, min(size or rows, rows), replace=False))
