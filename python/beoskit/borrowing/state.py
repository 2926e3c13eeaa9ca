"""Borrows a user's model, and gives it back as it was.

A `ModelState` refers to what the model holds now, and copies no numbers. To run the model on other
numbers, each tensor's `data` is pointed at other memory. The tensors stay the same objects, so
hooks, closures and optimizers still reach them, and the user's own memory is never written.
"""

import copy
import inspect
import operator
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import Dataset

from beoskit._base import private_api
from beoskit._base.threads import PROCESS_STATE

_T = TypeVar("_T")
_CONTAINERS = (dict, list, set, deque)
_SCALARS = {bool, int, float, str, type(None)}
_EMPTY: dict[type, Any] = {dict: {}, OrderedDict: {}, set: [], list: []}
# These are large, or another thread may be using them.
_NOT_ENTERED = (Dataset, Optimizer, Iterator, type, type(inspect))
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_MOST_ITEMS_ENTERED = 1000


@dataclass
class ModelState:
    """A record of what some modules hold, including the containers and objects within them."""

    owners: list[Any] = field(default_factory=list)
    """The modules and plain objects."""
    contents: list[tuple[Any, Any]] = field(default_factory=list)
    """Each container, with a shallow copy of it. An object's attributes are one of them."""
    tensors: list[Tensor] = field(default_factory=list)
    values: dict[Tensor, Tensor] = field(default_factory=dict)
    gradients: dict[Tensor, Tensor | None] = field(default_factory=dict)
    generators: list[tuple[torch.Generator, Tensor]] = field(default_factory=list)

    @classmethod
    def of(cls, *roots: object, depth: int = 2) -> "ModelState":
        """Record these objects, and the plain objects inside them down to this depth."""
        state, seen = cls(), set[int]()
        waiting = [(root, depth) for root in roots]
        while waiting:
            value, left = waiting.pop()
            if id(value) not in seen:
                seen.add(id(value))
                left = depth if isinstance(value, nn.Module) else left - _is_plain_object(value)
                for each in state._note(value) if left >= 0 else ():
                    if (kind := type(each)) in _EMPTY and not each:  # as most of a module's are
                        state.contents.append((each, _EMPTY[kind]))
                    elif kind not in _SCALARS:
                        waiting.append((each, left))
        return state

    def _note(self, value: Any) -> Any:
        """Record one object, and return the objects inside it."""
        if isinstance(value, _CONTAINERS):
            items = dict(value) if isinstance(value, dict) else list(value)
            self.contents.append((value, items))
            inner = items.values() if isinstance(items, dict) else items
            is_long = len(items) > _MOST_ITEMS_ENTERED
            return (
                () if is_long and not isinstance(next(iter(inner)), nn.Module | Tensor) else inner
            )
        if isinstance(value, Tensor):
            self.tensors.append(value)
            if _has_plain_memory(value):
                self.values[value] = value.data
            if value.requires_grad and value.is_leaf:
                self.gradients[value] = value.grad
        elif isinstance(value, torch.Generator):
            self.generators.append((value, value.get_state()))
        elif isinstance(value, nn.Module) or _is_plain_object(value):
            self.owners.append(value)
            return [vars(value)]
        return value if isinstance(value, tuple) else ()

    def restore(self) -> None:
        """Restore the objects to this state. Ctrl-C waits until that is done."""
        try:
            for container, items in self.contents:
                if container or items:
                    _refill(container, items)
            for tensor, values in self.values.items():
                tensor.data = values
            for tensor, gradient in self.gradients.items():
                tensor.grad = gradient
            for generator, drawn in self.generators:
                generator.set_state(drawn)
        except KeyboardInterrupt:
            self.restore()
            raise

    def copied(self, *, parameters: bool = True) -> "ModelState":
        """Return the state with its tensors copied and no gradients. Shared memory stays shared.

        Without `parameters`, those and their views stay where they are.
        """
        places = {tensor: _place(values) for tensor, values in self.values.items()}
        users, storages = Counter(places.values()), {}
        staying = {at for tensor, at in places.items() if isinstance(tensor, nn.Parameter)}
        staying = (
            set() if parameters else staying | {places[t] for t in self.gradients if t in places}
        )
        moved = dict(self.values)
        for tensor, values in self.values.items():
            if (at := places[tensor]) in staying:
                continue
            if users[at] == 1:
                moved[tensor] = values.clone()
                continue
            if at not in storages:
                storages[at] = values.untyped_storage().clone()
            layout = values.storage_offset(), values.shape, values.stride()
            moved[tensor] = values.new_empty(0).set_(storages[at], *layout)
        return replace(self, values=moved, gradients=dict.fromkeys(self.gradients), generators=[])

    def widened(self, dtype: torch.dtype) -> tuple["ModelState", dict[Tensor, Tensor]]:
        """Return the state in at least this precision, and each trained tensor's replacement.

        Trained tensors are replaced and not converted, since torch would forget the hooks that
        DistributedDataParallel has on them.
        """
        wide = {tensor: widen(values, dtype) for tensor, values in self.values.items()}
        twins = {
            t: replacement_tensor(t, wide[t])
            for t in self.gradients
            if t in wide and wide[t].dtype != t.dtype
        }

        def swap(item: Any) -> Any:
            return twins.get(item, item) if isinstance(item, Tensor) else item

        contents = [
            (container, {key: swap(item) for key, item in items.items()})
            if isinstance(items, dict)
            else (container, list(map(swap, items)))
            for container, items in self.contents
        ]
        values = {swap(tensor): values for tensor, values in wide.items()}
        gradients = dict.fromkeys(map(swap, self.gradients))
        return replace(self, contents=contents, values=values, gradients=gradients), twins


