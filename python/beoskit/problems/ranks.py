"""Sums over the processes of a torch.distributed group. Without a group, there is one process."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn

from beoskit._base.devices import HOST
from beoskit._base.errors import InputError, NotFiniteError

_SAMPLED = 4096


class Ranks:
    """The processes of a group. Every rank must call the same methods in the same order."""

    def __init__(self, group: Any, model: nn.Module) -> None:
        is_group = distributed.is_available() and isinstance(group, distributed.ProcessGroup)
        if not (group is None or is_group):
            raise InputError(
                f"group must be a process group that has this rank, such as "
                f"torch.distributed.group.WORLD, not {group!r}."
            )
        self.group, self._model = group, model

    def add_up(self, tensor: Tensor) -> Tensor:
        """Replace a contiguous tensor by its sum over the ranks, and return it."""
        if self.group is not None:
            distributed.all_reduce(tensor, group=self.group)
        return tensor

    def gather(self, number: float) -> list[float]:
        """Return every rank's number."""
        if self.group is None:
            return [number]
        device = next((part.device for part in self._model.parameters()), HOST)
        numbers = torch.zeros(self.group.size(), dtype=torch.float64, device=device)
        numbers[self.group.rank()] = number
        return self.add_up(numbers).tolist()

    def require_same(self, tensors: Iterable[Tensor], fault: str) -> None:
        """Raise InputError on every rank unless a sample of these numbers is the same on all."""
        if self.group is None:
            return
        flat = [each.detach().flatten() for each in tensors]
        sample = torch.cat([each[:: len(each) // _SAMPLED + 1].cpu().double() for each in flat])
        sample = sample.nan_to_num(0, 0, 0)
        mix = torch.arange(len(sample), device=HOST).cos().double()
        marks = [sum(map(len, flat)), (sample @ mix).item(), sample.norm().item()]
        sizes, mixes, norms = map(self.gather, marks)
        spread = max(max(mixes) - min(mixes), max(norms) - min(norms))
        if max(sizes) != min(sizes) or spread > 1e-5 * max(norms):
            raise InputError(fault)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Raise on every rank if the work of any fails, so that none is left waiting."""
        try:
            yield
        except Exception as error:
            self._share_failure((isinstance(error, NotFiniteError), str(error)))
            raise
        if failure := self._share_failure(None):
            raise failure

    def _share_failure(self, own: tuple[bool, str] | None) -> InputError | None:
        if self.group is None or not any(self.gather(own is not None)):
            return None
        told: list[Any] = [None] * self.group.size()
        distributed.all_gather_object(told, own, group=self.group)
        rank, (is_not_finite, message) = next(pair for pair in enumerate(told) if pair[1])
        return (NotFiniteError if is_not_finite else InputError)(f"On rank {rank}: {message}")
