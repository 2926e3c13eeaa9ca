"""Finds the operations at which a loss, or one of its first two derivatives, jumps."""

import re
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from beoskit._base.trees import leaves_of

_KINKED = re.compile(
    r"(leaky_|p|r|rnn_)?relu(6|_cell)?|[cs]?elu|threshold|hard(tanh|swish|sigmoid|shrink)"
    r"|softshrink|\w*max_pool\w+|abs(olute)?|clamp(_min|_max)?|clip|a?(max|min)(imum)?|topk|sort"
    r"|median|sign|[gl][te]|(smooth_)?l1_loss|(huber|hinge_embedding|multi_margin)_loss"
)


class KinkFinder(TorchFunctionMode):
    """Records the name of each such operation that is applied to a function of the parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.found: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        if _KINKED.fullmatch(name) and any(
            isinstance(p, Tensor) and p.requires_grad for p in leaves_of(args)
        ):
            self.found.add(name)
        return func(*args, **(kwargs or {}))
