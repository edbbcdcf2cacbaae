"""Turns a file's bytes into text, whichever way it was saved."""

import codecs
import re

from trialbook.records.errors import TrialbookError

# UTF-32's marks come first: its little-endian one begins like UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*")
# Western words have an accent here and there. Four in a row are another script.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec of a file that begins so, if it has one."""
    for mark, codec in _MARKS:
        if head.startswith(mark):
            return codec
    even, odd = head[0:16:2], head[1:16:2]
    if len(odd) >= 4 and all(even) and not any(odd):
        return "utf-16-le"
    if len(odd) >= 4 and all(odd) and not any(even):
        return "utf-16-be"
    return None


def decode(data: bytes, name: str) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252, without its byte-order mark."""
    if codec := wide_encoding(data):
        try:
            return data.decode(codec)
        except UnicodeDecodeError as error:
            raise TrialbookError(
                f"{name}: this {codec.upper()} text is broken at byte {error.start:,}. Save it as UTF-8."
            ) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        return _decode_legacy(data, name, line=data.count(b"\n", 0, error.start) + 1)


def _decode_legacy(data: bytes, name: str, line: int) -> str:
    from charset_normalizer import from_bytes

    if not _OTHER_SCRIPT.search(data) and not _UTF8_LETTER.search(data):
        # Prose tests do not suit a table of ids, so the library only rules out what cannot be decoded.
        western = from_bytes(data, cp_isolation=["cp1252"], threshold=10.0).best()
        if western is not None:
            return str(western)
    guess = from_bytes(b" ".join(_NON_ASCII_WORD.findall(data[:1_000_000]))).best()
    hint = f" (it may be {guess.encoding})" if guess else ""
    raise TrialbookError(
        f"{name}, line {line}: the text is not UTF-8, UTF-16 or Windows-1252{hint}. Save it again as UTF-8."
    )
