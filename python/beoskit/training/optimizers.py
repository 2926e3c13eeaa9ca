"""What torch's optimizers say about stability."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop

from beoskit._base.errors import InputError
from beoskit._base.stability import sgd_limit
from beoskit.curvature.edge import Edge, over

_ADAPTIVE = Adam | AdamW | RMSprop


def parameters_of(optimizer: Optimizer | None) -> list[Tensor]:
    """Return the parameters that an optimizer holds."""
    return [part for group in getattr(optimizer, "param_groups", ()) for part in group["params"]]


def has_formula(optimizer: Optimizer | None) -> bool:
    """Say whether this optimizer's edge is known from its settings and state."""
    return isinstance(optimizer, SGD | _ADAPTIVE)


def ascends(optimizer: Optimizer | None) -> bool:
    """Say whether it climbs the loss in some parameters."""
    return any(group.get("maximize") for group in getattr(optimizer, "param_groups", ()))


def edge_of(optimizer: Optimizer | None, trained: list[Tensor]) -> Edge:
    """Return the edge of the optimizer's next update of these parameters.

    The limit is the least of the groups'. The others fold into the preconditioner.
    """
    if optimizer is None or not has_formula(optimizer):
        return Edge()
    group_of = {id(part): group for group in optimizer.param_groups for part in group["params"]}
    groups = [group_of.get(id(part), optimizer.param_groups[0]) for part in trained]
    limits, decays = zip(*(_limit_and_decay(optimizer, group) for group in groups), strict=True)
    if not all(limit > 0 for limit in limits):
        return Edge()
    least = min(limits)
    if isinstance(optimizer, SGD) and len({*zip(limits, decays, strict=True)}) == 1:
        return Edge(least, decays[0])

    inverses, shifts = [], []
    for part, group, limit, decay in zip(trained, groups, limits, decays, strict=True):
        inverse = _inverse(optimizer, group, part)
        inverses.append(inverse if limit == least else inverse * (least / limit))
        shifts.append(torch.full_like(inverse, decay))
    return Edge(least, inverse=torch.cat(inverses), decays=torch.cat(shifts))


def plain_limit(optimizer: Optimizer | None) -> float:
    """Return 2/η for the optimizer's largest step size, or NaN if it has none."""
    rates = [group.get("lr") for group in getattr(optimizer, "param_groups", ())]
    return over(2, max((float(lr) for lr in rates if lr is not None), default=math.nan))


def _limit_and_decay(optimizer: Optimizer, group: dict[str, Any]) -> tuple[float, float]:
    lr, decay = float(group["lr"]), float(group["weight_decay"])
    if isinstance(optimizer, SGD):
        momentum = float(group["momentum"])
        damped = lr * (1 - float(group["dampening"])) if momentum > 0 else lr
        return sgd_limit(damped, momentum, group["nesterov"]), decay
    if isinstance(optimizer, RMSprop):
        return sgd_limit(lr, float(group["momentum"])), decay
    momentum = float(group["betas"][0])
    limit = sgd_limit(lr * (1 - momentum), momentum)
    if isinstance(optimizer, AdamW) or group.get("decoupled_weight_decay"):
        return limit * (1 - lr * decay / 2), 0.0
    return limit, decay


def _inverse(optimizer: Optimizer, group: dict[str, Any], part: Tensor) -> Tensor:
    """Return a parameter's entries of P⁻¹, which are zero until it has had a gradient."""
    dtype = torch.promote_types(part.dtype, torch.float32)
    state = optimizer.state.get(part)
    if isinstance(optimizer, SGD) or not state:
        return part.new_full([part.numel()], isinstance(optimizer, SGD), dtype=dtype)
    inverse = 1 / _divisor(optimizer, group, state).to(dtype)
    if isinstance(optimizer, RMSprop):
        return inverse
    correction: float = 1 - float(group["betas"][0]) ** float(state["step"])
    return inverse / correction


def _divisor(optimizer: Optimizer, group: dict[str, Any], state: dict[str, Any]) -> Tensor:
    if isinstance(optimizer, RMSprop):
        squares = state["square_avg"] - state.get("grad_avg", 0) ** 2
    else:
        correction = 1 - group["betas"][1] ** float(state["step"])
        squares = state.get("max_exp_avg_sq", state["exp_avg_sq"]) / correction
    divisor: Tensor = squares.sqrt().flatten() + group["eps"]
    return divisor


def adaptive_preconditioner(model: nn.Module, optimizer: Optimizer) -> Tensor:
    """Return the (P,) diagonal that Adam, AdamW or RMSprop divided its last step by.

    It is sqrt(v) + ε, for the running mean v of squared gradients, corrected for bias in Adam.
    Give it to `Hessian.preconditioned`.
    """
    if not isinstance(optimizer, _ADAPTIVE):
        raise InputError(
            f"optimizer must be Adam, AdamW or RMSprop, not {type(optimizer).__name__}."
        )
    groups = {part: group for group in optimizer.param_groups for part in group["params"]}
    parts = []
    for name, part in model.named_parameters():
        if not part.requires_grad:
            continue
        state = optimizer.state.get(part)
        if not state:
            raise InputError(
                f"optimizer has not yet updated {name}. Take a step first, or freeze it."
            )
        parts.append(_divisor(optimizer, groups[part], state))
    return torch.cat(parts)
