"""The inputs that every contender gets."""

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


PAPER = Shape(2000, 50, 1024)
OTHER_SHAPES = {
    "small": Shape(128, 5, 512),
    "d = 1": Shape(2000, 1, 1024),
    "wide": Shape(10_000, 784, 1024),
    "tall": Shape(10**6, 10, 256),
    "float64": PAPER._replace(dtype=torch.float64),
}


def problem(shape, device, density=None):
    """Return the paper's network and data at this shape, with biases that give the density."""
    x = (bk.Sphere if shape.dim > 1 else bk.Ball)(shape.dim).sample(shape.n, dtype=shape.dtype)
    y = bk.add_noise(bk.QuadraticTeacher.random(shape.dim)(x))
    network = bk.TwoLayerReLU.random(shape.dim, shape.width, dtype=shape.dtype)
    if density is not None:
        # In the widest gap nearby, so that no contender's rounding decides a side.
        ranked = (x[:2000] @ network.w.detach().T).sort(0, descending=True).values
        near = ranked[round(density * len(ranked)) - 4 :][:8]
        gap = near.diff(dim=0).argmin(0, keepdim=True)
        network.b.detach().copy_((near.gather(0, gap) + near.gather(0, gap + 1))[0] / 2)
    return network.to(device), x.to(device), y.to(device)


def hyperplanes(shape, count, device):
    u = bk.Sphere(shape.dim).sample(count, seed=1, dtype=shape.dtype)
    t = 0.3 * bk.Ball(1).sample(count, seed=2, dtype=shape.dtype)[:, 0]
    return u.to(device), t.to(device)


def finished(call):
    """Return a version of `call` that waits for the GPU."""

    def call_and_wait():
        answer = call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return answer

    return call_and_wait


def best_seconds(call, rounds=3):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        finished(call)()
        times.append(time.perf_counter() - start)
    return min(times)


def unit_vectors(network, count):
    """Return (count, P) directions in parameter space."""
    size = sum(p.numel() for p in network.parameters())
    return bk.Sphere(size).sample(count, dtype=network.w.dtype).to(network.w.device)
