"""A convolution and a dense network of one size, on noisy images, both at the edge of stability.

    python examples/patches_or_images.py t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz [STEPS]

The files are Fashion-MNIST's, or any others with grey images and a class for each.
"""

import math
import sys
from collections.abc import Callable

import pandas as pd
import torch
from torch import Tensor, nn

import beoskit as bk

ROWS, SIDE, PATCH, NEURONS, LR = 128, 14, 3, 32, 0.3
FILTERS = NEURONS * (SIDE**2 + 2) // (PATCH**2 + 2)  # for as many parameters

data = bk.read_dataset(sys.argv[1], labels=sys.argv[2])
steps = int(sys.argv[3]) if sys.argv[3:] else 4000
side = math.isqrt(data.x.shape[1])
images = nn.functional.adaptive_avg_pool2d(data.x.float().view(-1, 1, side, side), SIDE)
images = (images - images.mean()) / images.std()
labels = (data.y % 2).float() * 2 - 1


def dense(x: Tensor) -> tuple[nn.Module, Tensor, Tensor]:
    """Return a network, its inputs, and the points that its neurons see."""
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(SIDE**2, NEURONS), nn.ReLU(), nn.Linear(NEURONS, 1)
    )
    return model, x / SIDE, x.flatten(1) / SIDE


def convolution(x: Tensor) -> tuple[nn.Module, Tensor, Tensor]:
    """Return what `dense` does."""
    layers = nn.Conv2d(1, FILTERS, PATCH), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(FILTERS, 1))
    return model, x / PATCH, bk.patches(x, PATCH).flatten(0, 1) / PATCH


def measure(build: Callable, seed: int) -> dict:
    """Each network's inputs are scaled so that what a neuron sees has an RMS norm of about 1."""
    torch.manual_seed(seed)
    rows = torch.randperm(len(images))[:ROWS]
    clean, noise = labels[rows], torch.randn(ROWS)
    model, x, seen = build(images[rows])
    noisy, plain = (
        bk.train(model, x, y, lr=LR, steps=steps, warmup=200, sharpness_every=251)
        for y in (clean + noise, clean)
    )
    change = (noisy.network(x) - plain.network(x)).detach()[:, 0]
    sample = seen[torch.randperm(len(seen))[:ROWS]]
    return {
        "network": build.__name__,
        "parameters": sum(part.numel() for part in model.parameters()),
        "edge ratio": noisy.history.edge_ratio[steps // 2 :].mean(),
        "noise fitted": (change @ noise / (noise @ noise)).item(),
        "nearest": bk.hull_distance(sample).nearest.mean().item(),
        "hull": bk.hull_distance(sample).value.mean().item(),
        "g": bk.scan_halfspaces(seen, 0.5, directions=1000, kind="data").g.mean.item(),
        "active": bk.activation_rates(noisy.network, x).mean().item(),
    }


runs = pd.DataFrame([measure(build, seed) for build in (dense, convolution) for seed in range(3)])
print(runs.round(3).to_string(index=False))
