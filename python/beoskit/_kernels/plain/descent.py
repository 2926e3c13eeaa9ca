"""Gradient descent: one projection and one mask product a step."""

import math

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import DescentJob, StepRule
from beoskit._kernels.plain.arithmetic import Total, product
from beoskit._kernels.plain.centred import Centred
from beoskit._kernels.plain.network import split
from beoskit._kernels.plain.sides import ExactSides


def descend(
    objective: DescentJob, theta: Tensor, velocity: Tensor, rates: Tensor, records: Tensor
) -> None:
    """Record the loss and the gradient's norm, then step. Stop once either is not finite."""
    data, rule = Centred(objective.points), objective.rule
    parts = zip(split(theta, data.dim), split(velocity, data.dim), strict=True)
    moving = {index: pair for index, pair in enumerate(parts) if objective.trainable[index]}
    for step, rate in enumerate(rates.tolist()):
        loss, gradient = _loss_and_gradient(objective, data, theta)
        norm = torch.stack([to_float64(gradient[index]).norm() for index in moving]).norm()
        records[step] = torch.stack([loss, norm])
        found = records[step].tolist()
        if not all(map(math.isfinite, found)):
            return
        clipped = rule.clip / found[1] if found[1] > rule.clip else 1
        for index, (parameter, speed) in moving.items():
            parameter.sub_(rate * _slope(rule, clipped * gradient[index], parameter, speed))


def _loss_and_gradient(
    objective: DescentJob, data: Centred, theta: Tensor
) -> tuple[Tensor, list[Tensor]]:
    w, b, v, beta = split(theta, data.dim)
    neurons, residuals, total = ExactSides(data, w, b), beta - objective.labels, Total()
    for tile in data.tiles(len(w)):
        activations = neurons.values(tile).relu_()
        residuals[tile] += product(v[None], activations)[0]
        total.add(product(activations.gt_(0), residuals[tile, None] * data.rows[tile]))

    share, residuals = objective.scale / data.n, to_float64(residuals)
    sums = cast_like(total.value.mul_(share), theta)
    d_v = (neurons.rows * sums).sum(1)
    hidden = data.uncentre(sums).mul_(v[:, None])
    d_beta = cast_like(share * residuals.sum(0, keepdim=True), theta)
    return share / 2 * residuals.square().sum(), [hidden[:, :-1], hidden[:, -1], d_v, d_beta]


def _slope(rule: StepRule, gradient: Tensor, parameter: Tensor, velocity: Tensor) -> Tensor:
    """Return what `torch.optim.SGD` steps against, and update the velocity."""
    slope = gradient.add_(parameter, alpha=rule.weight_decay)
    if rule.momentum == 0:
        return slope
    velocity.mul_(rule.momentum).add_(slope)
    return slope.add_(velocity, alpha=rule.momentum) if rule.nesterov else velocity
