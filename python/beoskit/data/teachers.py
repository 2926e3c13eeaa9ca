"""Functions that label inputs."""

from typing import Self

import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, convert, working_dtype
from beoskit._base.checks import positive_number, whole_number
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator


class QuadraticTeacher:
    """The function x ↦ xᵀAx, for a (d, d) matrix A.

    >>> QuadraticTeacher([[1.0, 2.0], [0.0, 3.0]])([[1.0, 1.0]]).tolist()
    [6.0]
    """

    def __init__(self, matrix: ArrayLike) -> None:
        given = as_matrix("matrix", matrix)
        if given.shape[0] != given.shape[1]:
            raise InputError(f"matrix must be square, not {tuple(given.shape)}.")
        self.matrix = convert("matrix", given, torch.float64, torch.device("cpu")).clone()

    @classmethod
    def random(cls, dim: int, *, seed: int = 0) -> Self:
        """Draw each entry of A from N(0, 1), as in the paper's experiment."""
        dim = whole_number("dim", dim)
        return cls(generator(seed, "teacher").standard_normal((dim, dim)))

    def __call__(self, x: ArrayLike) -> Tensor:
        """Label (n, d) inputs, without noise."""
        x = as_matrix("x", x, len(self.matrix))
        wide = convert("x", x, torch.float64, x.device)
        labels: Tensor = (wide @ self.matrix.to(x.device) * wide).sum(1).to(working_dtype(x))
        return labels


def add_noise(labels: Tensor, std: float = 1.0, *, seed: int = 0) -> Tensor:
    """Return `labels` plus independent N(0, std²) noise."""
    noise = generator(seed, "noise").normal(
        0, positive_number("std", std, or_zero=True), labels.shape
    )
    return labels + torch.from_numpy(noise).to(labels.device, working_dtype(labels))