@contextmanager
def borrowed(*roots: object, depth: int = 2) -> Iterator[ModelState]:
    """Restore these objects when the block ends, whatever happens. Other threads wait."""
    with PROCESS_STATE:
        state = ModelState.of(*roots, depth=depth)
        try:
            yield state
        finally:
            state.restore()


def copy_with(value: _T, change: Callable[[Tensor], Tensor]) -> _T:
    """Return a deep copy of anything, in which each tensor is replaced by change(tensor)."""
    return copy.deepcopy(value, {id(each): change(each) for each in ModelState.of(value).tensors})


def replacement_tensor(tensor: Tensor, values: Tensor) -> Tensor:
    """Return a new tensor that has these values, and the hooks and attributes of the old."""
    kind = nn.Parameter if isinstance(tensor, nn.Parameter) else Tensor.requires_grad_
    new: Tensor = kind(values.detach(), tensor.requires_grad and tensor.is_leaf)
    vars(new).update(vars(tensor))
    for hook in private_api.gradient_hooks(tensor) if new.requires_grad else ():
        new.register_hook(hook)
    return new


def widen(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a floating tensor in at least this precision, and any other as it is."""
    return tensor.to(dtype) if is_narrower(tensor.dtype, dtype) else tensor


def is_narrower(dtype: torch.dtype, other: torch.dtype) -> bool:
    """Say whether a floating dtype has fewer bytes than another. One-byte dtypes do not count."""
    return dtype.is_floating_point and 1 < dtype.itemsize < other.itemsize


def _is_plain_object(value: object) -> bool:
    if isinstance(value, (*_CONTAINERS, Tensor)) or not hasattr(value, "__dict__"):
        return False
    is_shut = isinstance(value, _NOT_ENTERED) or inspect.isroutine(value)
    return not is_shut and not any(isinstance(each, _LOCKS) for each in vars(value).values())


def _has_plain_memory(tensor: Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta)
    is_subclass = type(tensor) is not Tensor and nn.Parameter not in type(tensor).__mro__
    return is_dense and not (is_subclass or nn.parameter.is_lazy(tensor) or tensor.is_inference())


def _place(values: Tensor) -> tuple[torch.device, int]:
    return values.device, values.untyped_storage().data_ptr()


def _refill(container: Any, items: Any) -> None:
    is_dict = isinstance(items, dict)
    now, then = (container.values(), items.values()) if is_dict else (container, items)
    is_same = len(container) == len(items) and all(map(operator.is_, now, then))
    if not is_same or (is_dict and container.keys() != items.keys()):
        container.clear()
        (container.extend if isinstance(container, list | deque) else container.update)(items)
