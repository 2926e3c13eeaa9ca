"""Inputs that many tests share."""

from typing import NamedTuple

import torch
from hypothesis import strategies as st

import beoskit as bk
from beoskit.linalg.operator import SymmetricOperator

AXES = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]]
ORIGIN_AND_AXES = [[0.0, 0.0]] * 3 + AXES

seeds = st.integers(0, 2**16)
counts = st.sampled_from([1, 2, 21, 63, 64, 65, 130, 257])
dims = st.sampled_from([1, 2, 3, 15, 16, 21, 50, 63, 64, 65, 130])


class Problem(NamedTuple):
    network: bk.TwoLayerReLU
    x: torch.Tensor
    y: torch.Tensor


def normal(*shape, seed, dtype=torch.float64, device="cpu"):
    rng = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=rng, dtype=torch.float64).to(device, dtype)


def problem(x, y, w, b, v, beta=0.0, *, dtype=torch.float64, device="cpu"):
    x, y, w, b, v = (torch.as_tensor(a, dtype=dtype, device=device) for a in (x, y, w, b, v))
    return Problem(bk.TwoLayerReLU(w, b, v, beta), x, y)


def random_problem(n, dim, width, *, seed=0, bias=0.0, beta=0.3, **placement):
    """Return a network with about half its neurons active, or fewer as `bias` grows."""
    x, y = normal(n, dim, seed=seed) / dim**0.5, normal(n, seed=seed + 1)
    w, b = normal(width, dim, seed=seed + 2), normal(width, seed=seed + 3) / 2 + bias
    return problem(x, y, w, b, normal(width, seed=seed + 4) / width**0.5, beta, **placement)


def four_spikes(*, b=1.0, beta=0.0, **placement):
    """Return a network whose spectrum is 1.75, then 0.75 three times, then zeros."""
    return problem(AXES, [1] * 4, 2 * torch.tensor(AXES), [b] * 4, [1] * 4, beta, **placement)


def one_neuron(label, **placement):
    return problem([[1, 0]], [label], [[1, 0]], [0], [1], **placement)


def paper_mixture(n=2000, **options):
    return bk.BallMixture.random(50, m=1, components=20, seed=0).sample(n, **{"seed": 0} | options)


class Apply(torch.nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self, x)


class Diagonal(SymmetricOperator):
    def __init__(self, values):
        super().__init__(len(values), values.dtype, values.device)
        self.values = values

    def _multiply_rows(self, rows):
        return rows * self.values
