"""The closed forms as `torch.mm` calls on reused buffers.

No call waits for the device, so each can be captured as a CUDA graph. With `compiled`, the repeated
part goes through `torch.compile`, and has no buffers: the compiler would copy each result to them.
"""

import torch


def compile_if(compiled):
    return torch.compile(dynamic=False, fullgraph=True) if compiled else lambda function: function


def buffers(like, compiled, *shapes):
    return [None if compiled else like.new_empty(shape) for shape in shapes]


def extended(x):
    return torch.cat([x, -x.new_ones(len(x), 1)], 1)


def unpacked(network):
    w, b, v, beta = (p.detach().clone() for p in network.parameters())
    return torch.cat([w, b[:, None]], 1), v, beta


def descent(network, x, y, lr, steps, compiled=False):
    points, width, rate = extended(x), network.width, 2 * lr / len(x)
    n, columns = points.shape
    for_z, for_weighted, for_sums = buffers(x, compiled, (n, width), (n, columns), (columns, width))

    def forward(w, v, beta):
        z = torch.mm(points, w, out=for_z).relu_()
        return z, torch.addmv(beta - y, z, v)

    @compile_if(compiled)
    def step(w, v, beta):
        z, r = forward(w, v, beta)
        sums = torch.mm(torch.mul(points, r[:, None], out=for_weighted).T, z.gt_(0), out=for_sums)
        v_slope = torch.linalg.vecdot(w, sums, dim=0)
        w.addcmul_(sums, v, value=-rate)
        v.sub_(v_slope, alpha=rate)
        beta.sub_(r.sum(), alpha=rate)

    def descend():
        w, v, beta = unpacked(network)
        w = w.T.contiguous()  # BLAS is quicker with the long side last
        for _ in range(steps):
            step(w, v, beta)
        return forward(w, v, beta)[1].square().mean()

    return descend


def hessian_products(network, x, y, vectors, compiled=False):
    """The mask is kept as floats, and all the vectors share each matrix product."""
    points, (w, v, beta) = extended(x), unpacked(network)
    (n, columns), width, count = points.shape, network.width, len(vectors)
    z = (points @ w.T).relu_()
    coupling = z.sign().T @ (points * (z @ v + beta - y)[:, None]) * (2 / n)
    mask = z.gt_(0)
    by_point, by_neuron = buffers(x, compiled, (n, count, columns), (width, count, columns))

    def product(mask, dense, out):
        out = None if out is None else out.flatten(1)
        return torch.mm(mask, dense.flatten(1), out=out).view(-1, count, columns)

    @compile_if(compiled)
    def multiply():
        d_w, d_b, d_v, d_beta = vectors.split([width * (columns - 1), width, width, 1], 1)
        d_w = torch.cat([d_w.view(count, width, -1), d_b[:, :, None]], 2).transpose(0, 1)
        d_v = d_v.T[:, :, None]
        change = torch.mul(d_w, v[:, None, None], out=by_neuron).addcmul_(d_v, w[:, None])
        s = (product(mask, change, by_point).mul_(points[:, None]).sum(2) + d_beta.T) * (2 / n)
        sums = product(mask.T, torch.mul(s[:, :, None], points[:, None], out=by_point), by_neuron)
        v_part = (sums * w[:, None]).addcmul_(d_w, coupling[:, None]).sum(2)
        w_part = sums.mul_(v[:, None, None]).addcmul_(d_v, coupling[:, None]).transpose(0, 1)
        return torch.cat(
            [w_part[..., :-1].flatten(1), w_part[..., -1], v_part.T, s.sum(0)[:, None]], 1
        )

    return multiply


def halfspace_weights(x, u, t, chunk, compiled=False):
    """Two matrix products a chunk. The lower side is the rest, so ties are not handled."""
    points = extended(x)
    total, (z,) = points.sum(0), buffers(x, compiled, (chunk, len(x)))

    def one_side(planes, sums):
        count = -sums[:, -1]
        distance = torch.linalg.vecdot(planes, sums).abs()
        return distance * (count.square() + sums[:, :-1].square().sum(1)).sqrt() / len(x) ** 2

    @compile_if(compiled)
    def weigh(u, t):
        planes = torch.cat([u, t[:, None]], 1)
        upper = torch.mm(planes, points.T, out=None if compiled else z[: len(u)]).gt_(0) @ points
        return torch.minimum(one_side(planes, upper), one_side(planes, total - upper))

    return lambda: torch.cat(list(map(weigh, u.split(chunk), t.split(chunk))))
