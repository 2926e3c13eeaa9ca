"""Compares each backend with float64 autograd and with the definition of g."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from beoskit._base.devices import HOST, holder
from beoskit._kernels import backends
from beoskit.curvature.hessian import Hessian
from beoskit.geometry.halfspaces import halfspace_weight
from beoskit.network import TwoLayerReLU
from beoskit.synthetic.distributions import Ball
from beoskit.training.train import train

_ALLOWED = {torch.float32: 1e-5, torch.float64: 1e-12}
# Ragged, and more than one tile of every kernel.
_ROWS, _DIM, _WIDTH = 2100, 70, 133


@dataclass(frozen=True)
class Comparison:
    """How one backend did in one precision."""

    backend: str
    dtype: torch.dtype
    passed: bool
    detail: str


def compare_backends() -> Iterator[Comparison]:
    """Yield the worst job of every backend that this machine can run.

    Each is insisted on, so that no fallback can answer for a wrong kernel.
    """
    expected = _by_definition(*_problem())
    cards = [gpu for gpu in backends.usable_gpus() if backends.can_run_cuda(gpu)]
    faults = {card: backends.trial_fault(card) for card in cards}
    for dtype in _ALLOWED:
        for name in backends.instruction_sets():
            with backends.using_instruction_set(name):
                comparison = _compare(name, "compiled", HOST, dtype, expected)
            yield comparison
        for card, fault in faults.items():
            if fault:
                yield Comparison(str(card), dtype, False, fault)
            else:
                yield _compare(str(card), "compiled", card, dtype, expected)
        for device in [HOST, *backends.accelerators()]:
            if holder(dtype, device) == device:
                yield _compare(f"torch on {device}", "torch", device, dtype, expected)


def _problem() -> tuple[TwoLayerReLU, Tensor, Tensor, Tensor]:
    """Return numbers that float32 holds exactly, so that both precisions have one answer."""
    network = TwoLayerReLU.random(_DIM, _WIDTH, dtype=torch.float32, seed=0).double()
    x = Ball(_DIM).sample(_ROWS, dtype=torch.float32, seed=0).double()
    vector = Ball(1).sample(_WIDTH * (_DIM + 2) + 1, dtype=torch.float32, seed=0).double()
    return network, x, x[:, 0].sign(), vector[:, 0]


def _compare(
    name: str,
    backend: Literal["torch", "compiled"],
    device: torch.device,
    dtype: torch.dtype,
    expected: dict[str, Tensor],
) -> Comparison:
    try:
        with backends.using_backend(backend):
            found = _by_kernels(device, dtype)
    except Exception as error:  # the other backends are still to be heard
        return Comparison(name, dtype, False, f"it raised {backends.first_line(error)}")
    errors = {
        job: (torch.dist(found[job].cpu().double(), right) / right.norm()).nan_to_num(1).item()
        for job, right in expected.items()
    }
    worst = max(errors, key=errors.__getitem__)
    detail = f"largest relative error {errors[worst]:.1e}, in {worst}"
    return Comparison(name, dtype, errors[worst] <= _ALLOWED[dtype], detail)


def _by_kernels(device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
    network, x, y, vector = _problem()
    network.to(dtype).to(device)
    x, w, b = x.to(device, dtype), network.w, network.b
    return {
        "Hessian product": Hessian(network, x, y) @ vector,
        "descent": parameters_to_vector(train(network, x, y, lr=1, steps=1).network.parameters()),
        "g": halfspace_weight(x, w, b),
        "g on a grid": halfspace_weight(x, w, torch.stack([b, -b], 1))[:, 0],
    }


def _by_definition(
    network: TwoLayerReLU, x: Tensor, y: Tensor, vector: Tensor
) -> dict[str, Tensor]:
    parameters = list(network.parameters())
    outputs = torch.relu(x @ network.w.T - network.b) @ network.v + parameters[-1]
    loss = (outputs - y).square().mean() / 2
    gradient = parameters_to_vector(torch.autograd.grad(loss, parameters, create_graph=True))
    product = parameters_to_vector(torch.autograd.grad(gradient @ vector, parameters))

    def one_side(z: Tensor) -> Tensor:
        inside = (z > 0).double()
        mean = inside @ x / inside.sum(1, keepdim=True).clamp(min=1)
        return inside.mean(1) * z.relu().mean(1) * (1 + mean.square().sum(1)).sqrt()

    z = (network.w @ x.T - network.b[:, None]) / network.w.norm(dim=1, keepdim=True)
    g = torch.minimum(one_side(z), one_side(-z))
    descended = parameters_to_vector(parameters) - gradient
    return {"Hessian product": product, "descent": descended, "g": g, "g on a grid": g}
