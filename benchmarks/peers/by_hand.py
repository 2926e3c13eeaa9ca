"""The closed forms as `torch.mm` calls on reused buffers."""

import torch


def extended(x):
    return torch.cat([x, -x.new_ones(len(x), 1)], 1)


def unpacked(network):
    w, b, v, beta = (p.detach().clone() for p in network.parameters())
    return torch.cat([w, b[:, None]], 1), v, beta


def descent(network, x, y, lr, steps):
    points = extended(x)
    z = x.new_empty(len(x), network.width)
    weighted, sums = torch.empty_like(points), x.new_empty(points.shape[1], network.width)

    def residuals(w, v, beta):
        return torch.addmv(beta - y, torch.mm(points, w, out=z).relu_(), v)

    def descend():
        w, v, beta = unpacked(network)
        w, rate = w.T.contiguous(), 2 * lr / len(x)  # BLAS is quicker with the long side last
        for _ in range(steps):
            r = residuals(w, v, beta)
            torch.mm(torch.mul(points, r[:, None], out=weighted).T, z.gt_(0), out=sums)
            v_slope = torch.linalg.vecdot(w, sums, dim=0)
            w.addcmul_(sums, v, value=-rate)
            v.sub_(v_slope, alpha=rate)
            beta.sub_(r.sum(), alpha=rate)
        return residuals(w, v, beta).square().mean().item()

    return descend


def hessian_products(network, x, y, vectors):
    """The mask is kept as floats, and all the vectors share each matrix product."""
    points, (w, v, beta) = extended(x), unpacked(network)
    (n, columns), width, count = points.shape, network.width, len(vectors)
    z = (points @ w.T).relu_()
    coupling = z.sign().T @ (points * (z @ v + beta - y)[:, None]) * (2 / n)
    mask = z.gt_(0)
    by_point, by_neuron = x.new_empty(n, count, columns), x.new_empty(width, count, columns)

    def multiply():
        d_w, d_b, d_v, d_beta = vectors.split([width * (columns - 1), width, width, 1], 1)
        d_w = torch.cat([d_w.view(count, width, -1), d_b[:, :, None]], 2).transpose(0, 1)
        d_v = d_v.T[:, :, None]
        torch.mul(d_w, v[:, None, None], out=by_neuron).addcmul_(d_v, w[:, None])
        torch.mm(mask, by_neuron.view(width, -1), out=by_point.view(n, -1))
        s = (by_point.mul_(points[:, None]).sum(2) + d_beta.T) * (2 / n)
        torch.mul(s[:, :, None], points[:, None], out=by_point)
        torch.mm(mask.T, by_point.view(n, -1), out=by_neuron.view(width, -1))
        v_part = (by_neuron * w[:, None]).addcmul_(d_w, coupling[:, None]).sum(2)
        w_part = by_neuron.mul_(v[:, None, None]).addcmul_(d_v, coupling[:, None]).transpose(0, 1)
        return torch.cat(
            [w_part[..., :-1].flatten(1), w_part[..., -1], v_part.T, s.sum(0)[:, None]], 1
        )

    return multiply


def halfspace_weights(x, u, t, chunk):
    """Two matrix products a chunk. The lower side is the rest, so ties are not handled."""
    points = extended(x)
    total, z = points.sum(0), x.new_empty(chunk, len(x))

    def one_side(planes, sums):
        count = -sums[:, -1]
        distance = torch.linalg.vecdot(planes, sums).abs()
        return distance * (count.square() + sums[:, :-1].square().sum(1)).sqrt() / len(x) ** 2

    def weigh(u, t):
        planes = torch.cat([u, t[:, None]], 1)
        upper = torch.mm(planes, points.T, out=z[: len(u)]).gt_(0) @ points
        return torch.minimum(one_side(planes, upper), one_side(planes, total - upper))

    return lambda: torch.cat(list(map(weigh, u.split(chunk), t.split(chunk))))
