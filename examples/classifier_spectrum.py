"""The Hessian spectrum of a deep classifier, trained by Adam on scikit-learn's digits."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import beoskit as bk

torch.manual_seed(0)
images, classes = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(classes))
model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(5):
    for x, y in DataLoader(data, batch_size=128, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

hessian = bk.Hessian(model, DataLoader(data, batch_size=1000), loss="cross_entropy")
trace = bk.estimate_trace(hessian)
for_adam = hessian.preconditioned(bk.adaptive_preconditioner(model, optimizer))
print("top eigenvalues:", bk.top_eigenpairs(hessian, 5).values)
print(f"trace: {trace.value:.2f} ± {trace.standard_error:.2f}")
print(f"sharpness as Adam meets it: {bk.top_eigenpairs(for_adam).values.item():.0f}")
bk.spectral_density(hessian, steps=40, probes=4).plot().figure.savefig("spectrum.png", dpi=150)
