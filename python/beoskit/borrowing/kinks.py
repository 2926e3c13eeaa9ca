"""Finds the operations at which a loss, or one of its first two derivatives, jumps."""

import re
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

_KINKED = re.compile(
    r"(leaky_|p|r|rnn_)?relu(6|_cell)?|[cs]?elu|threshold|hard(tanh|swish|sigmoid|shrink)"
    r"|softshrink|\w*max_pool\w+|abs(olute)?|clamp(_min|_max)?|clip|a?(max|min)(imum)?|topk|sort"
    r"|median|sign|[gl][te]|(smooth_)?l1_loss|(huber|hinge_embedding|multi_margin)_loss"
)


class KinkWatch(TorchFunctionMode):
    """While it is entered, it notes each such operation on numbers that the parameters affect."""

    def __init__(self) -> None:
        super().__init__()
        self.found: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        parts = [part for each in args for part in (each if type(each) is list else [each])]
        if _KINKED.fullmatch(name) and any(
            isinstance(p, Tensor) and p.requires_grad for p in parts
        ):
            self.found.add(name)
        return func(*args, **(kwargs or {}))
