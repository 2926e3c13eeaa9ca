"""The loss of any model, on one batch and over several."""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor, nn
from torch.nn import functional

from beoskit._base.checks import one_of
from beoskit._base.devices import cast_like
from beoskit._base.errors import InputError
from beoskit._base.losses import SQUARED_ERRORS, loss_scale
from beoskit.labelled.batches import count_rows

Loss: TypeAlias = str | Callable[[Tensor, Any], Tensor]
Penalty: TypeAlias = Callable[[Any], Tensor]

STATE_THE_LOSS = (
    "Measure bk.Objective(model, batches, loss=lambda model, batch: ..., weight=...), "
    "which is the weighted mean of the batches' losses."
)
_OVER_CLASSES = ("cross_entropy", functional.cross_entropy, functional.nll_loss)
_IGNORED = nn.CrossEntropyLoss().ignore_index


def squared_error_name(loss: Loss) -> str | None:
    """Return the name of a loss that the kernels have, or None for any other."""
    if callable(loss):
        is_mse = type(loss) is nn.MSELoss and loss.reduction == "mean"
        return "mse" if is_mse or loss is functional.mse_loss else None
    name = one_of("loss", loss, [*SQUARED_ERRORS, "cross_entropy", "logistic"])
    return name if name in SQUARED_ERRORS else None


def is_built_in(loss: Loss) -> bool:
    """Say whether `built_in_loss` computes this loss, so that none of the user's code runs."""
    return isinstance(loss, str) or squared_error_name(loss) is not None


def built_in_loss(loss: Loss, outputs: Tensor, y: Any) -> Tensor:
    """Return the loss of one batch, never broadcasting the labels against the outputs."""
    if not isinstance(y, Tensor):
        raise InputError(f"y must be one array for this loss, not a {type(y).__name__}.")
    if loss == "cross_entropy":
        return _cross_entropy(outputs, y)
    if not is_alike(y, outputs) or (loss == "logistic" and y.numel() != len(y)):
        wanted = "one output and one label" if loss == "logistic" else "one label for each output"
        raise InputError(
            f"y has shape {tuple(y.shape)} and the outputs have {tuple(outputs.shape)}. "
            f"Give {wanted}, or use loss='cross_entropy' for classes."
        )
    labels = cast_like(y, outputs).view_as(outputs)
    if (name := squared_error_name(loss)) is None:
        return -functional.logsigmoid(outputs.where(labels > 0, -outputs)).mean()
    outputs_in_row = y.numel() // len(y) if name == "half_sse" else 1
    return outputs_in_row * loss_scale(name) / 2 * functional.mse_loss(outputs, labels)


def known_reduction(loss: Loss) -> str | None:
    """Return "mean" or "sum" for a loss whose reduction is known, and otherwise None."""
    is_torchs = type(loss).__module__ == nn.CrossEntropyLoss.__module__
    if is_torchs and getattr(loss, "reduction", None) == "sum":
        return "sum"
    return "mean" if is_built_in(loss) or _is_over_classes(loss) else None


def outputs_or_logits(result: Any) -> Tensor | None:
    """Return a model's result if it is a tensor, or else its logits, as in Hugging Face."""
    outputs = getattr(result, "logits", result)
    return outputs if isinstance(outputs, Tensor) else None


def is_alike(y: Tensor, outputs: Tensor) -> bool:
    """Say whether the labels' and the outputs' shapes differ only in axes of length one."""
    return y.squeeze().shape == outputs.squeeze().shape


def as_scalar(name: str, value: object) -> Tensor:
    """Return what a user's function gave, or raise InputError unless it is one number."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        mean = ": the mean over the batch" if name == "loss" else ""
        raise InputError(f"{name} must return one number as a tensor{mean}.")
    return value.sum()


def check_labels(loss: Loss, labels: list[Any]) -> None:
    """Raise InputError unless the logistic labels of all batches together are two classes."""
    if loss == "logistic" and all(isinstance(y, Tensor) for y in labels):
        found = {value for y in labels for value in y.unique()[:3].tolist()}
        if not (found <= {0, 1} or found <= {-1, 1}):
            raise InputError(
                f"For logistic, y must hold 0 and 1, or -1 and 1, not {sorted(found)[:5]}."
            )


def batch_sizes(loss: Loss, labels: list[Any]) -> list[float]:
    """Return the divisor of each batch's mean loss. Classes may be weighted or ignored."""
    if loss in _OVER_CLASSES:
        loss = nn.CrossEntropyLoss()
    return [_size(loss, y) for y in labels]


def _size(loss: Loss, y: Any) -> float:
    if not isinstance(y, Tensor):
        return count_rows(y)
    if not isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss):
        return y.numel() if is_built_in(loss) and loss != "half_sse" else len(y)
    counted = y[y != loss.ignore_index]
    if loss.weight is None or y.is_floating_point():
        return len(counted)
    return loss.weight[counted.long()].sum().item()


def require_classes(loss: Loss, outputs: Tensor) -> None:
    """Raise InputError for cross-entropy on one output, which is 0 or a softmax over rows."""
    if _is_over_classes(loss) and (outputs.ndim < 2 or outputs.shape[1] == 1):
        raise InputError(
            f"Cross-entropy needs an output for each class, but the outputs have shape "
            f"{tuple(outputs.shape)}. For two classes and one output, use loss='logistic'."
        )


def _is_over_classes(loss: Loss) -> bool:
    return loss in _OVER_CLASSES or type(loss) in (nn.CrossEntropyLoss, nn.NLLLoss)


def _cross_entropy(outputs: Tensor, y: Tensor) -> Tensor:
    # Torch has the classes on the second axis, and a sequence model on the last.
    if outputs.ndim > 2 and outputs.shape[:-1] == y.shape != outputs.shape[:1] + outputs.shape[2:]:
        outputs = outputs.movedim(-1, 1)
    require_classes("cross_entropy", outputs)
    if is_alike(y, outputs):
        return functional.cross_entropy(outputs, cast_like(y, outputs))
    return functional.cross_entropy(outputs, _classes(y, outputs).to(outputs.device))


def _classes(y: Tensor, outputs: Tensor) -> Tensor:
    shape = outputs.shape[:1] + outputs.shape[2:]
    classes = outputs.shape[1]
    labels = y.long()
    nearest = labels.clamp(0, classes - 1)
    are_classes = y.equal(nearest) or y.equal(nearest.masked_fill(labels == _IGNORED, _IGNORED))
    if y.numel() != shape.numel() or not are_classes:
        raise InputError(
            f"For cross_entropy, y must hold a class from 0 to {classes - 1} for each row, or "
            "probabilities shaped like the outputs."
        )
    return labels.view(shape)
