"""How often the eigen-solver reports a sharpness more than 1% low, on Hessians that are hard.

`python benchmarks/misses.py [STARTS]` prints a row for each Hessian and way of searching.
"""

import sys
from functools import partial

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import beoskit as bk
from beoskit.linalg.operator import as_operator


def spectrum(top, rest):
    """Return a matrix with these eigenvalues, in a random basis."""
    values = torch.cat([torch.tensor(top), rest]).double()
    rng = torch.Generator().manual_seed(0)
    axes = torch.linalg.qr(torch.randn(len(values), len(values), generator=rng).double()).Q
    return axes * values @ axes.T


def dense(model, x, y, **options):
    hessian = bk.Hessian(model, x, y, **options)
    return (hessian @ torch.eye(hessian.shape[0])).double()


def two_layers():
    x = bk.Sphere(5).sample(60, seed=0)
    y = bk.add_noise(x[:, 0], seed=0)
    run = bk.train(bk.TwoLayerReLU.random(5, 64, seed=0), x, y, lr=0.4, steps=3000)
    return dense(run.network, x, y)


def tanh_on_digits():
    digits = load_digits()
    x = nn.functional.avg_pool2d(torch.tensor(digits.images[:300, None]).float() / 16, 2).flatten(1)
    y = nn.functional.one_hot(torch.tensor(digits.target[:300])).float()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 10))
    x = 3 * (x - x.mean(0))
    run = bk.train(model, x, y, lr=0.9, steps=1500, loss="half_sse")
    return dense(run.network, x, y, loss="half_sse")


HESSIANS = {
    "two outliers, 12% apart": partial(spectrum, [1, 0.88], torch.linspace(0, 0.01, 398)),
    "two outliers, 1.1% apart": partial(spectrum, [1, 0.989], torch.linspace(0, 0.01, 398)),
    "1.1% above 399 equal ones": partial(spectrum, [1.0], torch.full([399], 0.989)),
    "1.1% above an even spread": partial(spectrum, [1.0], torch.linspace(-0.3, 0.989, 399)),
    "two ReLU layers at the edge": two_layers,
    "tanh on digits at the edge": tanh_on_digits,
}


def count_misses(matrix, starts, **options):
    operator, top = as_operator(matrix.float()), torch.linalg.eigvalsh(matrix)[-1].item()
    found = [bk.top_eigenpairs(operator, seed=seed, **options) for seed in range(starts)]
    lows = np.array([1 - each.values[0].item() / top for each in found])
    return (lows > 0.01).sum(), lows.max(), np.mean([each.products for each in found])


def main(starts=10_000):
    print("| Hessian | Search | Over 1% low | The lowest | Products |\n|---|---|---|---|---|")
    for name, make in HESSIANS.items():
        matrix = make()
        second = torch.linalg.eigh(matrix).eigenvectors[:, -2]
        searches = {"a history's": {"tol": 1e-3}, "from the second eigenvector": {"start": second}}
        for search, options in searches.items():
            misses, lowest, products = count_misses(matrix, starts, **options)
            row = f"{misses:,} of {starts:,} | {lowest:.2%} | {products:.1f}"
            print(f"| {name} | {search} | {row} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(*map(int, sys.argv[1:]))
