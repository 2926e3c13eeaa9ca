"""The Hessian and the Gauss-Newton matrix of any model, through autograd."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base.arrays import working_dtype
from beoskit._base.errors import InputError
from beoskit._base.randomness import generator
from beoskit.linalg.operator import SymmetricOperator
from beoskit.problems import graphs
from beoskit.problems.batches import Batch
from beoskit.problems.graphs import Map, Parts, Vjp
from beoskit.problems.losses import Loss, batch_loss, batch_shares, squared_error_name
from beoskit.problems.model_copy import ModelCopy

_MOST_LABEL_OFFSET = 100
# Vectors that go through a graph together each need about as much memory as the graph saves.
_MOST_BYTES = 1 << 27
_LEAST_TOGETHER = 4
# More than this many gain only where the graph is small: large arrays bring page faults.
_ENOUGH_TOGETHER = 16
_SMALL_BYTES = 1 << 25


class AutogradSnapshot(SymmetricOperator):
    """The matrix of a copy of the model, summed over the batches.

    The graph of a single batch is built once. Several batches are taken to mean that memory is
    short, so each one's graph is built anew for each call. Several vectors go through a graph
    together where that takes little memory and `torch.func` can follow the model.
    """

    def __init__(
        self, model: nn.Module, batches: list[Batch], loss: Loss, gauss_newton: bool
    ) -> None:
        trainable = [part for part in model.parameters() if part.requires_grad]
        if not trainable:
            raise InputError("The model has no trainable parameters. Unfreeze at least one.")
        size = sum(part.numel() for part in trainable)
        super().__init__(size, working_dtype(*trainable), trainable[0].device)
        if len(batches) > 1:
            _refuse_batch_statistics(model)
        cancels = self.device.type in ("cpu", "cuda") and _residuals_cancel(loss, batches[0][1])
        self._model = ModelCopy(model, torch.float64 if cancels else self.dtype)
        self._loss = loss
        self._build = graphs.gauss_newton_graph if gauss_newton else graphs.hessian_graph
        shares = batch_shares(loss, [y for _, y in batches])
        self._batches = [pair for pair in zip(batches, shares, strict=True) if pair[1] != 0]
        with self._model.differentiable():
            first = self._first_graph(batches[0])
        self._kept: dict[Vjp, Map] = {graphs.plain_vjp: first} if len(batches) == 1 else {}

    def _multiply_rows(self, rows: Tensor) -> Tensor:
        with self._model.differentiable():
            most = self._most_together if len(rows) >= _LEAST_TOGETHER else 1
            return self._sum(rows.to(self._model.dtype), self._batches, most).to(self.dtype)

    def diagonal(self) -> Tensor:
        """Refuse: it would take a product for every parameter."""
        raise NotImplementedError(
            "The exact trace and diagonal exist only on the two-layer kernels. "
            "Use beoskit.estimate_trace(H)."
        )

    def _sum(self, rows: Tensor, batches: list[tuple[Batch, float]], most: int) -> Tensor:
        """Multiply up to `most` rows at a time. Only more than one takes `torch.func`."""
        total, split = torch.zeros_like(rows), self._model.split
        groups = math.ceil(len(rows) / most)
        vectors, sums = (each.chunk(groups) if most > 1 else each for each in (rows, total))
        vjp = graphs.functional_vjp if most > 1 else graphs.plain_vjp
        for batch, share in batches:
            multiply = self._kept.get(vjp) or self._graph(vjp, batch)
            if self._kept:
                self._kept[vjp] = multiply
            multiply = graphs.for_rows(multiply) if most > 1 else multiply
            with torch.no_grad():
                for vector, sum_ in zip(vectors, sums, strict=True):
                    for part, product in zip(split(sum_), multiply(split(vector)), strict=True):
                        part.add_(product, alpha=share)
            del multiply  # before the next graph is built
        return total

    @cached_property
    def _most_together(self) -> int:
        if not self._batches:
            return 1
        largest = max(self._batches, key=lambda pair: pair[0][0].numel())
        saved = graphs.saved_bytes(self._outputs(largest[0][0]), self._model.theta)
        each = saved + self.shape[0] * self._model.dtype.itemsize
        count = min(_MOST_BYTES // each, max(_ENOUGH_TOGETHER, _SMALL_BYTES // each))
        if count >= _LEAST_TOGETHER and self._routes_agree([largest]):
            return count
        self._kept.pop(graphs.functional_vjp, None)
        return 1

    def _routes_agree(self, batches: list[tuple[Batch, float]]) -> bool:
        """torch.func refuses some models, and silently differentiates through `Tensor.data`."""
        probe = torch.from_numpy(generator(0, "routes").standard_normal((1, self.shape[0])))
        probe = probe.to(self.device, self._model.dtype)
        try:
            found = self._sum(probe, batches, _LEAST_TOGETHER)
        except Exception:  # whatever it is, the plain route does without
            return False
        expected = self._sum(probe, batches, 1)
        return bool(found.dist(expected) <= 100 * torch.finfo(probe.dtype).eps * expected.norm())

    def _first_graph(self, batch: Batch) -> Map:
        library: Any = getattr(torch, self.device.type, None)
        gpus = [self.device] if hasattr(library, "get_rng_state") else []

        def states() -> list[Tensor]:
            return [torch.get_rng_state(), *(library.get_rng_state(gpu) for gpu in gpus)]

        with torch.random.fork_rng(gpus, device_type=self.device.type if gpus else "cuda"):
            before = states()
            graph = self._graph(graphs.plain_vjp, batch)
            if not all(map(torch.equal, before, states())):
                raise InputError(
                    "The model draws random numbers, as dropout does in training mode, so its loss "
                    "has no one Hessian. Call model.eval() first."
                )
        return graph

    def _graph(self, vjp: Vjp, batch: Batch) -> Map:
        """Return the function that multiplies a vector by this batch's matrix."""
        x, y = batch

        def loss(outputs: Parts) -> Parts:
            return (batch_loss(self._loss, outputs[0], y.to(outputs[0].device).clone()),)

        return self._build(vjp, self._outputs(x), loss, self._model.theta)

    def _outputs(self, x: Tensor) -> Map:
        return lambda theta: (self._model.outputs(theta, x),)


def _residuals_cancel(loss: Loss, y: Tensor) -> bool:
    """Say whether labels are so far from zero, for their spread, that float32 loses f − y."""
    if squared_error_name(loss) is None:
        return False
    spread, mean = torch.std_mean(y.float(), correction=0)
    return bool(mean.abs() > _MOST_LABEL_OFFSET * spread)


def _refuse_batch_statistics(model: nn.Module) -> None:
    for name, part in model.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and (
            part.training or part.running_mean is None
        ):
            raise InputError(
                f"The layer {name!r} uses batch statistics, so the loss depends on how the rows "
                "are batched. Call model.eval() first, or give all the rows as one batch."
            )
