"""What torch's optimizers say about stability."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop

from beoskit._base.errors import InputError
from beoskit._base.stability import sgd_limit
from beoskit.curvature.edge import Edge, safe_divide

KNOWN_OPTIMIZERS: tuple[type[Optimizer], ...] = (AdamW, Adam, RMSprop, SGD)
"""The classes whose edge is known, each before any that it derives from."""
_ADAPTIVE = Adam | AdamW | RMSprop
GivenOptimizers: TypeAlias = Optimizer | Sequence[Optimizer] | None


class Optimizers:
    """The optimizers that train a model together, without their wrappers."""

    def __init__(self, given: GivenOptimizers) -> None:
        listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
        self.each = list(dict.fromkeys(map(unwrapped, listed)))
        if len(set(self.parameters)) < len(self.parameters):
            raise InputError("A parameter is in two optimizers, or twice in one. Give it to one.")

    @property
    def parameters(self) -> list[Tensor]:
        """The parameters of all the optimizers."""
        return [part for _, group in self._groups() for part in group["params"]]

    @property
    def muon_parameters(self) -> set[Tensor]:
        """The matrices whose updates are orthogonalised."""
        return {
            part
            for optimizer, group in self._groups()
            if group.get("use_muon", "muon" in type(optimizer).__name__.lower())
            for part in group["params"]
        }

    def why_no_limit(self) -> str | None:
        """Say why no limit of stability is known for these optimizers, or return None."""
        if not self.each:
            return "No optimizer was given."
        for optimizer, group in self._groups():
            if not (isinstance(optimizer, KNOWN_OPTIMIZERS) and _settings(optimizer) <= set(group)):
                return f"No limit of stability is known for {type(optimizer).__name__}."
            if group.get("maximize"):
                return "There is no edge ratio with maximize=True. Minimise the negative instead."
            if not _limit_and_decay(optimizer, group)[0] > 0:
                return "With this momentum or weight decay, no curvature at all is stable."
        return None

    def edge(self, trained: list[Tensor]) -> Edge:
        """Return the edge of their next update of these parameters.

        The limit is the least of the groups'. The others fold into the preconditioner.
        """
        if self.why_no_limit():
            return Edge()
        pairs = list(self._groups())
        owners = {part: pair for pair in pairs for part in pair[1]["params"]}
        rules = [owners.get(part, pairs[0]) for part in trained]
        limits, decays = zip(*(_limit_and_decay(*rule) for rule in rules), strict=True)
        least, is_plain = min(limits), all(isinstance(each, SGD) for each in self.each)
        if is_plain and len({*zip(limits, decays, strict=True)}) == 1:
            return Edge(least, decays[0])

        inverses, shifts = [], []
        for part, rule, limit, decay in zip(trained, rules, limits, decays, strict=True):
            inverse = _inverse(*rule, part)
            inverses.append(inverse if limit == least else inverse * (least / limit))
            shifts.append(torch.full_like(inverse, decay))
        return Edge(least, inverse=torch.cat(inverses), decays=torch.cat(shifts))

    def plain_limit(self) -> float:
        """Return 2/η for the largest step size, or NaN if there is none."""
        rates = [group.get("lr") for _, group in self._groups()]
        return safe_divide(2, max((float(lr) for lr in rates if lr is not None), default=math.nan))

    def _groups(self) -> Iterator[tuple[Optimizer, dict[str, Any]]]:
        return ((optimizer, group) for optimizer in self.each for group in optimizer.param_groups)


def unwrapped(optimizer: Any) -> Optimizer:
    """Return the optimizer inside wrappers such as Accelerate's and Lightning's."""
    while (
        isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer)
        and inner is not optimizer
    ):
        optimizer = inner
    if not isinstance(optimizer, Optimizer):
        kind = type(optimizer).__name__
        raise InputError(f"optimizer must be a torch.optim.Optimizer or a list, not a {kind}.")
    return optimizer


def _settings(optimizer: Optimizer) -> set[str]:
    """Name the settings that the optimizer's formula reads. A subclass may lack them."""
    own = "momentum" if isinstance(optimizer, SGD | RMSprop) else "betas"
    return {"lr", "weight_decay", own}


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
    state = optimizer.state.get(part, {})
    if isinstance(optimizer, SGD) or not {"square_avg", "exp_avg_sq"} & set(state):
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

    Parameters:
        model: The module whose trainable parameters order the result.
        optimizer: The optimizer, or a wrapper of it, after at least one step.
    """
    if not isinstance(optimizer := unwrapped(optimizer), _ADAPTIVE):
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
