"""Makes a machine without a GPU act as if it had one, with the emulated kernels behind it.

Tensors "on the GPU" are CPU tensors whose storage is marked. As on a real card, they report their
device, refuse to become NumPy arrays, and refuse to mix with tensors on the CPU. It can also act
as Apple's GPU, which has no compiled kernels and refuses float64.
"""

import importlib.util
from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves

from beoskit._kernels import backends, trial
from emulator.card import Card, card_of

GPU = torch.device("cuda", 0)
MPS = torch.device("mps", 0)
STREAM = 0x57EA0  # the one that the emulator accepts

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
_READING = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "equal"}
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
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda _: torch.zeros(1, device="cpu"))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=8e9)
    )
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a pretend GPU")
    monkeypatch.setattr(trial, "_BATCH", 3)  # the emulator is full with fewer blocks
    card = Card() if module is None else card_of(module)
    event = SimpleNamespace(synchronize=lambda: None)  # later work runs on, so this is no wait
    stream = SimpleNamespace(cuda_stream=STREAM, record_event=lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: bool(card.is_capturing))
    monkeypatch.setattr(torch, "Generator", _Generator)
    return _Mode(GPU, card)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.is_on_gpu = torch.device(device).type != "cpu"
        return generator


def install_mps(monkeypatch):
    """The same for a device without float64."""
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda _: torch.zeros(1, device="cpu"))
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda *_: None)
    monkeypatch.setattr(torch.mps, "_lazy_init", lambda: None, raising=False)
    return _WithoutFloat64(MPS, Card())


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
        to_gpu = _on_gpu(tensor) if device is None else device.type != "cpu"
    else:
        to_gpu, dtype = _on_gpu(target), target.dtype
    copy = kwargs.get("copy", False) or to_gpu != _on_gpu(tensor)
    result = tensor.to(dtype or tensor.dtype, copy=copy)
    return _marked(result) if to_gpu else result


def _waits(name, args, kwargs, result):
    """Torch waits for a card to read a number, and in a blocking copy to it or from it."""
    if name in ("to", "cpu", "cuda", "as_tensor", "tensor"):
        return _on_gpu(args[0]) != _on_gpu(result) and not kwargs.get("non_blocking")
    if name in ("copy_", "__setitem__") and isinstance(args[-1], Tensor):
        return _on_gpu(args[0]) != _on_gpu(args[-1])
    return (name in _READING or name == "new_tensor") and _on_gpu(args[0])


class _Mode(TorchFunctionMode):
    def __init__(self, device, card):
        super().__init__()
        self.device, self.card = device, card
        self.is_default = False
        """As after `torch.set_default_device`: a new tensor is on the GPU unless it is told not."""
        self.answers = {
            Tensor.device.__get__: device,
            Tensor.is_cuda.__get__: device == GPU,
            Tensor.is_cpu.__get__: False,
            Tensor.get_device: 0,
        }

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in self.answers and _on_gpu(args[0]):
            return self.answers[func]
        result = self._call(func, args, kwargs or {})
        if _waits(func.__name__, args, kwargs or {}, result):
            if self.card.is_capturing:
                raise RuntimeError(f"{func.__name__} is not permitted when stream is capturing")
            self.card.waits += 1
        return result

    def _call(self, func, args, kwargs):
        name = func.__name__
        if name in ("to", "cpu", "cuda"):
            return _moved(*args, *([] if name == "to" else [name]), **kwargs)
        if self.is_default and func in _device_constructors() and kwargs.get("device") is None:
            kwargs = {**kwargs, "device": self.device}
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            generator = kwargs.get("generator")
            if generator and getattr(generator, "is_on_gpu", False) != (device.type != "cpu"):
                raise RuntimeError(f"Expected a {device.type!r} device type for generator")
            if device.type == "meta":
                return func(*args, **kwargs)
            result = func(*args, **{**kwargs, "device": "cpu"})
            return _moved(result, device)

        tensors = _tensors([args, kwargs])
        if not any(map(_on_gpu, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert a {self.device} tensor to numpy")
        if name in _MAY_MIX or (name in _INDEXING and _on_gpu(args[0])):
            result = func(*args, **kwargs)
            return _marked(result) if _on_gpu(args[0]) else result
        if any(tensor.ndim > 0 and not _on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors on both {self.device} and cpu")
        return _marked(func(*args, **kwargs))


class _WithoutFloat64(_Mode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        # The host may round its own float64 on the way to the device.
        is_upload = func.__name__ in ("to", "as_tensor") and not _on_gpu(args[0])
        tensors = _tensors(result if is_upload else [args, kwargs, result])
        if any(map(_on_gpu, tensors)) and any(each.dtype == torch.float64 for each in tensors):
            raise TypeError(f"{func.__name__} needs float64, which {self.device} does not have")
        return result
