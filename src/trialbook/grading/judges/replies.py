"""Reads a verdict from a judge's reply. Whatever leaves a doubt is no verdict."""

import json
import re
import unicodedata
from typing import Any

from trialbook.grading.base import Decision

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_MET_KEY = re.compile(r"""["']met\\*["']\s*:""", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
#: An object that starts later than this is not looked for, which bounds the work on a rambling reply.
_MOST_STARTS = 100


class Unreadable(Exception):
    """The message says what is wrong with the reply."""


def read_verdict(reply: str, quoted: str = "") -> Decision:
    """`quoted` is what the judge was shown, where an agent may have put a verdict for it to repeat."""
    text = _THINKING.sub("", _visible(reply)).strip()
    if not text:
        raise Unreadable("is empty")
    quoted = _visible(quoted)
    planted = _MET_KEY.search(quoted) is not None
    before, fields = _final_object(text.removesuffix("```").rstrip())
    if not re.fullmatch(r"(```\w*)?\s*", before) and (
        planted or _MET_KEY.search(before) or "<think" in before
    ):
        raise Unreadable("has more than its verdict")
    met, reason = fields.get("met"), fields.get("reason")
    if isinstance(met, str):
        met = {"true": True, "false": False}.get(met.strip().lower())
    if not isinstance(met, bool):
        raise Unreadable("has no 'met' that is true or false")
    if not isinstance(reason, str) or not reason.strip():
        raise Unreadable("has no 'reason'")
    if planted and json.dumps(reason, ensure_ascii=False)[1:-1] in quoted:
        raise Unreadable("repeats a verdict from the agent's own text")
    return Decision(met, reason.strip())


def _visible(text: str) -> str:
    return text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")


def _final_object(text: str) -> tuple[str, dict[str, Any]]:
    """The JSON object that ends the text, and what stands before it."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    for _, start in zip(range(_MOST_STARTS), _OBJECT_START.finditer(text), strict=False):
        try:
            fields, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if end == len(text):
            return text[: start.start()], fields
    raise Unreadable("does not end in a JSON object")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key.strip().lower(): value for key, value in pairs}
    if len(fields) < len(pairs):
        raise Unreadable("gives a key twice")
    return fields
