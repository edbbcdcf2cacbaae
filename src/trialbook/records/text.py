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


def break_near(text: str, at: int, reach: int, lines: bool = True) -> int:
    """A place to cut, from `at` up to `reach` characters further on, or back if `reach` is negative.

    It is the nearest end of a line if `lines`, else of a word, else a punctuation mark. Only a text with none
    of these, such as a hash or Chinese without commas, is cut at `at` itself.
    """
    at = min(max(at, 0), len(text))
    window = text[at : at + reach] if reach > 0 else text[max(at + reach, 0) : at + 1][::-1]
    for sign in ("\n", r"\s", r"\W")[0 if lines else 1 :]:
        if found := re.search(sign, window):
            return at + found.end() if reach > 0 else min(at, len(text) - 1) - found.start()
    return at


def both_ends(text: str, most: int, lines: bool = True) -> tuple[int, int]:
    """Where a long text's start ends and its end starts. A traceback or a log says most at its end."""
    half = most // 2
    return break_near(text, half, -half // 2, lines), break_near(text, len(text) - half, half // 2, lines)
