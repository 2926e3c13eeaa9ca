"""The central flow beside gradient descent, on digits: python central_flow.py [STEPS]."""

import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

import beoskit as bk

torch.manual_seed(0)
images, classes = (torch.tensor(part[:500]) for part in load_digits(return_X_y=True))
x, y = ((images - images.mean(0)) / images.std()).float(), torch.eye(10)[classes]
model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 10))

options = {"lr": 0.5, "loss": "half_sse"}
model = bk.train(model, x, y, steps=132, **options).network  # by then the sharpness is 2/lr

options |= {"steps": int(sys.argv[1]) if sys.argv[1:] else 300, "compare": True, "progress": True}
central = bk.central_flow(model, x, y, **options)
gradient = bk.gradient_flow(model, x, y, **options)
print(central.history.tail())
gradient.plot(central.plot()).figure.savefig("central_flow.png", dpi=200)
