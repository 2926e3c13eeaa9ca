"""Watch your own training loop reach the edge of stability. It takes the two marked lines."""

import torch
from torch import nn

import beoskit as bk

torch.manual_seed(0)
x = nn.functional.normalize(torch.randn(200, 10))
y = (3 * x[:, :1]).sin() + torch.randn(200, 1)
model = nn.Sequential(nn.Linear(10, 64), nn.ReLU(), nn.Linear(64, 1))
criterion = nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

monitor = bk.SharpnessMonitor(model, x, y, loss=criterion, optimizer=optimizer)  # one
for _ in range(2000):
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
    monitor.step()  # two

print(monitor.history.tail())
monitor.plot().figure.savefig("sharpness.png", dpi=150)
