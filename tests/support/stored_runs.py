"""The runs whose checkpoints are in stored/version2. They draw nothing, and must never change."""

import torch
from torch import nn

import beoskit as bk
from support.paths import STORED

DATA = bk.read_dataset(STORED / "table.csv", "y")
ADAM = {"optimizer": torch.optim.Adam}
CHECKPOINTED = {
    "kernels": lambda: (two_layers(), {"momentum": 0.5, "top_k": 2}),
    "adam_on_kernels": lambda: (two_layers(), ADAM),
    "flattening": lambda: ([nn.Flatten(), *two_layers()], {}),
    "minibatches": lambda: (
        [nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.25), nn.Linear(4, 1)],
        {**ADAM, "batch_size": 5},
    ),
    "critical": lambda: (two_layers(), {"optimizer": torch.optim.Adagrad}),
}


def two_layers():
    return [nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)]


def checkpointed_run(name, steps, checkpoint, **more):
    layers, options = CHECKPOINTED[name]()
    model = nn.Sequential(*layers).double()
    size = sum(part.numel() for part in model.parameters())
    nn.utils.vector_to_parameters(torch.arange(size).double().cos() / 2, model.parameters())
    options |= {"lr": 0.01, "steps": steps, "sharpness_every": 1, "checkpoint": checkpoint}
    return bk.train(model, DATA.x, DATA.y, **options, **more)
