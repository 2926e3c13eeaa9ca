"""Decides what each column holds: numbers, dates, categories, or nothing to learn from."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import compress

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name, quote, quote_list
from beoskit.tables.cells import LIST
from beoskit.tables.dates import date_formats
from beoskit.tables.encoding import Column, bad_cells, categories_of
from beoskit.tables.table import Table, option

FEW_VALUES = 20
_MOST_CATEGORIES = 100
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?(id|idx|index)|row[ _.]?(names?)?|no\.?)|.*[a-z]I[dD]")
_NUMBER_WITH_TEXT = re.compile(r"\W{0,3}\d([\d.,_ ]|:-?|e-)*\D{0,8}")
_NOTES = {
    "categories": "Made a column of 0 and 1 for each category of {}.",
    "rare": f"Only the {_MOST_CATEGORIES} most common categories have one in {{}}.",
    "dates": "Read {} as dates, in days since 1970.",
    "empty": "Left out {}, where every cell is missing.",
    "names": f"Left out {{}}, as only naming or numbering the rows. See {option('keep')}.",
    "filled": "Filled the missing cells of {} with the column's median.",
}


def plan_features(
    table: Table,
    features: list[int],
    kept: set[int],
    decimal: str,
    rows: np.ndarray,
    *,
    fills: bool,
) -> dict[int, Column]:
    """Return the columns to use by their positions, and add notes on what is done with them.

    Only the categories count that are in the `rows` which this mask chooses.
    """
    columns, noted = {}, defaultdict(list)
    for index in features:
        cells, name = table.columns[index], table.names[index]
        column, numbers = read_numbers(table, index, decimal)
        known = numbers[np.isfinite(numbers)]
        if column is None:
            column, kinds = _of_text(table, index, rows, is_kept=index in kept)
        elif len(known) == 0 and not bad_cells(cells, numbers).any():
            kinds = ["empty"]
        elif index not in kept and len(features) > 1 and _numbers_rows(name, numbers, index == 0):
            kinds = ["names"]
        else:
            column = replace(column, fill=float(np.median(known)) if len(known) else 0.0)
            kinds = ["dates"] * bool(column.date_format)
            kinds += ["filled"] * (fills and len(known) < len(cells))
        for kind in kinds:
            noted[kind].append(name)
        if not {"empty", "names"} & set(kinds):
            columns[index] = column
    table.notes += [
        text.format(quote_list(noted[kind])) for kind, text in _NOTES.items() if noted[kind]
    ]
    return columns


def read_numbers(table: Table, index: int, decimal: str) -> tuple[Column | None, np.ndarray]:
    """Return a column's description and its numbers. For text, the description is None."""
    cells, column = table.columns[index], Column(table.names[index], decimal)
    numbers = column.numbers(cells)
    words = list(map(str, cells[bad_cells(cells, numbers) & np.isnan(numbers)].tolist()))
    if (
        not words
        or cells.dtype.kind not in "TO"
        or words[0].startswith(LIST)
        or not _is_text(words, numbers)
    ):
        return column, numbers
    dated = [replace(column, date_format=each) for each in date_formats(words)]
    readings = [(each, each.numbers(cells)) for each in dated]
    readings.sort(key=lambda reading: np.isnan(reading[1]).sum())
    for _, other in readings[1:]:
        differs = np.nan_to_num(other) != np.nan_to_num(readings[0][1])
        if differs.any() and np.isnan(other).sum() == np.isnan(readings[0][1]).sum():
            raise InputError(
                f"The date {quote(cells[differs.argmax()])} in "
                f"{table.cell(index, int(differs.argmax()))} may have its day or its month first. "
                f"Write dates as 2024-12-31, or give {option('drop', table.handle(index))}."
            )
    return readings[0] if readings else (None, numbers)


def _is_text(words: list[str], numbers: np.ndarray) -> bool:
    """Tell text from numbers with a few bad cells, given the cells that are no numbers."""
    known, counts = numbers[np.isfinite(numbers)], Counter(words)
    # Such as 2, 3, 4 and "5 or more", and such as tickets of which only some have letters.
    are_words_common = min(counts.values()) >= max(len(known) / 20, 5)
    is_coded = len(np.unique(known)) <= FEW_VALUES and are_words_common
    is_named = len(counts) > FEW_VALUES and len(words) > len(known) / 4
    return len(words) > len(known) or is_coded or is_named


def _of_text(
    table: Table, index: int, used: np.ndarray, *, is_kept: bool
) -> tuple[Column, list[str]]:
    cells = categories_of(table.columns[index])
    keys = list(map(normalise_name, cells))
    counts = Counter(compress(keys, used))
    spellings = dict(zip(keys[::-1], cells[::-1], strict=True))
    rows, different = counts.total() - counts[""], len(counts) - ("" in counts)
    is_unique = different == rows or different > max(FEW_VALUES, rows / 2)
    if (is_unique or different > FEW_VALUES) and not (
        is_kept or _IDENTIFIER.fullmatch(table.names[index])
    ):
        written = np.array([bool(_NUMBER_WITH_TEXT.fullmatch(cell)) for cell in cells])
        if written.sum() > 0.9 * rows:
            table.refuse(index, written, f"a plain number (see {option('drop')})")
    common = sorted(key for key, _ in counts.most_common(_MOST_CATEGORIES))
    column = Column(table.names[index], categories=[spellings[key] for key in common])
    if is_unique and not is_kept:
        return column, ["names"]
    return column, ["categories"] + ["rare"] * (len(counts) > _MOST_CATEGORIES)


def _numbers_rows(name: str, values: np.ndarray, is_first: bool) -> bool:
    """Say whether a first column counts the rows, or one named as an identifier rarely repeats."""
    if _IDENTIFIER.fullmatch(name):
        return bool((values % 1 == 0).all() and len(np.unique(values)) > max(0.9 * len(values), 2))
    counts = is_first and values[0] in (0, 1) and len(values) >= (4 if name == "0" else 5)
    return counts and bool((np.diff(values) == 1).all())
