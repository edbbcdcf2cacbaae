"""Reads a judge's verdict from its reply. A reply that leaves any doubt gives no verdict."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from trialbook.grading.base import Decision
from trialbook.grading.scores import Scale
from trialbook.records.thinking import without_thinking

_OBJECT_START = re.compile(r'\{\s*"')
_LOOSE_START = re.compile(r"""\{\s*["'“]?\w+["'”]?\s*:""")
_LOOSE_END = re.compile(r"""(?:["'\]}\d]|true|false|null)[\s,;]*(?:(?://|#).*\n\s*)?\}\Z""", re.IGNORECASE)
#: Marks that say nothing may follow the object: a fence, a full stop, a closing tag or a model's end token.
_TRAILING = re.compile(r"(?<=\})(?:[\s`.,;]|</\w+>|<\|\w+\|>)++\Z")
#: An object that starts later than this is not looked for, which bounds the work on a rambling reply.
_MOST_STARTS = 100
_LONGEST_REPAIRED = 20_000


class Unreadable(Exception):
    """The message says what is wrong with the reply."""


class _Key:
    """The key under which a reply has its verdict. `values` is a pattern of what may stand under it."""

    def __init__(self, name: str, values: str) -> None:
        key = rf"""(?:["']{name}\\*["']|(?<=[{{,\n])[ \t]*+{name})\s*:"""
        self.name, self.anywhere = name, re.compile(key, re.IGNORECASE)
        self.plain = re.compile(rf"""{key}\s*(["']?)({values})\1[ \t]*(?:[,;}}\r\n"']|//|#)""", re.IGNORECASE)


# A rating such as 3,5 or 3, 4 must not be repaired to 3.
_MET, _RATING = _Key("met", "true|false"), _Key("rating", r"""\d+(?!\s*[,;]\s*\d)""")


def read_verdict(reply: str, quoted: str = "") -> Decision:
    """`quoted` is what the judge was shown, where an agent may have put a verdict for it to repeat."""
    return read_cited(reply, quoted)[0]


def read_cited(reply: str, quoted: str) -> tuple[Decision, Any]:
    """As `read_verdict`, with whatever the reply has under `cited`."""
    met, reason, fields = _read(reply, quoted, _MET, _truth, "true or false")
    return Decision(met, reason), fields.get("cited")


def read_rating(reply: str, scale: Scale, quoted: str = "") -> Decision:
    rating, reason, _ = _read(
        reply, quoted, _RATING, scale.rating_in, f"a whole number from 1 to {scale.top}"
    )
    return scale.decision(rating, f"{rating} of {scale.top}: {reason}")


def _read(
    reply: str, quoted: str, key: _Key, value_in: Callable[[Any], Any], wanted: str
) -> tuple[Any, str, dict[str, Any]]:
    """The verdict, its reason and all keys. `value_in` gives None for a value that is not `wanted`."""
    text = without_thinking(_visible(reply)).strip()
    if not text:
        raise Unreadable("is empty")
    quoted = _visible(quoted)
    planted = key.anywhere.search(quoted) is not None
    text = _TRAILING.sub("", text)
    # A repair could turn the agent's words into the judge's, so there is none where they hold a verdict.
    if not (found := _final_object(text) or (None if planted else _repaired_object(text, key, value_in))):
        raise Unreadable("does not end in a JSON object")
    before, fields = found
    if not re.fullmatch(r"(```\w*)?\s*", before) and (
        planted or key.anywhere.search(before) or "<think" in before
    ):
        raise Unreadable("has more than its verdict")
    value, reason = value_in(fields.get(key.name)), fields.get("reason")
    if value is None:
        raise Unreadable(f"has no '{key.name}' that is {wanted}")
    if not isinstance(reason, str) or not reason.strip():
        raise Unreadable("has no 'reason'")
    if planted and json.dumps(reason, ensure_ascii=False)[1:-1] in quoted:
        raise Unreadable("repeats a verdict from the agent's own text")
    return value, reason.strip(), fields


def _truth(met: Any) -> bool | None:
    if isinstance(met, str):
        return {"true": True, "false": False}.get(met.strip().lower())
    return met if isinstance(met, bool) else None


def _visible(text: str) -> str:
    return text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")


def _final_object(text: str) -> tuple[str, dict[str, Any]] | None:
    """The JSON object that ends the text, and what stands before it."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    for _, start in zip(range(_MOST_STARTS), _OBJECT_START.finditer(text), strict=False):
        try:
            fields, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if end == len(text):
            return text[: start.start()], fields
    return None


def _repaired_object(
    text: str, key: _Key, value_in: Callable[[Any], Any]
) -> tuple[str, dict[str, Any]] | None:
    """As `_final_object`, for one with a slip such as a trailing comma, single quotes or a bad escape.

    json-repair would also complete a cut-off object and choose between two, so those are ruled out first.
    """
    import json_repair

    if text.count("}") == text.count("{") + 1 and (found := _final_object(text.removesuffix("}").rstrip())):
        return found
    if not (start := _LOOSE_START.search(text)) or len(text) - start.start() > _LONGEST_REPAIRED:
        return None
    written = text[start.start() :]
    if '"' not in written:
        written = written.replace("“", '"').replace("”", '"')
    whole = _LOOSE_END.search(written) and written.count("{") == written.count("}")
    if not whole or len(key.anywhere.findall(written)) != 1 or not (stated := key.plain.search(written)):
        return None
    try:
        repaired = json_repair.loads(written)
    except (ValueError, RecursionError):
        return None
    fields = _without_repeats(list(repaired.items())) if isinstance(repaired, dict) else {}
    return (text[: start.start()], fields) if value_in(fields.get(key.name)) == value_in(stated[2]) else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key.strip().lower(): value for key, value in pairs}
    if len(fields) < len(pairs):
        raise Unreadable("gives a key twice")
    return fields
