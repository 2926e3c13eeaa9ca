"""What the worst stable network fits, what the search for hyperplanes gains, and its time.

`python benchmarks/worst_case.py` prints its figures for docs/accuracy.md and performance.md.
"""

import time

import numpy as np
import torch

import beoskit as bk

DRAWS = 8
LAWS = {
    "1 line": bk.BallMixture.random(10, m=1, components=1, seed=0),
    "4 lines": bk.BallMixture.random(10, m=1, components=4, seed=0),
    "20 lines": bk.BallMixture.random(10, m=1, components=20, seed=0),
    "A ball, d = 3": bk.Ball(3),
    "The sphere": bk.Sphere(10),
}


def noise(n, seed):
    return torch.randn(n, generator=torch.Generator().manual_seed(seed)).sign()


def fitted(x, y, **options):
    network = bk.worst_stable(x, y, **options)
    assert bk.certify(network, x, y, lr=options["lr"], prove=True).below_edge
    return (network.predict(x) * y).mean().item()


def cell(law, lr):
    draws = [(law.sample(200, seed=seed), noise(200, seed)) for seed in range(DRAWS)]
    means = [np.mean([fitted(*d, lr=lr, directions=count) for d in draws]) for count in (None, 0)]
    return "{:.2f} ({:.2f})".format(*means)


def main():
    print("| Noise fitted | η = 1 | η = 0.4 | η = 0.05 |\n|---|---|---|---|")
    for name, law in LAWS.items():
        print(f"| {name} | {' | '.join(cell(law, lr) for lr in (1, 0.4, 0.05))} |", flush=True)
    print("\n| n, d, on 20 lines | Seconds |\n|---|---|")
    for n, dim in [(200, 10), (1000, 50), (2000, 50)]:
        x = bk.BallMixture.random(dim, m=1, components=20, seed=0).sample(n, seed=0)
        start = time.perf_counter()
        bk.worst_stable(x, noise(n, 0), lr=0.4)
        print(f"| {n}, {dim} | {time.perf_counter() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()
