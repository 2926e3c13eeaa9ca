"""The graphs that multiply a vector by a Hessian, a Gauss-Newton matrix or a third derivative."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import torch
from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

Parts: TypeAlias = tuple[Tensor, ...]
Map: TypeAlias = Callable[[Parts], Parts]


def pullback(values: Parts, inputs: Parts) -> Map:
    """Return the function that multiplies by the transposed Jacobian of some values.

    With gradients on, the product has a graph too.
    """
    varying = [place for place, value in enumerate(values) if value.requires_grad]
    # An older torch frees the node of a custom Function with its tensor, unless a view holds it.
    edges = [get_gradient_edge(values[place].view_as(values[place])) for place in varying]

    def pull(weights: Parts) -> Parts:
        if not edges:
            return tuple(map(torch.zeros_like, inputs))
        return torch.autograd.grad(
            edges,
            inputs,
            [weights[place] for place in varying],
            retain_graph=True,
            create_graph=torch.is_grad_enabled(),
            materialize_grads=True,
        )

    return pull


def gradient(value: Tensor, inputs: Parts, *, with_graph: bool = True) -> Parts:
    """Return the gradient of a scalar. Without `with_graph`, the scalar's graph is freed."""
    if not value.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(value, inputs, create_graph=with_graph, materialize_grads=True)


def hessian(value: Tensor, inputs: Parts) -> Map:
    """Return the function that multiplies by the Hessian of a scalar."""
    return pullback(gradient(value, inputs), inputs)


def gauss_newton(value: Tensor, outputs: Tensor, inputs: Parts) -> Map:
    """Return the product with Jᵀ(∇²value)J, for the Jacobian J of the outputs."""
    pull = pullback((outputs,), inputs)
    if not outputs.requires_grad:
        return pull
    # Jv is the derivative of u ↦ Jᵀu along v.
    u = (torch.zeros_like(outputs).requires_grad_(),)
    push, bend = pullback(pull(u), u), hessian(value, (outputs,))
    return lambda vector: pull(bend(push(vector)))


def third_derivatives(value: Tensor, inputs: Parts, vectors: list[Parts]) -> Iterator[Parts]:
    """Yield the gradient of u_iᵀ H u_j for each i ≤ j. The graph of H u_i serves every j."""
    multiply = hessian(value, inputs)
    for index, first in enumerate(vectors):
        yield from map(torch.no_grad()(pullback(multiply(first), inputs)), vectors[index:])


def leaves(tensors: Iterable[Tensor], apart_from: Iterable[Tensor] = ()) -> list[Tensor]:
    """Return the leaf tensors that these depend on, except by way of `apart_from`."""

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
