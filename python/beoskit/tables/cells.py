"""Cells that come with a type, from an array, a sheet or Parquet."""

from decimal import Decimal

import numpy as np

TEXT = np.dtypes.StringDType()
LIST = "a list of"
NUMBERS = (int, float, Decimal, np.integer, np.floating, np.bool_)


def to_column(values: np.ndarray) -> np.ndarray:
    """Return a column for a `Table`. Numbers stay numbers, and all else becomes text."""
    if values.dtype.kind in "biufT":
        return values
    if values.dtype.kind in "UcmM":
        return np.strings.strip(values.astype(str).astype(TEXT))
    cells = np.array([to_cell(value) for value in values.tolist()], object)
    typed = is_typed(cells)
    if typed.all():
        return cells.astype(np.float64)
    return cells if typed.any() else cells.astype(TEXT)


def to_cell(value: object) -> object:
    """Return a number as it is, and anything else as stripped text."""
    if isinstance(value, NUMBERS):
        return value
    if isinstance(value, np.ndarray | list | tuple):
        return f"{LIST} {len(value)}"
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return "" if value is None else str(value).strip()


def is_typed(cells: np.ndarray) -> np.ndarray:
    """Say which objects of a column are numbers already."""
    return np.array([not isinstance(cell, str) for cell in cells], bool)


def text_part(column: np.ndarray) -> np.ndarray:
    """Return the cells that are text, with empty ones in place of typed numbers."""
    if column.dtype.kind == "O":
        return np.where(is_typed(column), "", column).astype(TEXT)
    return column
