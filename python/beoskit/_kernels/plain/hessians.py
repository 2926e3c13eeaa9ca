"""What a Hessian is prepared from. CurvatureJob has the formulas."""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import Curvature
from beoskit._kernels.plain import masks
from beoskit._kernels.plain.arithmetic import Total, lengths, offsets
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.network import mask_product, project, split


def curvature(out: Curvature, labels: Tensor) -> None:
    """Fill the masks, the coupling and the sizes."""
    data = Centred(out.points)
    residuals = out.sizes.new_empty(data.n)
    project(out.points, out.theta, residuals, out.by_neuron)
    residuals -= to_float64(labels)
    mask_product(out.points, out.by_neuron, cast_like(residuals / data.n, labels), out.coupling)
    masks.transpose(out.by_neuron, out.by_point)

    w, b, v, _ = split(out.theta, data.dim)
    squares, active = Total(), Total()
    for tile in data.tiles(len(w)):
        squares.add(to_float64(data.rows[tile, :-1]).square().sum(0))
        active.add(masks.count(out.by_neuron, tile))
    variances, rates, v = squares.value / data.n, active.value / data.n, to_float64(v)
    biases = offsets(w, b, data.centre)
    z_squares = to_float64(w).square() @ variances + biases.square()
    sizes = [
        rates @ v.square(),
        rates @ z_squares,
        rates @ (v.abs() * z_squares.sqrt()),
        torch.cat([lengths(w), biases, v]).abs().max(),
        (variances.sum() + lengths(data.centre).square()).sqrt(),
        residuals.square().mean().sqrt(),
    ]
    torch.stack(sizes, out=out.sizes)
