"""Finds how the batches of labelled data add up to the loss of all the rows at once."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from beoskit._base import private_api
from beoskit._base.errors import InputError
from beoskit.borrowing.loading import copy_batch
from beoskit.labelled.batches import Batch, can_join, count_rows, first_rows, join
from beoskit.labelled.losses import STATE_THE_LOSS, Loss, batch_sizes, known_reduction
from beoskit.problems.objective import Run

_WAYS_OUT = f"Give all the rows as one batch, or say how batches combine. {STATE_THE_LOSS}"
_ROWS = 8
# A card may multiply in TF32, and in another way for another number of rows.
_OUTPUTS_AGREE, _LOSSES_AGREE = 1e-2, 1e-4


def uses_batch_statistics(layer: nn.Module) -> bool:
    """Say whether a layer normalises each row by the other rows of its batch."""
    return private_api.is_batch_norm(layer) and (layer.training or layer.running_mean is None)


def refuse_batch_statistics(model: nn.Module) -> None:
    """Raise InputError if any layer normalises by batch statistics."""
    for name, part in model.named_modules():
        if uses_batch_statistics(part):
            raise InputError(
                f"The layer {name!r} uses batch statistics, so the loss depends on how the rows "
                f"are batched. {_WAYS_OUT}"
            )


def refuse_mixed_rows(run: Run, batches: list[Batch]) -> None:
    """Raise InputError if two batches, joined, give other outputs or another penalty than apart."""
    pair = [first_rows(batch, _ROWS) for batch in batches[:2]]
    apart = [run(batch) for batch in pair]
    if not can_join(*pair):  # as with sequences of two lengths
        together = apart[0]
    else:
        together = run(join(pair))
        expected = torch.cat([torch.atleast_1d(found.outputs).flatten() for found in apart])
        found = torch.atleast_1d(together.outputs).flatten()
        if found.shape != expected.shape or found.dist(expected) > _OUTPUTS_AGREE * expected.norm():
            raise InputError(
                "The model's output for a row depends on the other rows of its batch, so the loss "
                f"depends on how they are batched. {_WAYS_OUT}"
            )
    if together.penalty is not None:
        rows = [count_rows(y) for _, y in pair]
        penalties = torch.stack([each.penalty for each in apart if each.penalty is not None])
        mean = penalties @ penalties.new_tensor(rows) / sum(rows)
        if (together.penalty - mean).abs() > _LOSSES_AGREE * together.penalty.abs():
            raise InputError(f"The penalty depends on how the rows are batched. {_WAYS_OUT}")


def find_shares(
    loss: Loss, batches: list[Batch], run: Run, score: Callable[[Tensor, Any], Tensor]
) -> list[float]:
    """Return each batch's factor in the whole loss, which must be a mean or a sum over rows."""
    sizes = batch_sizes(loss, [y for _, y in batches])
    reduction = known_reduction(loss) or _found_reduction(batches, sizes, run, score)
    return [size and (size / sum(sizes) if reduction == "mean" else 1) for size in sizes]


def _found_reduction(
    batches: list[Batch], sizes: list[float], run: Run, score: Callable[[Tensor, Any], Tensor]
) -> str:
    """Tell a mean from a sum, by comparing neighbouring batches apart and joined."""

    def value_and_slope(outputs: Tensor, y: Any) -> Tensor:
        outputs = outputs.detach().requires_grad_()
        value = score(outputs, y)
        return torch.cat([value.detach()[None], torch.autograd.grad(value, outputs)[0].flatten()])

    def scored(batch: Batch) -> Batch:
        return torch.atleast_1d(run(batch).outputs).detach(), batch[1]

    is_mean = is_sum = True
    pairs = itertools.pairwise(map(scored, batches)) if len(batches) > 1 else ()
    for pair, (first, second) in zip(pairs, itertools.pairwise(sizes), strict=True):
        if not can_join(*pair):
            raise InputError(
                "The batches' outputs differ in shape, so it cannot be told whether the loss is a "
                f"mean or a sum, and over what. {STATE_THE_LOSS}"
            )
        a, b, both = (value_and_slope(*copy_batch(each)) for each in [*pair, join(list(pair))])
        is_mean &= _adds_up(both, a * first / (first + second), b * second / (first + second))
        is_sum &= _adds_up(both, a, b)
    if not (is_mean or is_sum):
        raise InputError(
            "The loss is neither a mean nor a sum over the rows. Ignored labels do that: give an "
            f"nn.CrossEntropyLoss for those. {_WAYS_OUT}"
        )
    return "mean" if is_mean else "sum"


def _adds_up(both: Tensor, a: Tensor, b: Tensor) -> bool:
    values_agree = (both[0] - a[0] - b[0]).abs() <= _LOSSES_AGREE * (a[0].abs() + b[0].abs())
    slopes = torch.cat([a[1:], b[1:]])
    return bool(values_agree and both[1:].dist(slopes) <= _LOSSES_AGREE * slopes.norm())
