"""The inputs that every contender gets."""

import copy
import functools
import time
from typing import NamedTuple

import torch

import beoskit as bk


class Shape(NamedTuple):
    n: int
    dim: int
    width: int
    dtype: torch.dtype = torch.float32

    @property
    def matmul_flops(self):
        return 2 * self.n * (self.dim + 1) * self.width


PAPER, PAPER_LR = Shape(2000, 50, 1024), 0.4
IMAGES = Shape(1000, 784, 1024)
OTHER_SHAPES = {
    "small": Shape(128, 5, 512),
    "d = 1": Shape(2000, 1, 1024),
    "wide": Shape(10_000, 784, 1024),
    "tall": Shape(10**6, 10, 256),
    "float64": PAPER._replace(dtype=torch.float64),
}


def problem(shape, device, density=None, after=0):
    """Return the paper's network and data at this shape, with biases that give the density.

    The network is as it is `after` so many steps of the paper's run.
    """
    x = (bk.Sphere if shape.dim > 1 else bk.Ball)(shape.dim).sample(
        shape.n, dtype=shape.dtype, seed=0
    )
    y = bk.add_noise(bk.QuadraticTeacher.random(shape.dim, seed=0)(x), seed=0)
    network = bk.TwoLayerReLU.random(shape.dim, shape.width, dtype=shape.dtype, seed=0)
    if after:
        network = copy.deepcopy(trained(shape, after))
    if density is not None:
        # In the widest gap nearby, so that no contender's rounding decides a side.
        ranked = (x[:2000] @ network.w.detach().T).sort(0, descending=True).values
        near = ranked[round(density * len(ranked)) - 4 :][:8]
        gap = near.diff(dim=0).argmin(0, keepdim=True)
        network.b.detach().copy_((near.gather(0, gap) + near.gather(0, gap + 1))[0] / 2)
    return network.to(device), x.to(device), y.to(device)


@functools.cache
def trained(shape, steps):
    return bk.train(*problem(shape, "cpu"), lr=PAPER_LR, steps=steps, loss="mse").network


def hyperplanes(shape, count, device):
    u = bk.Sphere(shape.dim).sample(count, seed=1, dtype=shape.dtype)
    t = 0.3 * bk.Ball(1).sample(count, seed=2, dtype=shape.dtype)[:, 0]
    return u.to(device), t.to(device)


def seconds_of(call):
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_seconds(call, rounds=3):
    return min(seconds_of(call) for _ in range(rounds))


def times_for(call, seconds):
    """Return the times of as many calls as fill `seconds`."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        times.append(seconds_of(call))
    return times


def unit_vectors(network, count, seed=0):
    """Return (count, P) directions in parameter space."""
    size = sum(p.numel() for p in network.parameters())
    return bk.Sphere(size).sample(count, seed=seed, dtype=network.w.dtype).to(network.w.device)
