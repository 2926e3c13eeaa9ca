"""The graphs that multiply a vector by a Hessian, a Gauss-Newton matrix or a third derivative.

Each is made of vector-Jacobian products, from either `torch.func.vjp` or `plain_vjp`.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import torch
from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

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


def third_derivatives(gradient: Map, theta: Parts, vectors: list[Parts]) -> Iterator[Parts]:
    """Yield the gradient of u_iᵀ H u_j for each i ≤ j. The graph of H u_i serves every j."""
    multiply = plain_vjp(gradient, theta)[1]
    for index, first in enumerate(vectors):
        pull = _pullback(multiply(first), theta)
        yield from map(torch.no_grad()(pull), vectors[index:])


def product_of(gradient: Map, vector: Parts) -> Map:
    """Return the Hessian's product with a fixed vector, as a function of the point."""
    return lambda theta: plain_vjp(gradient, theta)[1](vector)


def functional_vjp(function: Map, point: Parts) -> tuple[Parts, Map]:
    """Under `vmap`, this saves the copies that matmul makes of tensors that require grad."""
    value, pull, *_ = torch.func.vjp(function, point)
    return value, lambda weights: pull(weights)[0]


def plain_vjp(function: Map, point: Parts) -> tuple[Parts, Map]:
    """Unlike `torch.func`, this follows whatever autograd can, and it is quicker for one vector."""
    inputs = tuple(p if p.requires_grad else p.detach().requires_grad_() for p in point)
    value = function(inputs)
    return value, _pullback(value, inputs)


def _pullback(value: Parts, inputs: Parts) -> Map:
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

    return pull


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


def leaves(tensors: Iterable[Tensor], apart_from: Iterable[Tensor] = ()) -> list[Tensor]:
    """Return where the gradients of these tensors end up, unless by way of `apart_from`."""

    def nodes(parts: Iterable[Tensor]) -> list[Node]:
        return [get_gradient_edge(part).node for part in parts if part.requires_grad]

    waiting: list[Node | None] = [*nodes(tensors)]
    seen, found = set(nodes(apart_from)), []
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
            found += [node.variable] if hasattr(node, "variable") else []
    return found


def _gradient(vjp: Vjp, function: Map) -> Map:
    def gradient(point: Parts) -> Parts:
        value, pull = vjp(function, point)
        return pull(tuple(map(torch.ones_like, value)))

    return gradient
