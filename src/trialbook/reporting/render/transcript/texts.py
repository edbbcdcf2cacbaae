"""One recorded text or file as HTML: formatted, clamped if it is long, and cut if the page has no room."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup

from trialbook.records.search_words import spans
from trialbook.records.text import both_ends, break_near, shorten
from trialbook.reporting.render.transcript.pieces import (
    Deadline,
    Piece,
    TooSlow,
    as_html,
    between,
    cleaned,
    code_pieces,
    json_pieces,
    language_of,
    marked,
)
from trialbook.reporting.render.transcript.prose import markdown_html
from trialbook.reporting.sections.trial import file_text

#: Styles of a text. Any other style is the name of a programming language.
MARKDOWN, SENTENCES, OUTPUT = "markdown", "sentences", "output"

#: A picture is known by its first bytes and never by its stated type. SVG is left out, since it can run.
_PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
#: Seconds of formatting for a page and for one text. What is left after that is shown plain.
_PAGE_SECONDS, _TEXT_SECONDS = 5.0, 1.0
#: A text that is over its limit by no more than this is shown whole, since the remark would be as long.
_SLACK = 200
_MOST_EXCERPTS, _AROUND_A_HIT = 5, 200
_LINE_WIDTH, _GLIMPSE, _LONGEST_NAME = 100, 140, 300


@dataclass(frozen=True)
class Text:
    #: Names it within its trial, for the link to the whole of it.
    key: str
    text: str
    style: str = OUTPUT

    @classmethod
    def of(cls, key: str, value: Any, style: str = OUTPUT) -> "Text":
        if isinstance(value, str):
            return cls(key, value, style)
        return cls(key, json.dumps(value, ensure_ascii=False, default=str, skipkeys=True))

    def readable(self) -> str:
        """All of it as plain text, laid out as a page would lay it out."""
        with suppress(TooSlow):
            if pieces := json_pieces(self.text, Deadline(_PAGE_SECONDS)):
                return "".join(text for _, text in pieces)
        return cleaned(self.text)


@dataclass(frozen=True)
class File:
    """An attachment, or a file that the trial made."""

    key: str
    name: str
    data: bytes | None
    #: The media type that was stated, and the address of a file that was only referred to.
    type: str = ""
    url: str | None = None

    @cached_property
    def picture_type(self) -> str | None:
        found = (kind for kind, start in _PICTURES.items() if re.match(start, self.data or b"", re.DOTALL))
        return next(found, None)

    @cached_property
    def text(self) -> Text | None:
        text = None if self.picture_type else file_text(self.data)
        return Text(self.key, text, language_of(self.name) or OUTPUT) if text else None


@dataclass(frozen=True, slots=True)
class Formatted:
    #: Stretches of HTML, and between them the number of characters that are left out.
    parts: Sequence[Markup | int]
    #: The text as it was written, if the first part shows it as Markdown.
    raw: Markup | None
    #: Whether a word of the search shows only in the raw text, as one in a link's address does.
    raw_first: bool
    is_code: bool
    lines: int
    #: About how many lines it takes on the page.
    height: int
    has_hit: bool

    @property
    def is_cut(self) -> bool:
        return len(self.parts) > 1


class TextWriter:
    """Formats the texts of one trial."""

    def __init__(
        self, most: int, words: Sequence[str], link: Callable[[str], str] | None, picture_bytes: int
    ) -> None:
        self.words, self.link = words, link
        self._most, self._picture_bytes = most, picture_bytes
        self._deadline = Deadline(_PAGE_SECONDS)
        #: The characters that embedded images have taken so far.
        self.embedded = 0

    def name(self, text: str) -> Markup:
        return marked(cleaned(text if self.link else shorten(text, _LONGEST_NAME)), self.words)

    def glimpse(self, recorded: Text) -> str:
        """The first words of a folded text."""
        start = " ".join(cleaned(recorded.text[:1_000]).split()).lstrip("# ")
        return start if len(start) <= _GLIMPSE else start[: break_near(start, _GLIMPSE, -40)] + " …"

    def picture(self, file: File) -> str | None:
        """The address of the file as an image. A page with no server embeds as many as it has room for."""
        if not (file.picture_type and file.data):
            return None
        if self.link:
            return self.link(file.key)
        address = f"data:{file.picture_type};base64,{base64.b64encode(file.data).decode()}"
        if self.embedded + len(address) > self._picture_bytes:
            return None
        self.embedded += len(address)
        return address

    def format(self, recorded: Text) -> Formatted:
        deadline, style = self._deadline.within(_TEXT_SECONDS), recorded.style
        text = cleaned(recorded.text).strip("\n")
        pieces: list[Piece] | None = None
        with suppress(TooSlow):
            deadline.check()
            pieces = json_pieces(recorded.text, deadline) if style in (MARKDOWN, OUTPUT) else None
            if pieces is None and style not in (MARKDOWN, SENTENCES):
                pieces = code_pieces(text, style, deadline)
        is_code = pieces is not None or style not in (MARKDOWN, SENTENCES)
        fits = len(text) <= self._most + _SLACK
        pieces = pieces or [("", text)]
        text = "".join(each for _, each in pieces)

        parts: list[Markup | int] = []
        reached = 0
        stretches = [(0, len(text))] if fits else list(self._stretches(text))
        for start, end in stretches:
            parts += [start - reached] if start > reached else []
            parts.append(as_html(list(between(pieces, start, end)), self.words))
            reached = end
        raw, raw_first = None, False
        if style == MARKDOWN and not is_code:
            # Only the start is formatted, because a later stretch may begin inside a fence or a table.
            with suppress(TooSlow):
                if (rich := markdown_html(text[: stretches[0][1]], self.words, deadline)) is not None:
                    raw, parts[0] = Markup(parts[0]), rich
                    raw_first = "<mark>" in raw and "<mark>" not in rich
        shown = "\n".join(text[start:end] for start, end in stretches)
        return Formatted(
            parts,
            raw,
            raw_first,
            is_code,
            lines=text.count("\n") + 1,
            height=sum(len(line) // _LINE_WIDTH + 1 for line in shown.split("\n")),
            has_hit=raw_first or any("<mark>" in part for part in parts if isinstance(part, str)),
        )

    def _stretches(self, text: str) -> Iterator[tuple[int, int]]:
        """Both ends of the text, and the surroundings of the first few hits between them."""
        end, tail = both_ends(text, self._most)
        start = 0
        for first, last in sorted(hit for word in self.words for hit in _first_hits(text, word, end, tail)):
            before = break_near(text, first - _AROUND_A_HIT, _AROUND_A_HIT - 1)
            if before > end + _SLACK:
                yield start, end
                start = before
            end = max(end, break_near(text, last + _AROUND_A_HIT, -_AROUND_A_HIT))
        if tail > end:
            yield start, end
            start = tail
        yield start, len(text)


def _first_hits(text: str, word: str, start: int, end: int) -> list[tuple[int, int]]:
    """Looks a piece at a time, because finding exact places is slow in megabytes of text."""
    step, overlap, hits = 20_000, 4 * len(word), set[tuple[int, int]]()
    for at in range(max(start - overlap, 0), end, step):
        hits |= {(at + a, at + b) for a, b in spans(text[at : min(at + step, end) + overlap], [word])}
        if len(hits) >= _MOST_EXCERPTS:
            break
    return sorted(hits)[:_MOST_EXCERPTS]
