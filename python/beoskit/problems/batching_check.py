"""Checks that batches add up to the loss of all the rows at once, by joining neighbouring ones."""

import itertools
from contextlib import suppress

import torch
from torch import Tensor, nn

from beoskit._base.errors import InputError
from beoskit.problems.batches import Batch, first_rows, join
from beoskit.problems.evaluation import Evaluation

_ONE_BATCH = "give all the rows as one batch"
_ROWS = 8
# A card may multiply in TF32, and in another way for another number of rows.
_OUTPUTS_AGREE, _LOSSES_AGREE = 1e-2, 1e-4


def uses_batch_statistics(layer: nn.Module) -> bool:
    """Find the usual way in which a row's output depends on the other rows."""
    is_norm = isinstance(layer, nn.modules.batchnorm._BatchNorm)
    return is_norm and (layer.training or layer.running_mean is None)


def refuse_batch_statistics(model: nn.Module) -> None:
    """Refuse a model with such a layer."""
    for name, part in model.named_modules():
        if uses_batch_statistics(part):
            raise InputError(
                f"The layer {name!r} uses batch statistics, so the loss depends on how the rows "
                f"are batched. Call model.eval() first, or {_ONE_BATCH}."
            )


def refuse_mixed_rows(evaluation: Evaluation, batches: list[Batch]) -> None:
    """Refuse any other."""
    pair = [first_rows(batch, _ROWS) for batch in batches[:2]]
    # Sequences of two lengths, say, have no one batch to be compared with.
    with suppress(RuntimeError, IndexError):
        *apart, together = (_outputs(evaluation, batch) for batch in [*pair, join(pair)])
        expected = torch.cat(apart)
        if (
            together.shape == expected.shape
            and together.dist(expected) > _OUTPUTS_AGREE * expected.norm()
        ):
            raise InputError(
                "The model's output for a row depends on the other rows of its batch, so the loss "
                f"depends on how they are batched. Remove that, or {_ONE_BATCH}."
            )


def find_shares(evaluation: Evaluation, batches: list[Batch], sizes: list[float]) -> list[float]:
    """Return the factor on a user's loss of each batch, if it is a mean over `sizes` or a sum."""
    is_mean = is_sum = True
    outputs = (_outputs(evaluation, batch) for batch in batches)
    for first, second in itertools.pairwise(zip(outputs, batches, sizes, strict=True)):
        pair = [(found, y) for found, (_, y), _ in (first, second)]
        with suppress(RuntimeError, IndexError):  # as above
            a, b, both = (_value_and_slope(evaluation, *each) for each in [*pair, join(pair)])
            share = first[2] / (first[2] + second[2])
            is_mean &= _adds_up(both, share * a, (1 - share) * b)
            is_sum &= _adds_up(both, a, b)
    if not (is_mean or is_sum):
        raise InputError(
            "The loss is neither a mean nor a sum over the rows, so it depends on how they are "
            "batched. Ignored labels do that: give an nn.CrossEntropyLoss for those. "
            f"Or {_ONE_BATCH}."
        )
    is_declared_sum = is_sum and getattr(evaluation.copy.others[0], "reduction", None) == "sum"
    return [size / sum(sizes) if is_mean and not is_declared_sum else 1 for size in sizes]


def _outputs(evaluation: Evaluation, batch: Batch) -> Tensor:
    """Run the model with gradients on, as the products do: it may behave otherwise without."""
    return evaluation.outputs(evaluation.copy.theta, batch[0]).detach()


def _value_and_slope(evaluation: Evaluation, outputs: Tensor, y: object) -> Tensor:
    """Return the loss, followed by its gradient in the outputs."""
    outputs = outputs.detach().requires_grad_()
    value = evaluation.loss(outputs.clone(), y)
    slope = torch.autograd.grad(value, outputs)[0]
    return torch.cat([value.detach()[None], slope.flatten()])


def _adds_up(both: Tensor, a: Tensor, b: Tensor) -> bool:
    values_agree = (both[0] - a[0] - b[0]).abs() <= _LOSSES_AGREE * (a[0].abs() + b[0].abs())
    slopes = torch.cat([a[1:], b[1:]])
    return bool(values_agree and both[1:].dist(slopes) <= _LOSSES_AGREE * slopes.norm())
