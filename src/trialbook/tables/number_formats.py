"""What a spreadsheet shows for a number or a date under a format such as `0.00` or `yyyy-mm-dd`.

The libraries that read workbooks give a cell's format, and none of them applies it.
"""

import re
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal

from babel.dates import format_datetime

_PIECE = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|am/pm|([ymdhs])\1*|[#0][#0,]*(?:\.[#0]*)?|.', re.I | re.S)
_DIGITS = re.compile(r"([#0](?:[#0,]*[#0])?)(?:\.(0*)(#*))?")
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.I)


def shown(value: float | datetime, code: str) -> str | None:
    """The cell's text, with English month names and separators, or None if the format is not understood."""
    sections: list[list[str]] = [[]]
    for piece in _PIECE.finditer(code):
        if piece[0] == ";":
            sections.append([])
        else:
            sections[-1].append(piece[0])
    if isinstance(value, datetime):
        parts, sign = _date(value, sections[0]), ""
    else:
        at = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
        parts, sign = _number(abs(value), sections[at]), "-" if value < 0 and not at else ""
    return None if None in parts else sign + "".join(filter(None, parts)).strip()


def _literal(piece: str) -> str | None:
    if piece.startswith("[$"):
        # These two stand for the date and time formats of the reader's own computer.
        return None if re.search("f[48]00|sys", piece, re.I) else piece[2:-1].partition("-")[0]
    if piece[0] in "_*" or _COLOUR.fullmatch(piece):
        return ""
    if piece[0] in '"\\':
        return piece[1:].removesuffix('"')
    return None if piece[0] in "[?@#" or (piece.isascii() and piece.isalnum()) else piece


def _number(value: float, pieces: list[str]) -> list[str | None]:
    if sum(piece[0] in "#0" for piece in pieces) != 1:
        return [None]
    exact = Decimal(f"{value:.15g}").scaleb(2 * pieces.count("%"))
    return [_digits(exact, piece) if piece[0] in "#0" else _literal(piece) for piece in pieces]


def _digits(value: Decimal, pattern: str) -> str | None:
    if not (found := _DIGITS.fullmatch(pattern)):
        return None
    before, fixed, optional = found.groups("")
    step = Decimal(1).scaleb(-len(fixed + optional))
    rounded = value.quantize(step, context=Context(prec=400 + len(pattern), rounding=ROUND_HALF_UP))
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(before.count("0"))
    if "," in before:
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)
    return whole + ("." if "." in pattern else "") + fraction.rstrip("0").ljust(len(fixed), "0")


def _date(moment: datetime, pieces: list[str]) -> list[str | None]:
    fields = [at for at, piece in enumerate(pieces) if piece[0].lower() in "ymdhs"]
    letters = "".join(pieces[at][0].lower() for at in fields)
    twelve = any(piece.lower() == "am/pm" for piece in pieces)
    parts = [_literal(piece) for piece in pieces]
    for place, at in enumerate(fields):
        letter, width = letters[place], len(pieces[at])
        if letter == "m" and (letters[:place].endswith("h") or letters[place + 1 :].startswith("s")):
            letter = "minute"
        parts[at] = _field(moment, letter, width, twelve)
    half = "AM" if moment.hour < 12 else "PM"
    return [half if piece.lower() == "am/pm" else part for piece, part in zip(pieces, parts, strict=True)]


def _field(moment: datetime, letter: str, width: int, twelve: bool) -> str:
    """One part of a date, such as `mmm` or `hh`, through the pattern that means the same to Babel."""
    patterns = {
        "y": "yy" if width <= 2 else "y",
        "m": "M" * min(width, 4),
        "d": "d" * width if width <= 2 else "E" * min(width, 4),
        "h": ("h" if twelve else "H") * min(width, 2),
        "minute": "m" * min(width, 2),
        "s": "s" * min(width, 2),
    }
    return format_datetime(moment, patterns[letter], locale="en")
