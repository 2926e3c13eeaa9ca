"""The loss of any model, on one batch and over several."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn

from beoskit._base.checks import one_of
from beoskit._base.errors import InputError
from beoskit._base.losses import loss_scale

Loss: TypeAlias = str | Callable[[Tensor, Tensor], Tensor]


def squared_error_name(loss: Loss) -> str | None:
    """Return the name of a loss that the kernels have, or None for any other."""
    if callable(loss):
        return "mse" if type(loss) is nn.MSELoss and loss.reduction == "mean" else None
    name = one_of("loss", loss, ["half_mse", "mse", "cross_entropy"])
    return None if name == "cross_entropy" else name


def batch_loss(loss: Loss, outputs: Tensor, y: Tensor) -> Tensor:
    """Return the loss of one batch, never broadcasting the labels against the outputs."""
    name = squared_error_name(loss)
    is_alike = y.squeeze().shape == outputs.squeeze().shape
    if name is not None:
        if not is_alike:
            raise InputError(
                f"y has shape {tuple(y.shape)} and the outputs have {tuple(outputs.shape)}. "
                "Give one label for each output, or use loss='cross_entropy' for classes."
            )
        return loss_scale(name) / 2 * (outputs - y.to(outputs).view_as(outputs)).square().mean()
    if isinstance(loss, str):
        return nn.functional.cross_entropy(
            outputs, y.to(outputs) if is_alike else _classes(y, outputs)
        )
    if y.is_floating_point():
        y = y.to(outputs).view_as(outputs) if is_alike else y.to(outputs)
    value = loss(outputs, y)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise InputError("loss must return one number as a tensor: the mean over the batch.")
    return value.sum()


def batch_shares(loss: Loss, labels: list[Tensor]) -> list[float]:
    """Return the factors on the batches' losses that add up to the loss of all the rows at once."""
    if getattr(loss, "reduction", None) == "sum":
        return [1.0] * len(labels)
    sizes = [_size(loss, y) for y in labels]
    return [size / sum(sizes) if size > 0 else 0 for size in sizes]


def _size(loss: Loss, y: Tensor) -> float:
    """Return what the batch's loss is a mean over. Classes may be weighted or ignored."""
    loss = nn.CrossEntropyLoss() if loss == "cross_entropy" else loss
    if not isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) or y.is_floating_point():
        return len(y)
    counted = y[y != loss.ignore_index]
    return len(counted) if loss.weight is None else loss.weight[counted].sum().item()


def _classes(y: Tensor, outputs: Tensor) -> Tensor:
    shape = outputs.shape[:1] + outputs.shape[2:]
    classes = outputs.shape[1] if outputs.ndim > 1 else 1
    is_class = (y == y.long()) & (
        ((y >= 0) & (y < classes)) | (y.long() == nn.CrossEntropyLoss().ignore_index)
    )
    if y.numel() != shape.numel() or not torch.all(is_class):
        raise InputError(
            f"For cross_entropy, y must hold a class from 0 to {classes - 1} for each row, or "
            "probabilities shaped like the outputs."
        )
    return y.long().view(shape)
