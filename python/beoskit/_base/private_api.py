"""Every use of a private name of torch or pandas, for which those have no public one.

Each name is looked up only when its function is called, so a release that drops one cannot stop
beoskit from being imported.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

CALL_METHODS = ("__call__", "_call_impl", "forward", "_conv_forward")
"""The methods that run when a module is called."""
MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")
"""The attributes in which a module keeps what its `state_dict` holds."""


def is_transforming() -> bool:
    """Say whether a transform of `torch.func`, or forward-mode differentiation, is active."""
    is_forward_mode = torch.autograd.forward_ad._current_level >= 0
    return torch._C._are_functorch_transforms_active() or is_forward_mode


def has_dispatch_mode() -> bool:
    """Say whether a `TorchDispatchMode`, such as the FLOP counter, is following the operations."""
    return torch._C._len_torch_dispatch_stack() > 0


def has_storage(tensor: Tensor) -> bool:
    """Say whether a tensor has memory of its own. One inside a batched backward pass has none."""
    return torch._C._has_storage(tensor)


def has_forward_hooks(layer: nn.Module) -> bool:
    """Say whether a hook runs before or after the layer's `forward`."""
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


def has_backward_hooks(layer: nn.Module) -> bool:
    """Say whether a hook runs before or after the layer's backward pass."""
    return bool(layer._backward_hooks or layer._backward_pre_hooks)


def has_global_hooks() -> bool:
    """Say whether a hook is registered for every module."""
    kinds = ("forward", "forward_pre", "backward", "backward_pre")
    return any(getattr(nn.modules.module, f"_global_{kind}_hooks") for kind in kinds)


def gradient_hooks(tensor: Tensor) -> list[Callable[..., Any]]:
    """Return the hooks that were given to the tensor's `register_hook`."""
    return list((tensor._backward_hooks or {}).values())


def has_accumulation_hooks(tensor: Tensor) -> bool:
    """Say whether a hook runs once the tensor's gradient has been accumulated."""
    return bool(tensor._post_accumulate_grad_hooks)


def is_batch_norm(layer: nn.Module) -> bool:
    """Say whether a layer is batch normalisation of any dimension."""
    return isinstance(layer, nn.modules.batchnorm._BatchNorm)


def fused_weight_norm() -> Callable[..., Tensor]:
    """Return the operation that both of torch's `weight_norm` functions call."""
    return torch._weight_norm


def is_compiler_loaded() -> bool:
    """Say whether `torch.compile` may have been used. To import its module takes seconds."""
    return "torch._dynamo" in sys.modules


def remove_compilation(layer: nn.Module) -> None:
    """Make a copy of a compiled module run its own layers, and not those of the original."""
    vars(layer).pop("_compiled_call_impl", None)
    if "_orig_mod" in layer._modules:
        vars(layer)["forward"] = layer._modules["_orig_mod"]


def uncompiled_name(name: str) -> str:
    """Return a parameter's name without the prefix that `torch.compile` adds."""
    return name.replace("_orig_mod.", "")


def detach_workers(loader: object) -> None:
    """Make a DataLoader start new workers, since its persistent ones may be within an epoch."""
    if "persistent_workers" in vars(loader):
        vars(loader).update(_iterator=None, persistent_workers=False)


def open_decompressed(path: Path) -> Any:
    """Open a file as pandas does, which undoes every compression that `to_csv` applies.

    The result is a context manager, whose `handle` reads bytes.
    """
    from pandas.io.common import get_handle  # type: ignore[import-not-found]  # noqa: PLC0415

    return get_handle(path.absolute(), "rb", compression="infer", is_text=False)
