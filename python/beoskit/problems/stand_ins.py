"""What a user's code meets in place of its own tensors, and of operations that torch gets wrong."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from beoskit.problems.graphs import Parts


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _hardsigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    outputs = torch.nn.functional.relu6(x + 3) / 6
    return x.copy_(outputs) if inplace else outputs


def _dense_embedding(*arguments: Any, **options: Any) -> Tensor:
    options["sparse"] = False
    return torch.nn.functional.embedding(*arguments, **options)


# Torch's own second derivative of the first is wrong, and the others have none.
_FORMULAS: dict[Any, Callable[..., Tensor]] = {
    torch._weight_norm: _weight_norm,
    torch.nn.functional.hardsigmoid: _hardsigmoid,
    torch.nn.functional.embedding: _dense_embedding,
}


class StandIns(TorchFunctionMode):
    """While it is entered, each tensor whose id is a key gives way to its value.

    So a closure or a hook that holds the user's own model works on the copy. Operations give way
    to their formulas too, unless only a first derivative is wanted.
    """

    def __init__(self, tensors: dict[int, Tensor], theta: Parts, *, once: bool = False) -> None:
        super().__init__()
        self._formulas = {} if once else _FORMULAS
        self._tensors, self._theta = tensors, {id(part) for part in theta}
        self.has_met_parameters = False
        """Whether an operation has taken a trainable parameter since this was last cleared."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = {name: self._swap(value) for name, value in (kwargs or {}).items()}
        return self._formulas.get(func, func)(*map(self._swap, args), **named)

    def _swap(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._swap, value))
        value = self._tensors.get(id(value), value)
        self.has_met_parameters |= id(value) in self._theta
        return value
