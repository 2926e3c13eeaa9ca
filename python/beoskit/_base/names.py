"""The names of a table's columns: comparing them, quoting them, and finding columns by them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from beoskit._base.errors import InputError


def normalise_name(name: str) -> str:
    """Return a name in the form for comparing: without case, odd spaces or Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def quote(text: object) -> str:
    """Quote a user's text for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def quote_list(texts: Sequence[object]) -> str:
    """Quote some texts for a message. Of a long list, only the first few and the last."""
    if len(texts) <= 12:
        return ", ".join(map(quote, texts))
    return f"{', '.join(map(quote, texts[:8]))}, …, {quote(texts[-1])}"


def column_names(table: Any) -> list[str] | None:
    """Return the names of a DataFrame's columns, or None for an array."""
    columns = getattr(table, "columns", None)
    return None if columns is None else list(map(str, columns))


def with_columns(argument: str, table: Any, names: Sequence[str] | None) -> Any:
    """Return a DataFrame's columns of these names, in this order. Letter case does not count.

    An array is returned as it is, and so is a DataFrame where one side merely numbers its columns.
    """
    present = column_names(table)
    if names is None or present is None or present == list(names):
        return table
    places: dict[Hashable, list[int]] = defaultdict(list)
    for place, name in enumerate(present):
        places[name].append(place)
        places["alike", normalise_name(name)].append(place)
    found = [places[name] or places["alike", normalise_name(name)] for name in names]
    uses = Counter(place for matches in found for place in matches)
    missing = [
        name
        for name, matches in zip(names, found, strict=True)
        if [uses[place] for place in matches] != [1]
    ]
    if not missing:
        return table[[table.columns[place] for (place,) in found]]
    if _only_numbers(present) or _only_numbers(names):
        return table
    raise InputError(
        f"{argument} has no single column for {quote_list(missing)}. Name its columns "
        f"{quote_list(names)}, or give {argument}.to_numpy() to take them by position."
    )


def _only_numbers(names: Sequence[str]) -> bool:
    return all(name.isdecimal() for name in names)
