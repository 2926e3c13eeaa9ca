"""What everything above asks of a loss, without knowing what works it out."""

from abc import ABC, abstractmethod

from torch import Tensor

from beoskit.linalg.operator import SymmetricOperator

NOTHING_TO_TRAIN = "The model has no trainable parameters. Unfreeze at least one."


class LossOperator(SymmetricOperator):
    """A Hessian, or its Gauss-Newton part."""

    @abstractmethod
    def diagonal(self) -> Tensor:
        """Return the exact diagonal in float64."""


class Problem(ABC):
    """A model's loss on some data, as a function of a flat vector of its trainable parameters.

    The vector is ordered and signed as `model.parameters()`. A problem holds its own copy of the
    model as it was, and never changes the user's.
    """

    backend: str
    """What does the work: the kernels of "cpu", "cuda" or "torch", or else "autograd"."""
    reason: str
    """Why that does it, in words."""

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many rows of data there are."""

    @property
    @abstractmethod
    def theta(self) -> Tensor:
        """The model's own vector."""

    @abstractmethod
    def on_rows(self, rows: Tensor) -> "Problem":
        """Return the problem of one batch: the rows with these numbers, which are on the host."""

    @abstractmethod
    def value(self, theta: Tensor) -> float:
        """Return the loss at any vector, from a forward pass alone."""

    @abstractmethod
    def value_and_gradient(self, theta: Tensor) -> tuple[float, Tensor]:
        """Return the loss and its gradient at any vector."""

    @abstractmethod
    def hessian(self, theta: Tensor | None = None, *, gauss_newton: bool = False) -> LossOperator:
        """Return the Hessian at any vector, or else at the model's own."""

    @abstractmethod
    def third_derivatives(self, theta: Tensor, rows: Tensor) -> Tensor:
        """Return the gradient of u_iᵀ H u_j at any vector, for fixed rows u.

        There is a row for each i ≤ j, in the order of `triu_indices`.
        """

    @abstractmethod
    def kinks(self) -> set[str]:
        """Name the operations at which the loss's derivatives jump. They leave those jumps out."""

    @abstractmethod
    def other_variables(self) -> list[Tensor]:
        """Return what requires a gradient in the model, loss or penalty, but is not in `theta`."""
