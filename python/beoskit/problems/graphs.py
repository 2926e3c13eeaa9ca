"""The graphs that multiply a vector by a Hessian or a Gauss-Newton matrix.

Each is made of vector-Jacobian products, from either `torch.func.vjp` or `plain_vjp`.
"""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

Parts: TypeAlias = tuple[Tensor, ...]
Map: TypeAlias = Callable[[Parts], Parts]
Vjp: TypeAlias = Callable[[Map, Parts], tuple[Parts, Map]]
"""Returns a function's value at a point, and the product with its Jacobian's transpose there."""


def hessian_graph(vjp: Vjp, model: Map, loss: Map, theta: Parts) -> Map:
    """Return the product with the Hessian of loss(model(θ))."""
    return vjp(gradient_of(loss, model, vjp), theta)[1]


def gauss_newton_graph(vjp: Vjp, model: Map, loss: Map, theta: Parts) -> Map:
    """Return the product with Jᵀ(∇²loss)J, for the model's Jacobian J."""
    outputs, pull = vjp(model, theta)
    push = transposed(vjp, pull, outputs)
    bend = vjp(_gradient(vjp, loss), outputs)[1]
    return lambda vector: pull(bend(push(vector)))


def functional_vjp(function: Map, point: Parts) -> tuple[Parts, Map]:
    """Under `vmap`, this saves the copies that matmul makes of tensors that require grad."""
    value, pull, *_ = torch.func.vjp(function, point)
    return value, lambda weights: pull(weights)[0]


def plain_vjp(function: Map, point: Parts) -> tuple[Parts, Map]:
    """Unlike `torch.func`, this follows whatever autograd can, and it is quicker for one vector."""
    inputs = tuple(p if p.requires_grad else p.detach().requires_grad_() for p in point)
    value = function(inputs)

    def pull(weights: Parts) -> Parts:
        pairs = [pair for pair in zip(value, weights, strict=True) if pair[0].requires_grad]
        if not pairs:
            return tuple(map(torch.zeros_like, inputs))
        varying, factors = zip(*pairs, strict=True)
        return torch.autograd.grad(
            varying,
            inputs,
            factors,
            retain_graph=True,
            create_graph=torch.is_grad_enabled(),
            materialize_grads=True,
        )

    return value, pull


def composed(loss: Map, model: Map) -> Map:
    """Return θ ↦ loss(model(θ))."""
    return lambda theta: loss(model(theta))


def gradient_of(loss: Map, model: Map, vjp: Vjp = plain_vjp) -> Map:
    """Return the gradient of loss(model(θ)) as a function."""
    return _gradient(vjp, composed(loss, model))


def transposed(vjp: Vjp, pull: Map, outputs: Parts) -> Map:
    """Return v ↦ Jv, which is the derivative of u ↦ Jᵀu along v."""
    return vjp(pull, tuple(map(torch.zeros_like, outputs)))[1]


def for_rows(multiply: Map) -> Map:
    """Return the same product for many vectors, stacked along a first axis."""

    def multiply_rows(rows: Parts) -> Parts:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # vmap then loops
            products: Parts = torch.vmap(multiply)(rows)
        return products

    return multiply_rows


def saved_bytes(model: Map, theta: Parts) -> int:
    """Return the size of what a forward pass keeps for the backward one."""
    sizes = []

    def count(tensor: Tensor) -> Tensor:
        sizes.append(tensor.numel() * tensor.element_size())
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        plain_vjp(model, theta)
    return sum(sizes)


def _gradient(vjp: Vjp, function: Map) -> Map:
    def gradient(point: Parts) -> Parts:
        value, pull = vjp(function, point)
        return pull(tuple(map(torch.ones_like, value)))

    return gradient
