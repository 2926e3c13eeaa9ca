"""Turns users' arrays into checked, contiguous tensors."""

import math
import warnings
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import move_to
from beoskit._base.errors import InputError, NotFiniteError
from beoskit._base.threads import PROCESS_STATE
from beoskit._base.waiting import is_capturing

ArrayLike: TypeAlias = Any
"""A tensor, NumPy array, nested list, DataFrame or Series."""


def as_tensor(name: str, value: ArrayLike) -> Tensor:
    """Return real numbers as a detached tensor, which may share their memory: never write to it."""
    if not isinstance(value, Tensor):
        return _from_numpy(name, value)
    if value.is_complex() or value.layout != torch.strided:
        raise InputError(f"{name} must be a dense array of real numbers; convert it first.")
    return value.detach().resolve_neg()


def _from_numpy(name: str, value: ArrayLike) -> Tensor:
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(np.result_type(value.dtype, np.float16)), np.nan)
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {'None' if value is None else array.dtype}")
        single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
        array = np.require(array, np.float32 if single else np.float64, ["C", "A"])
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if any(stride < 0 for stride in array.strides):  # NumPy ignores them on axes of length one
        array = array.copy()
    if not array.flags.writeable:  # torch would warn of it, and pandas gives such views
        with PROCESS_STATE, warnings.catch_warnings(action="ignore"):
            return torch.from_numpy(array)
    return torch.from_numpy(array)


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """Return the widest dtype, where integers count as float64 and half precision as float32."""
    narrow = all(t.is_floating_point() and t.dtype != torch.float64 for t in tensors)
    return torch.float32 if narrow else torch.float64


def working_device(*tensors: Tensor) -> torch.device:
    """Return the device of the first tensor that is not on the CPU, or else the CPU."""
    return next((t.device for t in tensors if t.device.type != "cpu"), torch.device("cpu"))


def float_dtype(dtype: torch.dtype | None) -> torch.dtype:
    """Return the checked dtype for new arrays, which is torch's default if none is given."""
    dtype = torch.get_default_dtype() if dtype is None else dtype
    if dtype not in (torch.float32, torch.float64):
        raise InputError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}.")
    return dtype


def convert(
    name: str, tensor: Tensor, dtype: torch.dtype, device: torch.device, *, first_row: int = 0
) -> Tensor:
    """Return a contiguous tensor of finite numbers in `dtype`, on `device` if it has that dtype."""
    converted = move_to(tensor, dtype, device).contiguous()
    # A finite sum clears every entry, in one pass and with no array of flags.
    if (
        is_capturing(converted.device)
        or math.isfinite(converted.detach().sum())
        or converted.isfinite().all()
    ):
        return converted
    index = (~converted.isfinite()).nonzero()[0].tolist()
    value = tensor[tuple(index)].item()
    place = f" in row {first_row + index[0]}" if index else ""
    place += f", column {index[1]}" if len(index) > 1 else ""
    if np.isfinite(value):
        raise InputError(f"{name} has {value:g}{place}, too large for float32. Use float64.")
    raise NotFiniteError(f"{name} has {value}{place}. Remove or replace every NaN and Inf.")


def as_matrix(name: str, value: ArrayLike, columns: int | None = None) -> Tensor:
    """Return an (n, d) tensor with at least one row and one column."""
    matrix = as_tensor(name, value)
    shape = tuple(matrix.shape)
    if matrix.ndim in (1, 2) and matrix.numel() == 0:
        empty = "rows" if shape[0] == 0 else "columns"
        raise InputError(f"{name} has no {empty} (its shape is {shape}). Give at least one.")
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must have shape (rows, features), not {shape}. "
            f"Use {name}.reshape(len({name}), -1)."
        )
    if columns is not None and shape[1] != columns:
        raise InputError(
            f"{name} has {shape[1]} columns where {columns} are needed. "
            "Give one column for each feature."
        )
    return matrix


def as_vector(name: str, value: ArrayLike, length: int, each: str) -> Tensor:
    """Return a (length,) tensor, given that or one column. `each` says what an entry belongs to."""
    vector = as_tensor(name, value)
    if vector.shape not in ((length,), (length, 1)):
        raise InputError(
            f"{name} has shape {tuple(vector.shape)} where ({length},) is needed. "
            f"Give one number for each {each}."
        )
    return vector.reshape(length)


def host_array(name: str, tensor: Tensor) -> np.ndarray:
    """Return a copy in NumPy, as finite float64 numbers."""
    return convert(name, tensor, torch.float64, torch.device("cpu")).numpy().copy()


def as_data(name: str, value: ArrayLike, columns: int | None = None) -> Tensor:
    """Return checked (n, d) data in its own working dtype, on its own device."""
    matrix = as_matrix(name, value, columns)
    return convert(name, matrix, working_dtype(matrix), matrix.device)


def as_labels(name: str, value: ArrayLike, x: Tensor) -> Tensor:
    """Return a whole number for each row of `x`, as int64 on its device."""
    labels = convert(name, as_vector(name, value, len(x), "row of x"), torch.float64, x.device)
    if not torch.equal(labels, labels.round()):
        raise InputError(f"{name} must be whole numbers, one for each row's group.")
    return labels.long().to(x.device)
