"""Small models, and their Hessians by float64 differences of the user's own gradient."""

import torch
from torch import nn

from support.problems import normal

X, Y = normal(12, 3, seed=0), normal(12, seed=1)
CLASSES = torch.arange(12) % 2


def mlp(*middle, outputs=1):
    model = nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, outputs))
    return seeded(model)


def seeded(model):
    with torch.no_grad():
        for seed, part in enumerate(model.double().parameters()):
            part.copy_(normal(*part.shape, seed=seed) / 2)
    return model


def mse(outputs, y):
    return (outputs.view_as(y) - y).square().mean()


def true_hessian(model, value, step=1e-6):
    """`value()` is the loss as the user's own loop has it. `model` may be a list of tensors."""
    parts = model if isinstance(model, list) else [p for p in model.parameters() if p.requires_grad]

    def gradient(entries, index, shift):
        kept = entries[index].item()
        entries[index] = kept + shift
        slopes = torch.autograd.grad(value(), parts, materialize_grads=True)
        entries[index] = kept
        return torch.cat([slope.to_dense().flatten() for slope in slopes])

    rows = [
        gradient(part.data.view(-1), index, step) - gradient(part.data.view(-1), index, -step)
        for part in parts
        for index in range(part.numel())
    ]
    return torch.stack(rows) / (2 * step)


def assert_is(operator, expected, tolerance=1e-6):
    found = operator @ torch.eye(len(expected))
    assert found.dist(expected) <= tolerance * expected.norm()
    assert (operator @ torch.eye(len(expected))[0]).dist(expected[0]) <= tolerance * expected.norm()


def top(matrix):
    return torch.linalg.eigvalsh(matrix)[-1].item()
