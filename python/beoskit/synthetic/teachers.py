"""Functions that label inputs. Any callable from (n, d) to (n,) can stand in for one."""

import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_data, as_matrix, as_tensor, host_array, working_dtype
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.devices import move_to
from beoskit._base.errors import InputError
from beoskit._base.randomness import Seed, generator, unit_vectors
from beoskit.network import TwoLayerReLU, as_network
from beoskit.two_layer.weights import Weights


class _Teacher(ABC):
    """Labels on the CPU, and without BLAS, whose bits depend on the number of threads."""

    dim: int

    def __call__(self, x: ArrayLike) -> Tensor:
        """Label the (n, d) inputs `x`, without noise."""
        points = as_data("x", x, self.dim)
        return points.new_tensor(self._label(host_array("x", points)))

    @abstractmethod
    def _label(self, x: np.ndarray) -> np.ndarray: ...


class QuadraticTeacher(_Teacher):
    """The function x ↦ xᵀAx, for a (d, d) `matrix` A.

    >>> QuadraticTeacher([[1.0, 2.0], [0.0, 3.0]])([[1.0, 1.0]]).tolist()
    [6.0]
    """

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = torch.from_numpy(host_array("matrix", as_matrix("matrix", matrix)))
        self.dim = len(self.matrix)
        if self.matrix.shape[1] != self.dim:
            raise InputError(f"matrix must be square, not {tuple(self.matrix.shape)}.")

    @classmethod
    def random(cls, dim: int, *, seed: Seed | None = None) -> Self:
        """Draw each entry of A from N(0, 1), as in the paper's experiment.

        Parameters:
            dim: The number of features.
            seed: A number or a generator. The default advances torch's global generator.
        """
        dim = whole_number("dim", dim)
        what = f"A quadratic teacher in {dim:,} dimensions"
        require_memory(24 * dim * dim, what, "Use a linear or ReLU teacher.")
        return cls(generator(seed, "teacher").standard_normal((dim, dim)))

    def _label(self, x: np.ndarray) -> np.ndarray:
        labels: np.ndarray = np.einsum(
            "ik,ik->i", np.einsum("ij,jk->ik", x, self.matrix.numpy()), x
        )
        return labels


class LinearTeacher(_Teacher):
    """The function x ↦ a·x, for a (d,) `slope` a."""

    def __init__(self, slope: ArrayLike) -> None:
        self.slope = torch.from_numpy(host_array("slope", as_tensor("slope", slope)))
        if self.slope.ndim != 1:
            raise InputError(f"slope must have shape (d,), not {tuple(self.slope.shape)}.")
        self.dim = len(self.slope)

    @classmethod
    def random(cls, dim: int, *, seed: Seed | None = None) -> Self:
        """Draw each entry of a from N(0, 1), so that labels on the sphere have variance near 1.

        Parameters:
            dim: The number of features.
            seed: A number or a generator. The default advances torch's global generator.
        """
        return cls(generator(seed, "teacher").standard_normal(whole_number("dim", dim)))

    def _label(self, x: np.ndarray) -> np.ndarray:
        labels: np.ndarray = np.einsum("ij,j->i", x, self.slope.numpy())
        return labels


class ReLUTeacher(_Teacher):
    """The function that a two-layer ReLU `network` computes now."""

    def __init__(self, network: TwoLayerReLU) -> None:
        self.network = as_network(Weights.of(network)).cpu().double()
        self.dim = self.network.dim

    @classmethod
    def random(cls, dim: int, *, width: int = 16, seed: Seed | None = None) -> Self:
        """Draw neurons with ‖w‖ = √dim and |b| < 1, so that labels on the sphere are of size 1.

        Parameters:
            dim: The number of features.
            width: The number of neurons.
            seed: A number or a generator. The default advances torch's global generator.
        """
        dim, width = whole_number("dim", dim), whole_number("width", width)
        rng = generator(seed, "teacher")
        w, b = math.sqrt(dim) * unit_vectors(rng, width, dim), rng.uniform(-1, 1, width)
        return cls(TwoLayerReLU(w, b, rng.choice([-1, 1], width) * math.sqrt(3 / width)))

    def _label(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(x).numpy()


def add_noise(labels: ArrayLike, std: float = 1.0, *, seed: Seed | None = None) -> Tensor:
    """Return labels plus independent normal noise.

    Parameters:
        labels: The clean labels, of any shape.
        std: The standard deviation of the noise.
        seed: A number or a generator. The default advances torch's global generator.
    """
    clean, std = as_tensor("labels", labels), positive_number("std", std, or_zero=True)
    noise = generator(seed, "noise").normal(0, std, clean.shape)
    added = move_to(torch.from_numpy(noise), working_dtype(clean), clean.device)
    return clean.to(added.device) + added
