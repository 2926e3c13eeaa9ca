"""NPY, NPZ, PyTorch and idx files. No object but an array is unpickled."""

import io
import math
import pickle
import struct
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.errors import InputError
from beoskit.tables.bundles import PICKLED, bundle_to_table, matrix_to_table
from beoskit.tables.files import FEWER_ROWS, open_archive, read_bytes
from beoskit.tables.table import ReadOptions, Table

# The file, its array, and that array by columns. The float64 copy has a check of its own.
_COPIES = 3
_MOST_ITEMS = 6  # three splits, each with its labels
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_npy(path: Path, _: ReadOptions) -> Table:
    """Read a matrix, whose columns are called 0, 1, ..., or an array with named fields."""
    file = io.BytesIO(read_bytes(path, _COPIES))
    table = matrix_to_table(np.lib.format.read_array(file, allow_pickle=False))
    if file.read(1):
        table.doubts.append("Left out what follows the array: a second array, or damage.")
    return table


def read_npz(path: Path, options: ReadOptions) -> Table:
    """Read the features and the target from among the named arrays."""
    with np.lib.npyio.NpzFile(open_archive(path, _COPIES), allow_pickle=False) as file:
        if {"format", "shape", "data"} <= set(file):
            raise InputError("It holds a sparse matrix. Save its .toarray() with numpy.save.")
        return bundle_to_table({name: _member(file, name) for name in file}, options)


def _member(file: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    try:
        return np.asarray(file[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return PICKLED  # which matters only if this array is wanted


def read_pt(path: Path, options: ReadOptions) -> Table:
    """Read a tensor, or tuples and dicts of tensors, that `torch.save` wrote."""
    file = open_archive(path, _COPIES)
    _verify_checksums(file)
    try:
        with torch.sparse.check_sparse_tensor_invariants():
            saved = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "It is damaged, or holds objects other than tensors, which are never unpickled. "
            "Write a new file with torch.save((x, y), new_path), where x and y are tensors."
        ) from None
    if isinstance(saved, Tensor):
        return matrix_to_table(_to_numpy(saved))
    arrays = dict(_named_arrays(saved, ""))
    if any(name.endswith("weight") and array.ndim > 1 for name, array in arrays.items()):
        raise InputError("It holds a model's weights. Give the file that holds the data.")
    return bundle_to_table(arrays, options)


def _verify_checksums(file: io.BytesIO) -> None:
    """Raise if the numbers have changed since saving, which torch itself does not notice."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.CRC != 0:  # torch can be told to write none
                    archive.read(member)
    file.seek(0)


def _named_arrays(saved: object, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each array with a name. A pair is x and y, and longer tuples are named as in NPZ."""
    if isinstance(saved, Tensor):
        yield name, _to_numpy(saved)
    elif isinstance(saved, dict):
        for key, value in saved.items():
            yield from _named_arrays(value, f"{name}.{key}" if name else str(key))
    elif isinstance(saved, list | tuple):
        if all(isinstance(item, int | float | str) for item in saved):
            yield name or "arr_0", np.array(saved)
        elif len(saved) > _MOST_ITEMS or (isinstance(saved, list) and _are_rows(saved)):
            raise InputError(
                f"It holds a list of {len(saved)} items. If they are rows, join them with "
                "torch.stack, and save that to a new file."
            )
        else:
            keys = "xy" if len(saved) == 2 else [f"arr_{i}" for i in range(len(saved))]
            yield from _named_arrays(dict(zip(keys, saved, strict=True)), name)


def _are_rows(items: list[object]) -> bool:
    return len(items) > 2 and all(isinstance(item, Tensor) and item.ndim == 1 for item in items)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    # A sparse or expanded tensor is far larger than its file.
    require_memory(_COPIES * tensor.element_size() * tensor.numel(), "Reading it", FEWER_ROWS)
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16
    return tensor.to_dense().numpy(force=True)


def is_idx(content: bytes) -> bool:
    """Say whether a file starts as MNIST's do: two zeros, a type and a number of dimensions."""
    return len(content) >= 4 and content[:2] == b"\0\0" and content[2] in _IDX_TYPES


def read_idx(content: bytes) -> Table:
    """Read an idx file, whose big-endian sizes are followed by its numbers."""
    dtype, start = np.dtype(_IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = struct.unpack(f">{content[3]}I", content[4:start]) if len(content) >= start else ()
    expected = start + dtype.itemsize * math.prod(shape)
    if len(content) != expected:
        raise InputError(
            f"It is a damaged idx file: its {len(content):,} bytes are not what its header "
            "promises. Download or copy it again."
        )
    return matrix_to_table(np.frombuffer(content, dtype, offset=start).reshape(shape))
