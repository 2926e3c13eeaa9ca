"""Makes a machine without a GPU act as if it had one, with the emulated kernels behind it.

Tensors "on the GPU" are CPU tensors whose storage is marked. As on a real card, they report their
device, refuse to become NumPy arrays, and refuse to mix with tensors on the CPU.
"""

import importlib.util
from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from beoskit._kernels import backends

GPU = torch.device("cuda", 0)
STREAM = 0x57EA0  # the one that the emulator accepts

_QUESTIONS = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
_INDEXING = {"__getitem__", "__setitem__"}


def load(folder):
    (path,) = folder.glob("_cuda*.so")
    spec = importlib.util.spec_from_file_location("_cuda", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def install(module, monkeypatch):
    """Patch what is not a tensor operation, and return the mode that patches the rest."""
    monkeypatch.setattr(backends, "cuda_module", lambda: module)
    monkeypatch.setattr(backends, "_verdicts", {})
    monkeypatch.setattr(backends, "_warned", set())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda _: torch.zeros(1))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=8e9)
    )
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a pretend GPU")
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    return _Mode()


def _on_gpu(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_on_gpu")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_on_gpu = True
    return result


def _moved(tensor, *args, **kwargs):
    target = next((a for a in args if isinstance(a, Tensor)), None)
    if target is None:
        device, dtype, *_ = torch._C._nn._parse_to(
            *args, **{k: kwargs[k] for k in {*kwargs} - {"copy"}}
        )
        to_gpu = _on_gpu(tensor) if device is None else device.type == "cuda"
    else:
        to_gpu, dtype = _on_gpu(target), target.dtype
    copy = kwargs.get("copy", False) or to_gpu != _on_gpu(tensor)
    result = tensor.to(dtype or tensor.dtype, copy=copy)
    return _marked(result) if to_gpu else result


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if func in _QUESTIONS and _on_gpu(args[0]):
            return _QUESTIONS[func]
        if name in ("to", "cpu", "cuda"):
            return _moved(*args, *([] if name == "to" else [name]), **kwargs)
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            if device.type == "meta":
                return func(*args, **kwargs)
            result = func(*args, **{**kwargs, "device": "cpu"})
            return _moved(result, device)

        tensors = _tensors([args, kwargs])
        if not any(map(_on_gpu, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name in _MAY_MIX or (name in _INDEXING and _on_gpu(args[0])):
            result = func(*args, **kwargs)
            return _marked(result) if _on_gpu(args[0]) else result
        if any(tensor.ndim > 0 and not _on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors on both cuda:0 and cpu")
        return _marked(func(*args, **kwargs))
