"""Nested containers of tensors and numbers, such as an optimizer's state, stored without pickle."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import HOST
from beoskit._base.errors import InputError


def flatten_tree(name: str, tree: Any) -> dict[str, Tensor]:
    """Return the tree's arrays as `name.0` and so on, and the rest as the bytes of JSON."""
    tensors: dict[str, Tensor] = {}

    def outline(node: Any) -> Any:
        if isinstance(node, Tensor | np.ndarray):
            key = f"{name}.{len(tensors)}"
            if isinstance(node, np.ndarray):
                tensors[key] = torch.from_numpy(node)
                return {"array": key}
            tensors[key] = node.to_dense()
            return {"sparse" if node.is_sparse else "tensor": key, "on_host": node.is_cpu}
        if isinstance(node, dict):
            return {"dict": [outline([key, value]) for key, value in node.items()]}
        if isinstance(node, list | tuple):
            items = list(map(outline, node))
            return items if isinstance(node, list) else {"tuple": items}
        node = node.item() if isinstance(node, np.generic) else node
        if node is None or isinstance(node, int | float | str):
            return node
        raise InputError(
            f"A checkpoint holds only tensors, numbers, text and containers of them, but the "
            f"{name}'s state has a {type(node).__name__}. Train without checkpoint."
        )

    text = json.dumps(outline(tree))
    return tensors | {name: torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)}


def unflatten_tree(name: str, tensors: dict[str, Tensor], device: torch.device) -> Any:
    """Rebuild what `flatten_tree` stored. Tensors that were on a card go to `device`."""

    def rebuild(node: dict[str, Any]) -> Any:
        kind, content = next(iter(node.items()))
        if kind in ("dict", "tuple"):
            return dict(content) if kind == "dict" else tuple(content)
        if kind == "array":
            return tensors[content].numpy()
        tensor = tensors[content].to(HOST if node["on_host"] else device, copy=True)
        return tensor.to_sparse(1) if kind == "sparse" else tensor

    return json.loads(tensors[name].numpy().tobytes(), object_hook=rebuild)
