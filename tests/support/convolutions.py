"""Two-layer convolutions, as users write them."""

import torch
from torch import nn

from support.problems import normal


def pooled(convolution, outputs=3, bias=True):
    pool = nn.AdaptiveAvgPool1d if isinstance(convolution, nn.Conv1d) else nn.AdaptiveAvgPool2d
    head = nn.Linear(convolution.out_channels, outputs, bias)
    model = nn.Sequential(convolution, nn.ReLU(), pool(1), nn.Flatten(), head).double()
    with torch.no_grad():
        for seed, part in enumerate(model.parameters()):
            part.copy_(normal(*part.shape, seed=seed) / 2)
    return model


def small(outputs=3):
    return pooled(nn.Conv2d(2, 4, 2), outputs)


IMAGES, TARGETS = normal(9, 2, 5, 6, seed=10), normal(9, 3, seed=11)
CLASSES = TARGETS.argmax(1)
