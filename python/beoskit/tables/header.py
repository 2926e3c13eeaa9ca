"""Tells a header from a title above it, from units below it, and from data."""

import numpy as np

from beoskit._base.errors import InputError
from beoskit._base.names import normalise_name
from beoskit.tables.first_rows import COLUMNS_AT_EACH_END, FirstRows
from beoskit.tables.numbers import is_number, to_numbers
from beoskit.tables.table import is_position, option


def find_header(top: FirstRows, target: str | int | None) -> tuple[int | None, int]:
    """Return the row of the header, if there is one, and the row at which the table starts.

    Of the wide rows above the data, the header is the last that has the target's name, or else
    the last that is mostly words, but not a row of units. With none, it may be numbers.
    """
    first = top.first_data()
    if first is None:  # with no numbers to go by, names are what the rows below do not repeat
        repeated = (top.text[1:] == top.text[0]).any(axis=0).mean() > 0.5
        return None if repeated and not _has_name(top, 0, target) else 0, 0
    # A header with no name for the index is narrow if the table is.
    above = [r for r in range(first) if top.is_wide(r) or (r == first - 1 and not top.text[r, 0])]
    named = [row for row in above if _has_name(top, row, target)]
    worded = [row for row in above if top.numbers[row].mean() < 0.5]
    if not named and _is_header_of_years(top, first, worded, target):
        return first, first
    if candidates := named or worded:
        header = candidates.pop()
        while candidates and _belongs_under(top, candidates[-1], header):
            header = candidates.pop()
        return header, header
    row = above[-1] if above else first
    return (row, row) if _is_numbered_header(top, row, bool(above)) else (None, first)


def count_subheads(top: FirstRows, has_levels: bool) -> int:
    """Count the rows under a header, which is row 0, that say more of the columns.

    They hold units or descriptions. Under a header that `has_levels`, pandas also writes a row
    with only the index's name.
    """
    for row in range(1, min(len(top.text), 4)):
        described = top.count_names(row) > 1 and not top.numbers[row].any()
        names_index = has_levels and not (top.text[row, top.text[0] != ""] != "").any()
        if not (described or names_index or top.is_units(row)):
            return row - 1
    return 0


def _has_name(top: FirstRows, row: int, target: str | int | None) -> bool:
    if target is None or is_position(target, top.text.shape[1]):
        return False
    return normalise_name(str(target)) in map(normalise_name, top.text[row].tolist())


def _belongs_under(top: FirstRows, upper: int, lower: int) -> bool:
    """Say whether the lower of two rows of words is units, or data with gaps or slips."""
    if top.count_names(lower) == 0:
        return True
    in_preamble = upper > 0 and top.follows(upper - 1, upper)
    fits = top.widths[upper] <= top.widths[lower + 1 :].max() and not in_preamble
    return bool(fits and top.follows(upper, lower) and top.is_units(lower))


def _is_header_of_years(
    top: FirstRows, row: int, worded: list[int], target: str | int | None
) -> bool:
    """Say whether a row of numbers is years that name the columns, whatever is above it."""
    if worded and not top.missing[worded[-1]].any():  # there is a full header above it
        return _has_name(top, row, target) and _has_years(top, row)
    return _has_years(top, row) and (top.numbers[row].sum() > 1 or _has_name(top, row, target))


def _is_numbered_header(top: FirstRows, row: int, has_words: bool) -> bool:
    """Say whether a row that is mostly numbers is a header. Raise if it could be either."""
    names = [cell for cell in top.text[row].tolist() if is_number(cell)]
    # Pandas calls columns 0, 1, 2, ..., and writes ",0" over a Series.
    is_series = top.text[row].tolist() == ["", "0"]
    counts_up = is_series or (len(names) > 1 and names == [str(i) for i in range(len(names))])
    whole_below = np.strings.isdecimal(top.cells[row + 1 :]).all()
    if counts_up and (has_words or not whole_below or not top.text[row, 0]):
        return True
    if len(names) > 1 and _has_years(top, row):
        return True
    if has_words or (counts_up and len(names) > 2) or _has_years(top, row) or _is_a_scale(top, row):
        raise InputError(
            f"Row {top.lines[row]} could be the header or data. Say which with "
            f"{option('header_row', str(top.lines[row]))}, or 0 for no header."
        )
    return False


def _values(top: FirstRows, row: int) -> np.ndarray:
    """Return the numbers of a row, and under them those of later rows in the same columns."""
    cells = top.cells[row:, top.numbers[row]]
    point, comma = (to_numbers(cells.ravel(), mark).reshape(cells.shape) for mark in ".,")
    return np.where(np.isfinite(point), point, comma)


def _has_years(top: FirstRows, row: int) -> bool:
    """Say whether a row's numbers are different years, over numbers that are not like them."""
    values = _values(top, row)
    years = np.isin(values, np.arange(1800, 2101))
    if len(years) < 2 or not years[0].all() or years[1:].mean() >= 0.5:
        return False
    # One or two measurements can be near 2000 by chance.
    telling = len(values[0]) > 2 or np.ptp(values[0]) == 1 or _stands_apart(values)
    return bool(telling and len(set(values[0])) == len(values[0]))


def _stands_apart(values: np.ndarray) -> bool:
    """Say whether the first row is the least or the greatest of every column."""
    first, below = values[0], values[1:]
    return bool((~(below <= first).any(axis=0) | ~(below >= first).any(axis=0)).all())


def _is_a_scale(top: FirstRows, row: int) -> bool:
    """Say whether a row alone goes in even steps, as wavelengths do, and is unlike those below."""
    values = _values(top, row)[:, :COLUMNS_AT_EACH_END]
    if len(values) < 3 or values.shape[1] < 3:
        return False
    steps = np.diff(values)
    even = np.isclose(steps, steps[:, :1]).all(axis=1) & (steps[:, 0] != 0)
    first, below = values[0], values[1:]
    whole_over_fractions = (first % 1 == 0).all() and (below % 1 != 0).mean() > 0.75
    unlike = _stands_apart(values) or whole_over_fractions or len(first) > 4 or first.min() >= 1800
    return bool(even[0] and not even[1:].any() and unlike)
