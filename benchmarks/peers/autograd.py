"""PyTorch as most researchers write it."""

import torch
from torch import nn


def sequential(network):
    model = nn.Sequential(
        nn.Linear(network.dim, network.width), nn.ReLU(), nn.Linear(network.width, 1)
    )
    w, b, v, beta = network.parameters()
    model.to(w.device, w.dtype).load_state_dict(
        {"0.weight": w, "0.bias": -b, "2.weight": v[None], "2.bias": beta[None]}
    )
    return model


def mse(model, x, y):
    return nn.functional.mse_loss(model(x).view_as(y), y)


def descent(network, x, y, lr, steps, loss_of=mse):
    return loop(sequential(network), x, y, lr, steps, loss_of)


def loop(model, x, y, lr, steps, loss_of=mse):
    start = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)

    def descend():
        model.load_state_dict(start)
        for _ in range(steps):
            optimizer.zero_grad()
            loss_of(model, x, y).backward()
            optimizer.step()
        return mse(model, x, y).item()

    return descend


def compiled_descent(network, x, y, lr, steps):
    return descent(network, x, y, lr, steps, torch.compile(mse))


def hessian_products(network, x, y, vectors):
    """The graph of the gradient is built once and kept."""
    parameters = [p.detach().clone().requires_grad_() for p in network.parameters()]
    w, b, v, beta = parameters
    loss = nn.functional.mse_loss(torch.addmm(-b, x, w.T).relu() @ v + beta, y)
    gradient = torch.autograd.grad(loss, parameters, create_graph=True)
    sizes = [p.numel() for p in parameters]

    def multiply(vector):
        parts = [part.view_as(p) for part, p in zip(vector.split(sizes), parameters, strict=True)]
        products = torch.autograd.grad(gradient, parameters, parts, retain_graph=True)
        return torch.cat([product.flatten() for product in products])

    return lambda: torch.stack([multiply(vector) for vector in vectors])


def halfspace_weights(x, u, t, chunk):
    """The definition, a chunk of unit directions at a time."""

    def one_side(z):
        inside = (z > 0).to(x.dtype)
        count = inside.sum(1)
        mean = inside @ x / count.clamp(min=1)[:, None]
        return count / len(x) * z.relu().mean(1) * (1 + mean.square().sum(1)).sqrt()

    def weigh(u, t):
        z = u @ x.T - t[:, None]
        return torch.minimum(one_side(z), one_side(-z))

    return lambda: torch.cat(list(map(weigh, u.split(chunk), t.split(chunk))))
