"""The paper's network as one flat vector, which is how the kernels take it."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Self

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike, as_matrix, as_tensor, as_vector, convert, working_dtype
from beoskit._base.errors import InputError
from beoskit._base.threads import PROCESS_STATE
from beoskit.two_layer.description import TwoLayer, require_two_layer


@dataclass(frozen=True)
class Weights:
    """A checked copy of a network's parameters, in the flat form that the kernels take."""

    theta: Tensor
    """w, b, v and β end to end; β is 0 where the network has none."""
    dim: int
    adds_bias: bool
    """Whether the model's own parameter is −b, as in `nn.Linear`."""
    has_hidden_bias: bool
    has_output_bias: bool
    trainable: tuple[bool, ...]
    """For each of w, b, v and β."""
    flattens: bool
    """Whether the model begins with `nn.Flatten`."""

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        """Copy the model's present parameters."""
        with PROCESS_STATE:  # another thread may have borrowed the model
            return cls._of(require_two_layer(model))

    @classmethod
    def _of(cls, network: TwoLayer) -> Self:
        if not network.is_dense_scalar:
            fault = "is a convolution" if network.window else "has more than one output"
            raise InputError(f"This needs a dense network with one output, but the model {fault}.")
        w, b, v, beta = network.parts
        parts = {
            "w": w,
            "b": w.new_zeros(len(w)) if b is None else b,
            "v": v,
            "beta": w.new_zeros(()) if beta is None else beta,
        }
        dtype = working_dtype(*parts.values())
        theta = torch.cat([part.detach().to(w.device, dtype).flatten() for part in parts.values()])
        if not math.isfinite(theta.sum()):
            for name, part in parts.items():
                convert(f"The network's {name}", part.detach(), dtype, w.device)
        trainable = tuple(part.requires_grad for part in parts.values())
        adds_bias, flattens = network.adds_bias, network.flattens
        weights = cls(
            theta, w.shape[1], adds_bias, b is not None, beta is not None, trainable, flattens
        )
        if adds_bias:
            weights.split()[1].neg_()
        return weights

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.theta) // (self.dim + 2)

    def split(self, flat: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return views of w, b, v and β, in `theta` or in a vector laid out like it."""
        w, b, v, beta = self._parts(self.theta if flat is None else flat)
        return w.view(self.width, self.dim), b, v, beta

    def from_model_vectors(self, vectors: Tensor, frozen: Tensor | None = None) -> Tensor:
        """Lay out (..., P) vectors of the model's trainable parameters like `theta`.

        The other entries are those of `frozen`, or zero. It may return `vectors` itself.
        """
        if all(self.trainable) and not self.adds_bias:
            return vectors
        shape = (*vectors.shape[:-1], len(self.theta))
        full = vectors.new_zeros(shape) if frozen is None else frozen.expand(shape).clone()
        own = self._trainable_parts(full)
        for part, given in zip(own, vectors.split([p.shape[-1] for p in own], -1), strict=True):
            part.copy_(given)
        return self._negate_bias(full)

    def to_model_vectors(self, full: Tensor, *, signed: bool = True) -> Tensor:
        """Convert vectors laid out like `theta` to the model's order. It may write to `full`."""
        full = self._negate_bias(full) if signed else full
        return full if all(self.trainable) else torch.cat(self._trainable_parts(full), -1)

    def _parts(self, full: Tensor) -> tuple[Tensor, ...]:
        parts: tuple[Tensor, ...] = full.split_with_sizes(
            [self.width * self.dim, self.width, self.width, 1], -1
        )
        return parts

    def _trainable_parts(self, full: Tensor) -> list[Tensor]:
        return list(compress(self._parts(full), self.trainable))

    def _negate_bias(self, full: Tensor) -> Tensor:
        if self.adds_bias and self.trainable[1]:
            self._parts(full)[1].neg_()
        return full

    def inputs(self, x: ArrayLike, name: str = "x") -> Tensor:
        """Return `x` as (n, d) inputs to this network."""
        x = as_tensor(name, x)
        x = x.flatten(1) if self.flattens and x.ndim > 2 else x
        return convert(name, as_matrix(name, x, self.dim), self.theta.dtype, self.theta.device)

    def labels(self, y: ArrayLike, x: Tensor, name: str = "y") -> Tensor:
        """Return `y` as the (n,) labels of the inputs `x`."""
        return convert(name, as_vector(name, y, len(x), "row of x"), x.dtype, x.device)
