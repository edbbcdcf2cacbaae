"""The words of a search, and where they stand in a text, in any letter case and script."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import regex

from trialbook.records.text import encodable

_PHRASE_OR_WORD = re.compile(r'["“„]([^"“”„]+)["”“](?!\S)|(\S+)')
_BLANKS = re.compile(r"[\s\0]{2,}|[^\S ]|\0")
#: Greek capitals drop their accents, and the Turkish capital İ leaves its dot behind when it is folded.
_LOST_WITH_CASE = re.compile("(?<=[\u03b1-\u03c9])[\u0300-\u036f]+|(?<=i)\u0307")
#: Pieces that can be folded one by one: plain ASCII, which keeps its length; blanks; and one whole character.
_PIECE = regex.compile(r"(?P<plain>(?:[!-~]| (?=[!-~]))+(?![^\0-\x7f]))|[\s\0\x1c-\x1f]+|\X")


def words_of(query: str) -> list[str]:
    """The folded words that must all occur. Words in quotes are one phrase, and no other sign is special."""
    words = (folded(phrase or word).strip() for phrase, word in _PHRASE_OR_WORD.findall(encodable(query)))
    return list(dict.fromkeys(word for word in words if word))


def folded(text: str) -> str:
    """The text in one letter case and Unicode form, with each run of blanks as one space.

    Accents stay, or `ärger` would find `larger`.
    """
    if text.isascii():
        return _BLANKS.sub(" ", text.lower())
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return _BLANKS.sub(
        " ", unicodedata.normalize("NFC", _LOST_WITH_CASE.sub("", apart.replace("\u0131", "i")))
    )


def spans(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """The start and end in `text` of each place with one of these folded words, in order and not touching."""
    whole = folded(text) if words else ""
    if not any(word and word in whole for word in words):
        return []
    pieces = list(_PIECE.finditer(text))
    parts = [folded(piece[0]) for piece in pieces]
    starts = [0]
    for part in parts:
        starts.append(starts[-1] + len(part))

    def around(at: int) -> tuple[int, int]:
        """The characters of the text that the folded character at this place came from."""
        index = bisect_right(starts, at) - 1
        exact = pieces[index].start() + at - starts[index]
        return (exact, exact + 1) if pieces[index]["plain"] else pieces[index].span()

    merged: list[tuple[int, int]] = []
    for first, last in sorted(_places("".join(parts), words)):
        start, end = around(first)[0], around(last)[1]
        if merged and start <= merged[-1][1]:
            earlier = merged.pop()
            start, end = earlier[0], max(end, earlier[1])
        merged.append((start, end))
    return merged


def _places(text: str, words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The first and the last character of each occurrence."""
    for word in filter(None, words):
        yield from ((found.start(), found.end() - 1) for found in re.finditer(re.escape(word), text))
