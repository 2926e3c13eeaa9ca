"""What torch's optimizers say about stability."""

import math

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop

from beoskit._base.errors import InputError
from beoskit._base.stability import stability_threshold


def parameters_of(optimizer: Optimizer | None) -> list[Tensor]:
    """Return the parameters that an optimizer holds."""
    return [part for group in getattr(optimizer, "param_groups", ()) for part in group["params"]]


def threshold_of(optimizer: Optimizer | None) -> float:
    """Return the present threshold of an SGD with one rule for all its groups, or else NaN."""
    if not isinstance(optimizer, SGD):
        return math.nan
    names = ("lr", "momentum", "dampening", "nesterov", "weight_decay")
    rules = {tuple(float(group[name]) for name in names) for group in optimizer.param_groups}
    lr, momentum, dampening, nesterov, decay = rules.pop()
    if rules or momentum >= 1:
        return math.nan
    rate = lr * (1 - dampening if momentum > 0 else 1)
    if rate <= 0:
        return math.inf
    return stability_threshold(rate, momentum=momentum, nesterov=bool(nesterov), weight_decay=decay)


def adaptive_preconditioner(model: nn.Module, optimizer: Optimizer) -> Tensor:
    """Return the (P,) diagonal that Adam, AdamW or RMSprop divided its last step by.

    It is sqrt(v) + ε, for the running mean v of squared gradients, corrected for bias in Adam.
    Give it to `Hessian.preconditioned`.
    """
    if not isinstance(optimizer, Adam | AdamW | RMSprop):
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
        if isinstance(optimizer, RMSprop):
            squares = state["square_avg"] - state.get("grad_avg", 0) ** 2
        else:
            correction = 1 - groups[part]["betas"][1] ** float(state["step"])
            squares = state.get("max_exp_avg_sq", state["exp_avg_sq"]) / correction
        parts.append(squares.sqrt().flatten() + groups[part]["eps"])
    return torch.cat(parts)
