"""Decides whether a table's target is classes, and numbers them."""

from typing import Any

import torch
from torch import Tensor

from beoskit._base.errors import InputError
from beoskit._base.names import quote
from beoskit.tables.dataset import Dataset
from beoskit.tables.features import FEW_VALUES
from beoskit.tables.target import ROWS_IN_CLASS


def looks_like_classes(data: Dataset) -> bool:
    """Say whether the target is text, a few whole numbers, or many that are about as common."""
    assert data.y is not None
    values, sizes = data.y.unique(return_counts=True)
    if data.classes is not None or len(values) < 2 or (values % 1 != 0).any():
        return data.classes is not None and len(values) > 1
    is_balanced = sizes.min() >= max(ROWS_IN_CLASS, sizes.max() / 2)
    is_few = len(values) <= min(FEW_VALUES, max(len(data.y) / ROWS_IN_CLASS, 2))
    return is_few or bool(is_balanced and values[0] in (0, 1) and values[-1] <= len(values))


def numbered_classes(data: Dataset) -> tuple[Tensor, list[Any]]:
    """Return each row's class as a number from 0, and the classes: text, or the file's numbers."""
    assert data.y is not None
    values, numbers = torch.unique(data.y, return_inverse=True)
    if not 2 <= len(values) <= max(FEW_VALUES, len(numbers) / ROWS_IN_CLASS):
        raise InputError(
            f"The target {quote(data.target_name)} does not hold classes: among its "
            f"{len(numbers):,} rows, the number of different values is {len(values):,}."
        )
    own = [int(value) if value.is_integer() else value for value in values.tolist()]
    return numbers, own if data.classes is None else [data.classes[int(value)] for value in own]
