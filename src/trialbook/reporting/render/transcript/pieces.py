"""Turns recorded text, code and JSON into coloured pieces, and those into HTML with a search's hits."""

import functools
import html
import json
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

from trialbook.records.search_words import spans
from trialbook.records.text import printable

#: A class of the style sheet, which may be empty, and the text that has it.
Piece = tuple[str, str]

_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])"
)
#: An agent chooses the language of its code, and some of Pygments' rarer lexers never finish on some texts.
_LANGUAGES = {
    *("bash", "console", "diff", "docker", "make", "python", "pycon", "pytb", "sql"),
    *("c", "cpp", "csharp", "go", "java", "javascript", "kotlin", "php", "ruby", "rust", "typescript"),
    *("css", "html", "ini", "json", "toml", "xml", "yaml"),
}
_COLOURS = {
    token.Comment: "c",
    token.Keyword: "k",
    token.String: "s",
    token.Number: "n",
    token.Name.Function: "f",
    token.Name.Class: "f",
    token.Name.Tag: "f",
    token.Generic.Inserted: "s",
    token.Generic.Deleted: "n",
    token.Generic.Error: "n",
    token.Generic.Prompt: "c",
    token.Generic.Subheading: "c",
}
_LONGEST_CODE, _LONGEST_CODE_LINE = 20_000, 1_000
_JSON_WIDTH, _DEEPEST_JSON = 96, 30


class TooSlow(Exception):
    """Formatting has used up its time, so the text is to be shown plain."""


class Deadline:
    """Counts this thread's processor time, so that a busy machine gives the same page."""

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise TooSlow

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self._end - time.thread_time()))


def cleaned(text: str) -> str:
    """Without a terminal's colours and cursor moves. Each state of a progress bar gets a line."""
    return printable(re.sub(r"\r++\n?", "\n", _TERMINAL_CODE.sub("", text)))


def marked(text: str, words: Sequence[str]) -> Markup:
    return as_html([("", text)], words)


def as_html(pieces: Sequence[Piece], words: Sequence[str]) -> Markup:
    """A hit may run over several pieces, and is then marked in each."""
    hits = spans("".join(text for _, text in pieces), words)[::-1]
    written, start = [], 0
    for colour, text in pieces:
        end, at, inner = start + len(text), 0, []
        while hits and hits[-1][0] < end:
            first, last = max(hits[-1][0] - start, 0), hits[-1][1] - start
            inner.append(f"{_escaped(text[at:first])}<mark>{_escaped(text[first:last])}</mark>")
            at = last
            if last > len(text):
                break
            hits.pop()
        inner.append(_escaped(text[at:]))
        written.append(f'<span class="{colour}">{"".join(inner)}</span>' if colour else "".join(inner))
        start = end
    return Markup("".join(written))


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def between(pieces: Sequence[Piece], start: int, end: int) -> Iterator[Piece]:
    """The pieces of this stretch of their text."""
    at = 0
    for colour, text in pieces:
        if at < end and at + len(text) > start:
            yield colour, text[max(start - at, 0) : end - at]
        at += len(text)


# Code.


def language_of(file_name: str) -> str:
    return _names().get("*." + file_name.rpartition(".")[2].lower(), "")


def code_pieces(code: str, language: str, deadline: Deadline) -> list[Piece]:
    name = _names().get(language.lower())
    if not name or len(code) > _LONGEST_CODE or max(map(len, code.split("\n"))) > _LONGEST_CODE_LINE:
        return [("", code)]
    pieces: list[Piece] = []
    for _, kind, text in _lexer(name).get_tokens_unprocessed(code + "\n"):
        deadline.check()
        colour = _colour(kind)
        if pieces and pieces[-1][0] == colour:
            text = pieces.pop()[1] + text
        pieces.append((colour, text))
    # A lexer may drop or add characters, and colours are not worth that.
    is_whole = "".join(text for _, text in pieces) == code + "\n"
    return list(between(pieces, 0, len(code))) if is_whole else [("", code)]


@functools.cache
def _names() -> dict[str, str]:
    """Each language by its other names and by the patterns of its files."""
    return {
        name: aliases[0]
        for _, aliases, patterns, _ in get_all_lexers(plugins=False)
        if aliases and aliases[0] in _LANGUAGES
        for name in (*aliases, *patterns)
    }


@functools.cache
def _lexer(name: str) -> Lexer:
    """The lexers of C and C++ can take minutes over a run of blanks. Java's colours are much the same."""
    return get_lexer_by_name("java" if name in ("c", "cpp") else name)


@functools.cache
def _colour(kind: Any) -> str:
    return next((colour for family, colour in _COLOURS.items() if kind in family), "")


# JSON.


class _Number(str):
    """A number as it was written, so that `1.10` and `1e400` stay what they are."""


class _Members(list[tuple[str, Any]]):
    """An object's members, among which a name may occur twice."""


def json_pieces(text: str, deadline: Deadline) -> list[Piece] | None:
    """The object or array indented, with its long strings as lines of text. None for any other text."""
    if text.lstrip()[:1] not in ("{", "["):
        return None
    numbers = {"parse_int": _Number, "parse_float": _Number, "parse_constant": _Number}
    try:
        return _json(json.loads(text, object_pairs_hook=_Members, **numbers), 0, deadline)  # type: ignore[arg-type]
    except (ValueError, RecursionError):
        return None


def _json(value: Any, depth: int, deadline: Deadline) -> list[Piece]:
    if not isinstance(value, list):
        return [_scalar(value, depth)]
    deadline.check()
    if depth > _DEEPEST_JSON:
        raise RecursionError
    if isinstance(value, _Members):
        opening, closing = "{}"
        items = [[("c", _quoted(name) + ": "), *_json(item, depth + 1, deadline)] for name, item in value]
    else:
        opening, closing = "[]"
        items = [_json(item, depth + 1, deadline) for item in value]
    texts = [text for item in items for _, text in item]
    width = sum(map(len, texts)) + 2 * (len(items) + depth)
    flat = not items or (width <= _JSON_WIDTH and not any("\n" in text for text in texts))
    margin = "" if flat else "\n" + "  " * (depth + 1)
    pieces = [("", opening + margin)]
    for at, item in enumerate(items):
        if at:
            # A comma after lines of text would be read as a part of them.
            pieces.append(("", ", " if flat else margin if pieces[-1][0] == "lines" else "," + margin))
        pieces += item
    return [*pieces, ("", margin[:-2] + closing)]


def _scalar(value: Any, depth: int) -> Piece:
    if isinstance(value, _Number):
        return "n", value
    if not isinstance(value, str):
        return "n", json.dumps(value)
    text = cleaned(value)
    if "\n" in text.rstrip("\n") or (len(text) > _JSON_WIDTH and '"' in text):
        return "lines", ("\n" + text.rstrip("\n")).replace("\n", "\n" + "  " * (depth + 1))
    return "", _quoted(value)


def _quoted(text: str) -> str:
    return printable(json.dumps(_TERMINAL_CODE.sub("", text), ensure_ascii=False))
