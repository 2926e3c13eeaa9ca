"""Sharpness from any peer's Hessian products, by a fixed number of Lanczos steps."""

from functools import partial

import torch

from workloads import unit_vectors

STEPS = range(2, 40)


def sharpness(hessian_products, network, x, y, steps, replayed=lambda call: call, seed=0):
    products = partial(hessian_products, network, x, y)
    return from_start(products, unit_vectors(network, 1, seed), steps, replayed)


def from_start(products, start, steps, replayed=lambda call: call):
    """Nothing waits for the device until the last step, so `replayed` can make one graph of all."""

    def recurrence():
        vector, overlap, entries = start.clone(), 0, []
        multiply = products(vector)
        for _ in range(steps):
            rest = multiply() - overlap
            diagonal = rest[0] @ vector[0]
            length = rest.addcmul_(vector, diagonal, value=-1).norm()
            entries += [diagonal, length]
            overlap = length * vector
            torch.div(rest, length, out=vector)
        return torch.stack(entries)

    run = replayed(recurrence)

    def solve():
        entries = run().cpu()
        return torch.linalg.eigvalsh(entries[::2].diag() + entries[1:-1:2].diag(-1))[-1].item()

    return solve
