"""JSON and JSON Lines as programs really write them: with NaN, lone surrogates and cut-off last lines."""

import codecs
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.tables.encoding import to_utf8

_UP_TO_CONSTANT = re.compile(rb'(?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"|-(?!I))*+(NaN|-?Infinity)', re.DOTALL)
_SURROGATES = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_DECORATION = re.compile(rb"^[ \t]*(?:```|//).*$", re.MULTILINE)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_CHUNK = 1 << 22


class BadJsonError(TrialbookError):
    """Text that is not JSON, as opposed to JSON of the wrong shape."""


def needs_tidying(head: bytes) -> bool:
    """Whether a file that begins so must be decoded and go through `tidy` before it can be parsed."""
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    return b"\0" in head[:8] or start.startswith((b"```", b"//")) or (b"\r" in head and b"\n" not in head)


def tidy(text: bytes) -> bytes:
    """The UTF-8 text with plain line ends, and with its code fences and comment lines emptied."""
    return _DECORATION.sub(b"", text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))


def nests_deeper(data: bytes, most: int) -> bool:
    """Whether the document's arrays and objects nest more than `most` deep."""
    if len(data) < _CHUNK and data.count(b"[") + data.count(b"{") <= most:
        return False
    outside, in_string, start = [], 0, 0
    while start < len(data):
        end = start + _CHUNK
        while data[end - 1 : end] == b"\\":
            end += 1
        unescaped = data[start:end].replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = unescaped.translate(_ONE_KIND_OF_BRACKET, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        outside.append(b"".join(parts[in_string::2]))
        in_string, start = (in_string + len(parts) - 1) % 2, end
    brackets = b"".join(outside)
    for _ in range(most):
        # Each round removes the innermost level.
        if b"[]" not in brackets:
            return len(brackets.lstrip(b"]")) > most
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _repair(data: bytes, name: str, notices: list[Notice] | None) -> bytes:
    """The document in UTF-8, with null for NaN and Infinity, and U+FFFD for lone surrogates."""
    if not data.isascii():
        data = to_utf8(data, name, notices)
    parts, start = [], 0
    while found := _UP_TO_CONSTANT.match(data, start):
        parts += [data[start : found.start(1)], b"null"]
        start = found.end()
    data = b"".join([*parts, data[start:]])
    return _SURROGATES.sub(lambda found: b"\\ufffd" if found[1] else found[0], data)


@functools.cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape, strict=False)


def parse(
    data: bytes | msgspec.Raw,
    shape: Any,
    name: str,
    line: int | None = None,
    notices: list[Notice] | None = None,
) -> Any:
    """The JSON value as `shape`, a type that msgspec knows. `line` is its place in a JSON Lines file."""
    where = name if line is None else f"{name}, line {line}"
    try:
        try:
            return _decoder(shape).decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            data = _repair(bytes(data), name, notices)
            return _decoder(shape).decode(data)
    except msgspec.ValidationError as error:
        raise TrialbookError(f"{where}: {error}. Correct that field, or write the file again.") from None
    except RecursionError:
        raise TrialbookError(f"{where}: the JSON is nested too deep to read.") from None
    except msgspec.DecodeError as error:
        if line is None:
            at = re.search(r"\(byte (\d+)\)", str(error))
            lines_before = bytes(data).count(b"\n", 0, int(at[1]) if at else len(data))
            where = f"{name}, line {lines_before + 1}"
        cause = "the JSON is cut off" if "truncated" in str(error) else str(error)
        raise BadJsonError(f"{where}: {cause}. Correct it, or write the file again.") from None


def parse_items(data: bytes, shape: Any, name: str, notices: list[Notice]) -> Iterator[tuple[int, Any]]:
    """The line on which each item of a JSON array begins, and its value."""
    items = parse(data, list[msgspec.Raw], name, notices=notices)
    line, counted_to, start = 1, 0, 0
    for item in items:
        # An item that was repaired may not be found, and is then taken to follow the one before.
        at = max(data.find(memoryview(item)[:32], start), start)
        line += data.count(b"\n", counted_to, at)
        counted_to, start = at, at + len(item)
        yield line, parse(item, shape, name, line, notices)


def parse_lines(
    lines: Iterable[bytes], shape: Any, name: str, notices: list[Notice]
) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. A last line that was cut off is reported in `notices`."""
    broken: tuple[int, TrialbookError] | None = None
    any_read = False
    for number, line in enumerate(lines, 1):
        text = line.removeprefix(codecs.BOM_UTF8).strip()
        if not text:
            continue
        if broken:
            raise broken[1]
        try:
            value = parse(text.removesuffix(b","), shape, name, number, notices)
        except TrialbookError as error:
            if not (any_read and _is_cut_off(text)):
                raise
            broken = number, error
        else:
            any_read = True
            yield number, value
    if broken:
        message = Message(
            "{file}, line {line}: the last line is cut off, and was left out. The rest was read.",
            file=name,
            line=broken[0],
        )
        notices.append(Notice("cut-off-line", message))


def _is_cut_off(line: bytes) -> bool:
    """Whether the line opens an object and never closes it."""
    bare = re.sub(rb'"(?:[^"\\]++|\\.?)*+(?:"|$)', b"", line)
    return line.startswith(b"{") and bare.count(b"{") > bare.count(b"}")
