"""Prints a table of docs/accuracy.md: how closely each flow follows descent on digits."""

import warnings

import torch
from sklearn.datasets import load_digits
from torch import nn

import beoskit as bk

STEPS, ROWS, WINDOW = 300, 500, 50
# The activation, the loss, the step size, and whether to start at the edge.
CASES = [
    (nn.Tanh, "half_sse", 0.5, True),
    (nn.GELU, "half_sse", 0.7, True),
    (nn.Tanh, "half_sse", 0.5, False),
    (nn.Tanh, "half_sse", 0.7, True),
    (nn.GELU, "half_sse", 1.0, True),
    (nn.GELU, "cross_entropy", 1.5, True),
    (nn.ReLU, "half_sse", 0.5, True),
]


def digits():
    images, classes = (torch.tensor(part[:ROWS]) for part in load_digits(return_X_y=True))
    return ((images - images.mean(0)) / images.std()).float(), torch.eye(10)[classes]


def perceptron(activation):
    torch.manual_seed(0)
    layers = [nn.Linear(64, 32), activation(), nn.Linear(32, 32), activation()]
    return nn.Sequential(*layers, nn.Linear(32, 10))


def descend(model, x, y, loss, optimizer):
    optimizer.zero_grad()
    if loss == "cross_entropy":
        nn.functional.cross_entropy(model(x), y).backward()
    else:
        ((model(x) - y).square().sum(1).mean() / 2).backward()
    optimizer.step()


def descend_to_edge(model, x, y, loss, lr):
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    while bk.sharpness(model, x, y, loss=loss) < 2 / lr:
        descend(model, x, y, loss, optimizer)


def main():
    warnings.filterwarnings("ignore", "The model or its loss has kinks")
    x, y = digits()
    print("activation, loss, lr, from the edge, rank, central, gradient, error of the loss")
    for activation, loss, lr, from_edge in CASES:
        model = perceptron(activation)
        if from_edge:
            descend_to_edge(model, x, y, loss, lr)
        central, gradient = (
            flow(model, x, y, lr=lr, steps=STEPS, loss=loss, compare=True).history
            for flow in (bk.central_flow, bk.gradient_flow)
        )
        means = central[1:].groupby((central.step - 1) // WINDOW).mean()
        error = (means.predicted_loss / means.gd_loss - 1).abs().max()
        print(
            f"{activation.__name__}, {loss}, {lr}, {from_edge}, {central['rank'].max()}, "
            f"{central.distance.iloc[-1]:.3f}, {gradient.distance.iloc[-1]:.3f}, {error:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
