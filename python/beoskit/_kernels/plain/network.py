"""The network's outputs, mask products and Hessian products. M is the activation mask."""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import Curvature, Points
from beoskit._kernels.plain import masks
from beoskit._kernels.plain.arithmetic import Total, batched_product, offsets, product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.sides import ExactSides
from beoskit._kernels.plain.tiles import items_in_tile, slices


def split(theta: Tensor, dim: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return views of w, b, v and β in a vector of parameters, or in each row of a matrix."""
    width = theta.shape[-1] // (dim + 2)
    w, b, v, beta = theta.split([width * dim, width, width, 1], -1)
    return w.unflatten(-1, (width, dim)), b, v, beta


def project(points: Points, theta: Tensor, outputs: Tensor, mask: Tensor | None) -> None:
    """Find the outputs v·relu(w x − b) + β, and M unless `mask` is None."""
    data = Centred(points)
    w, b, v, beta = split(theta, data.dim)
    neurons = ExactSides(data, w, b)
    for tile in data.tiles(len(w)):
        activations = neurons.values(tile).relu_()
        outputs[tile] = to_float64(product(v[None], activations)[0]) + to_float64(beta)
        if mask is not None:
            masks.write(mask, tile, activations > 0)


def mask_product(points: Points, mask: Tensor, weights: Tensor, sums: Tensor) -> None:
    """Find mask @ (weights[:, None] * [x, −1])."""
    data, total = Centred(points), Total()
    for tile in data.tiles(len(sums)):
        weighted = weights[tile, None] * data.rows[tile]
        total.add(product(masks.read(mask, tile, sums.dtype), weighted))
    data.uncentre(sums.copy_(cast_like(total.value, sums)))


def group_sums(points: Points, theta: Tensor, sums: Tensor) -> None:
    """Find the mean of M[k, i] [x_i, −1] over each of some groups of neighbouring points."""
    data = Centred(points)
    w, b, _, _ = split(theta, data.dim)
    neurons, size = ExactSides(data, w, b), data.n // sums.shape[2]
    at_once = max(items_in_tile(max(len(w), data.dim), w) // size, 1)
    for groups in slices(sums.shape[2], at_once):
        count, total = groups.stop - groups.start, Total()
        # Whole groups make a tile, or else a part of one does.
        for part in slices(size, size if at_once > 1 else items_in_tile(max(len(w), data.dim), w)):
            tile = slice(groups.start * size + part.start, (groups.stop - 1) * size + part.stop)
            bits = neurons.values(tile).gt_(0).view(len(w), count, -1).transpose(0, 1)
            total.add(batched_product(bits, data.rows[tile].view(count, -1, data.dim + 1)))
        sums[:, :, groups] = cast_like(data.uncentre(total.value) / size, sums).permute(1, 2, 0)


def gradient(points: Points, theta: Tensor, mask: Tensor, slopes: Tensor, result: Tensor) -> None:
    """Find the mean of slopes[i] ∇f(x_i)."""
    n, dim = points.x.shape
    (w, b, v, _), (w_part, b_part, v_part, beta_part) = split(theta, dim), split(result, dim)
    sums = theta.new_empty((len(w), dim + 1))
    mask_product(points, mask, slopes / n, sums)
    w_part.copy_(v[:, None] * sums[:, :-1])
    b_part.copy_(v * sums[:, -1])
    v_part.copy_((w * sums[:, :-1]).sum(1) + b * sums[:, -1])
    beta_part.copy_(slopes.mean())


def hessian_product(curvature: Curvature, vectors: Tensor, products: Tensor) -> None:
    """Multiply each row of `vectors` by the Hessian. HessianJob has the formulas."""
    data = Centred(curvature.points)
    w, b, v, _ = split(curvature.theta, data.dim)
    neurons = torch.cat([w, cast_like(offsets(w, b, data.centre), w)[:, None]], 1)
    group = items_in_tile(len(curvature.theta), vectors)
    for first in range(0, len(vectors), group):
        d_w, d_b, d_v, d_beta = split(vectors[first : first + group], data.dim)
        d_neurons = torch.cat([d_w, (d_b - (d_w * data.centre).sum(2))[..., None]], 2)
        tangents = d_neurons.mul_(v[:, None]).addcmul_(d_v[..., None], neurons)
        sums, mean = _through_the_mask(data, curvature.by_neuron, tangents, d_beta)

        coupling = curvature.coupling
        w_part, b_part, v_part, beta_part = split(products[first : first + group], data.dim)
        coupled = (d_w * coupling[:, :-1]).sum(2) + d_b * coupling[:, -1]
        v_part.copy_((sums * neurons).sum(2) + coupled)
        hidden = data.uncentre(sums).mul_(v[:, None]).addcmul_(d_v[..., None], coupling)
        w_part.copy_(hidden[..., :-1])
        b_part.copy_(hidden[..., -1])
        beta_part.copy_(mean)
    products.mul_(curvature.scale)


def _through_the_mask(
    data: Centred, mask: Tensor, tangents: Tensor, d_beta: Tensor
) -> tuple[Tensor, Tensor]:
    """Return S = M (s x̃)/n and the mean of s, for each output change s_i = x̃_i·(Mᵀ A)_i + dβ."""
    count, width, columns = tangents.shape
    side_by_side = tangents.transpose(0, 1).flatten(1)
    sums, total = Total(), Total()
    for tile in data.tiles(max(width, count * columns)):
        active, x = masks.read(mask, tile, tangents.dtype), data.rows[tile, None]
        changes = product(active.T, side_by_side).view(-1, count, columns).mul_(x).sum(2) + d_beta.T
        sums.add(product(active, (changes[..., None] * x).flatten(1)))
        total.add(changes.T.contiguous().sum(1, keepdim=True))
    means = cast_like(sums.value.div_(data.n), tangents).view(width, count, columns)
    return means.transpose(0, 1), cast_like(total.value / data.n, tangents)
