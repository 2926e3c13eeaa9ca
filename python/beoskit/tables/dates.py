"""Dates and times written as text."""

import itertools
import re

import numpy as np

_DAYS = ["%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m %d", "%d %b %y"]
_DAYS += [day.replace("b", b) for day in ("%d %b %Y", "%b %d %Y", "%b %Y") for b in "bB"]
_TIMES = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
_FORMATS = ["ISO8601", *_DAYS, *_TIMES, *map(" ".join, itertools.product(_DAYS, _TIMES))]
_TRIED_CELLS = 9
# Every format has two digits together, and a number after a separator.
_LIKE_A_DATE = re.compile(r"\A(?=.*\d\d).*(\d|[a-zA-Z]{3})\W+\d")


def date_formats(cells: list[str]) -> list[str]:
    """Return the formats that fit most of the first few cells."""
    tried = [cell for cell in cells[:_TRIED_CELLS] if _LIKE_A_DATE.search(cell)]
    least = min(len(cells), _TRIED_CELLS) / 2
    formats = _FORMATS if len(tried) > least else []
    return [each for each in formats if np.isfinite(to_days(tried, each)).sum() > least]


def to_days(cells: list[str], date_format: str) -> np.ndarray:
    """Return days since the start of 1970, with NaN wherever a cell is no date."""
    import pandas as pd  # noqa: PLC0415 - slow to import

    text = pd.Series(cells, dtype=object)
    if date_format != "ISO8601":
        text = text.str.replace(r"[-./, ]+", " ", regex=True)
    dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).dt.tz_localize(None)
    days: np.ndarray = (dates.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return days
