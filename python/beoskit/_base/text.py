"""Turns the bytes of a user's file into text."""

import charset_normalizer

from beoskit._base.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def decode(content: bytes, remedy: str) -> tuple[str, str | None]:
    """Return the text, and the name of its encoding if that is only a guess."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS)
    found = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if found is None:
        raise InputError(f"It is not text in UTF-8, UTF-16 or Windows-1252 (cp1252){remedy}")
    return str(found), None if found.bom or found.encoding == "utf_8" else found.encoding
