"""Reads token counts from a reply or a stream, in one convention for every vendor."""

import re
from dataclasses import dataclass
from typing import Any

from trialbook.suite.endpoints import Vendor


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes what was read from and written to the cache, and output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int = 0
    #: The part of the writes that is kept for an hour, and costs more.
    hour_write_tokens: int = 0


class UsageReader:
    """Collects the usage from a whole reply, or from each event of a stream."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._counts: dict[str, Any] = {}
        #: The model that the reply names.
        self.model: str | None = None
        #: Whether the stream reached its proper end, which makes the counts final.
        self.complete = False
        #: The error in a reply that failed after it began with HTTP 200.
        self.error: Any = None

    def may_learn_from(self, event: bytes) -> bool:
        """Whether the event needs parsing. Most of a stream's events hold only text, and do not."""
        return self.model is None or _TELLING.search(event) is not None

    def feed(self, event: Any) -> None:
        if isinstance(event, list):  # Gemini streams a list if `alt=sse` is not given.
            for each in event:
                self.feed(each)
        if not isinstance(event, dict):
            return
        kind = event.get("type")
        inner = event.get("response") or event.get("message")
        body = inner if isinstance(inner, dict) else event
        if isinstance(model := body.get("model") or body.get("modelVersion"), str):
            self.model = model
        if isinstance(counts := body.get("usage") or body.get("usageMetadata"), dict):
            # A stream's counts are cumulative, so later ones replace earlier ones.
            self._counts.update((name, count) for name, count in counts.items() if count is not None)
        if kind == "error" or body.get("error"):
            self.error = body.get("error") or event
        self.complete = self.complete or kind in _LAST_EVENTS or _finishes(event)

    def usage(self) -> Usage:
        """Returns the counts so far. The output is unknown until the reply is complete."""
        if not self._counts:
            return Usage()
        usage = _READERS[self._vendor](self._counts)
        return usage if self.complete else Usage(usage.input_tokens, None, usage.cached_tokens)


_TELLING = re.compile(
    rb'"(?:error"|message_stop"|response\.(?:comp|incomp|fail)|(?:usage|finish|promptFeedback)\w*"\s*:\s*[{"])'
    rb"|\[DONE\]"
)
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


def _finishes(event: dict[str, Any]) -> bool:
    choices = event.get("choices") or event.get("candidates")
    if isinstance(choices, list):
        first = choices[0] if choices and isinstance(choices[0], dict) else {}
        return bool(first.get("finish_reason") or first.get("finishReason"))
    return "promptFeedback" in event  # Gemini blocked the prompt.


def _count(counts: Any, *path: str) -> int | None:
    for name in path:
        counts = counts.get(name) if isinstance(counts, dict) else None
    whole = isinstance(counts, int | float) and not isinstance(counts, bool) and 0 <= counts < 1e12
    return int(counts) if whole else None


def _openai(counts: dict[str, Any]) -> Usage:
    into, out = ("prompt", "completion") if "prompt_tokens" in counts else ("input", "output")
    given, made, total = (_count(counts, f"{name}_tokens") for name in (into, out, "total"))
    reasoning = _count(counts, f"{out}_tokens_details", "reasoning_tokens") or 0
    if given is not None and made is None and total == given:  # An embedding has no output.
        made = 0
    elif given is not None and made is not None and total == given + made + reasoning:
        made += reasoning  # Some providers count reasoning beside the output, which their total shows.
    details = counts.get(f"{into}_tokens_details")
    cached = _count(details, "cached_tokens")
    if cached is None:
        cached = _count(counts, "prompt_cache_hit_tokens")
    return Usage(given, made, cached, _count(details, "cache_write_tokens") or 0)


def _anthropic(counts: dict[str, Any]) -> Usage:
    fresh, read = _count(counts, "input_tokens"), _count(counts, "cache_read_input_tokens")
    written = _count(counts, "cache_creation_input_tokens") or 0
    given = None if fresh is None else fresh + (read or 0) + written
    for_an_hour = _count(counts, "cache_creation", "ephemeral_1h_input_tokens") or 0
    return Usage(given, _count(counts, "output_tokens"), read, written, for_an_hour)


def _gemini(counts: dict[str, Any]) -> Usage:
    """Reads Gemini's counts, among which a count of 0 is left out."""
    if _count(counts, "promptTokenCount") is None:
        return Usage()

    def total(*names: str) -> int:
        return sum(_count(counts, f"{name}TokenCount") or 0 for name in names)

    return Usage(total("prompt", "toolUsePrompt"), total("candidates", "thoughts"), total("cachedContent"))


_READERS = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}
