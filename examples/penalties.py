"""Train on noisy labels with each penalty, and see what it does to the error on clean ones."""

import torch
from torch.nn.functional import mse_loss

import beoskit as bk

rng = torch.Generator().manual_seed(0)
teacher = bk.QuadraticTeacher.random(5, seed=0)
x, fresh = (bk.Ball(5).sample(n, seed=rng) for n in (100, 2000))
y = bk.add_noise(teacher(x), seed=rng)

penalties = {
    "none": lambda net: 0,
    "path norm": lambda net: 0.01 * bk.path_norm(net, differentiable=True),
    "weighted path norm": lambda net: 3 * bk.weighted_path_norm(net, x, differentiable=True),
    "sharpness": lambda net: 0.3 * bk.sharpness(net, x, y, differentiable=True).value,
}
errors = {}
for name, penalty in penalties.items():
    net = bk.TwoLayerReLU.random(5, 64, seed=0)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.03)
    for _ in range(150):
        optimizer.zero_grad()
        (mse_loss(net(x), y) / 2 + penalty(net)).backward()
        optimizer.step()
    errors[name] = mse_loss(net(fresh), teacher(fresh)).item()
    print(f"{name:>18}: training MSE {mse_loss(net(x), y):.2f}, clean MSE {errors[name]:.2f}")
