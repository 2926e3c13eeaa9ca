"""Five optimizers at the edge, on scikit-learn's digits. It may be given a number of steps."""

import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

import beoskit as bk

images, classes = (torch.tensor(part[:1000]) for part in load_digits(return_X_y=True))
x, y = (images - images.mean(0)) / images.std(), nn.functional.one_hot(classes)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10))


def muon(parameters: list[torch.Tensor], lr: float) -> torch.optim.Optimizer:
    """Return Muon on the matrices, which are all that it takes."""
    return torch.optim.Muon([part for part in parameters if part.ndim == 2], lr, weight_decay=0)


steps, ax, runs = int(sys.argv[1]) if sys.argv[1:] else 2000, None, {}
for label, rule in {
    **({"Muon": {"lr": 0.02, "optimizer": muon}} if hasattr(torch.optim, "Muon") else {}),
    "Gradient descent": {"lr": 0.2},
    "Momentum 0.5": {"lr": 0.3, "momentum": 0.5},
    "Adam": {"lr": 0.003, "optimizer": torch.optim.Adam},
    "SGD, batches of 32": {"lr": 0.4, "batch_size": 32},
}.items():
    runs[label] = bk.train(model, x, y, steps=steps, loss="half_sse", sharpness_every=25, **rule)
    ax = runs[label].plot(ax, label=label)
    late = runs[label].history[steps // 2 :].filter(["edge_ratio", "bounce"])
    print(label, late.quantile([0.05, 0.5, 0.95]).round(2).to_dict("list"))
ax.set_ylim(-0.05, 1.6)
ax.figure.savefig("edge.png")
