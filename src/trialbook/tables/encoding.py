"""Turns a file's bytes into text."""

import codecs
from typing import Any

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice

# The library ranks the encodings that fit all of the bytes by how much a sample looks like prose. Rows of ids
# and signs such as ✓ do not, and would make it take UTF-8 for Windows-1252. A sample of one character leaves
# it nothing to rank, so it takes the first encoding that fits.
_USUAL: dict[str, Any] = {"cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"], "chunk_size": 1}
# Almost any text also fits UTF-16 with no byte-order mark, so that is offered only if there are zero bytes.
_WITH_ZEROS: dict[str, Any] = {
    "cp_isolation": [*_USUAL["cp_isolation"], "utf_16_le", "utf_16_be"],
    "chunk_size": 14,
}


def decode(data: bytes, name: str, notices: list[Notice] | None = None) -> str:
    """The text of the file `name`, whose encoding is detected."""
    return to_utf8(data, name, notices).decode()


def to_utf8(
    data: bytes,
    name: str,
    notices: list[Notice] | None = None,
    encoding: str | None = None,
) -> bytes:
    """The text of the file `name` in UTF-8, without a byte-order mark.

    Unless `encoding` states it, the encoding is detected, and one that is not UTF-8 is named in `notices`.
    """
    if encoding is not None:
        return _decode_as(data, name, encoding).encode("utf-8", "backslashreplace")

    from charset_normalizer import from_bytes

    choices = _WITH_ZEROS if 0 in data[:256] else _USUAL
    match = from_bytes(data, steps=1, threshold=100, preemptive_behaviour=False, **choices).best()
    if match is None:
        raise TrialbookError(
            f"{name}: the text is not UTF-8, UTF-16, UTF-32 or Windows-1252. Save it again as UTF-8, "
            "or for a table or a log, name its encoding with --encoding."
        )
    if match.encoding == "utf_8":
        return data.removeprefix(codecs.BOM_UTF8)
    if notices is not None:
        message = Message(
            "{file} was read as {encoding}. If its text looks wrong, name its encoding with --encoding.",
            file=name,
            encoding=match.encoding.upper().replace("_", "-").replace("CP", "Windows-"),
        )
        if (notice := Notice("encoding", message)) not in notices:
            notices.append(notice)
    return str(match).encode()


def check_encoding(encoding: str) -> str:
    """Python's own name for a text encoding that the user named."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise TrialbookError(
            f"--encoding {encoding}: there is no such encoding. Give one such as utf-8, cp1251 or shift_jis."
        ) from None
    return codecs.lookup(encoding).name


def _decode_as(data: bytes, name: str, encoding: str) -> str:
    try:
        return data.decode(check_encoding(encoding)).removeprefix("\ufeff")
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].decode(encoding, "replace").count("\n") + 1
        raise TrialbookError(
            f"{name}, line {line}: the text is not {encoding}. Give another --encoding, or leave it out."
        ) from None
