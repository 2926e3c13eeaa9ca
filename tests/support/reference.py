"""Plain twins of the kernels, in float64 on the CPU."""

import functools
from fractions import Fraction
from types import SimpleNamespace

import torch
from torch.nn.utils import parameters_to_vector


def wide(tensor):
    return torch.as_tensor(
        tensor.cpu() if torch.is_tensor(tensor) else tensor, dtype=torch.float64
    ).detach()


def side_values(x, u, t):
    """Return (Q, n) values with the sign of the definition: fused multiply-adds, then minus t."""
    x, u, t = wide(x), wide(u), wide(t).expand(len(u))
    values = u @ x.T - t[:, None]
    doubtful = values.abs() <= 1e-12 * (u.abs() @ x.abs().T)
    q, i = doubtful.nonzero().T
    pairs = zip(map(tuple, u[q].tolist()), map(tuple, x[i].tolist()), strict=True)
    values[q, i] = wide([fused_dot(*pair) for pair in pairs]) - t[q]
    return values


@functools.lru_cache(maxsize=4096)
def fused_dot(u, x):
    total = 0.0
    for a, b in zip(u, x, strict=True):
        total = float(Fraction(a) * Fraction(b) + Fraction(total))
    return total


def unpack(mask, inner):
    """Return a packed mask as booleans, once its padding is known to be zero."""
    bits = (mask.cpu().T[:, :, None] >> torch.arange(64) & 1).flatten(1).bool()
    assert not bits[:, inner:].any()
    return bits[:, :inner]


def pack(bits):
    padded = torch.nn.functional.pad(bits.long(), (0, -bits.shape[1] % 64))
    return (padded.unflatten(1, (-1, 64)) << torch.arange(64)).sum(2).T.contiguous()


def outputs(theta, network, x):
    """Return f(x) as a function of the flat parameters, with the definition's active set."""
    width, dim = network.w.shape
    w, b, v, beta = theta.split([width * dim, width, width, len(theta) - width * (dim + 2)])
    active = side_values(x, w.view(width, dim), b).T > 0
    return ((wide(x) @ w.view(width, dim).T - b) * active) @ v + beta.sum()


def flat(network):
    return wide(parameters_to_vector(network.parameters()))


def half_mse(theta, network, x, y):
    return (outputs(theta, network, x) - wide(y)).square().mean() / 2


def gradient(network, x, y):
    theta = flat(network).requires_grad_()
    return torch.autograd.grad(half_mse(theta, network, x, y), theta)[0]


def hessian_operator(network, x, y):
    """Return the function that multiplies the columns of a matrix by autograd's Hessian."""
    theta = flat(network).requires_grad_()
    (slope,) = torch.autograd.grad(half_mse(theta, network, x, y), theta, create_graph=True)

    def multiply(vectors):
        products = [
            torch.autograd.grad(slope, theta, v, retain_graph=True) for v in wide(vectors).T
        ]
        return torch.stack([product for (product,) in products], 1)

    return multiply


def hessian(network, x, y):
    return hessian_operator(network, x, y)(torch.eye(len(flat(network))))


def curvature(network, x, y):
    """Return the mask, the coupling and the sizes of the Hessian's terms."""
    x, w, b, v = map(wide, (x, network.w, network.b, network.v))
    active, residuals = side_values(x, w, b) > 0, outputs(flat(network), network, x) - wide(y)
    coupling = (active * residuals) @ torch.cat([x, -x.new_ones(len(x), 1)], 1) / len(x)
    rates = active.double().mean(1)
    offsets = b - w @ x.mean(0)
    z = (w.square() @ x.var(0, correction=0) + offsets.square()).sqrt()
    sizes = {
        "v_squares": rates @ v.square(),
        "z_squares": rates @ z.square(),
        "products": rates @ (v.abs() * z),
        "weight": max(w.norm(dim=1).max(), offsets.abs().max(), v.abs().max()),
        "radius": x.norm() / len(x) ** 0.5,
        "residual": residuals.norm() / len(x) ** 0.5,
    }
    return active, coupling, {name: size.item() for name, size in sizes.items()}


def norm_from_below(multiply, size):
    vector = torch.ones(size, 1)
    for _ in range(5):
        vector = multiply(vector / vector.norm().clamp(min=1e-300))
    return vector.norm().item()


def halfspace_side(x, u, t):
    """Return the statistics of the open side u . x > t."""
    x = wide(x)
    values = side_values(x, u, t)
    inside = (values > 0).double()
    count = inside.sum(1)
    margin = values.relu().mean(1) / wide(u).norm(dim=1)
    mean = inside @ x / count[:, None]
    g = (count / len(x) * margin * (1 + mean.square().sum(1)).sqrt()).where(count > 0, 0)
    return SimpleNamespace(count=count.long(), margin=margin, mean=mean, g=g)


def halfspace_weight(x, u, t):
    return torch.minimum(halfspace_side(x, u, t).g, halfspace_side(x, -u, -wide(t)).g)
