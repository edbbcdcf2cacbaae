"""Helpers that make users' and agents' text safe to print and to store, and that shorten it."""

import re

# Control characters drive a terminal, and the bidirectional overrides reorder what it shows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with anything that a terminal would obey spelled out. Keeps tabs and newlines."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """The text with lone surrogates, which UTF-8 cannot hold, spelled out."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def shorten(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun, in English only, as in `1 task` and `2,000 tasks`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
