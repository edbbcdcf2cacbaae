"""Sorts failed HTTP requests, for the model client, the gateway, HTTP agents and MCP servers alike.

`classify` says what a failed reply means: that the system must stop, that this one request was turned down,
or that the fault may pass. Its callers only act on that.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

from trialbook.records.trial import FaultKind

#: Where a reply came from: a model that trialbook calls itself, a model whose reply the gateway relays to an
#: agent's own client, or another service, such as an HTTP agent or an MCP server.
Source = Literal["model", "relayed", "service"]

_FAULTS: dict[int, FaultKind] = {408: "timeout", 429: "rate_limit"}
# Few vendors have error codes for these two failures, so the others are recognised by their wording.
_FILTERED = re.compile(
    r'"code": ?"(content_filter|content_policy_violation|invalid_prompt|(bio|cyber)_policy'
    r'|misalignment_policy_violation)"'
    r"|content (filtering|management) policy|ContentPolicyViolation|requires moderation",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|(prompt|input) is too long"
    r"|maximum context length|exceeds? (the )?(available )?context (size|window|limit|length)"
    r"|context size has been exceeded",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class HttpFailure:
    """What a failed reply means. With neither `denial` nor `fault`, only this request was turned down."""

    status: int
    #: Set if no later request can work until the user acts.
    denial: Literal["key", "credit"] | None = None
    #: Set if the failure may pass, so that another try is worthwhile.
    fault: FaultKind | None = None
    #: The seconds that the server asks the caller to wait.
    asked_wait: float | None = None
    #: Whether the server says not to try again, although the failure counts as a fault.
    final: bool = False

    def explain_denial(self, origin: str, key_env: str | None, sent_key: bool) -> str:
        """Tells the user why the system has stopped, and what to do about it."""
        if self.denial == "credit":
            return f"{origin} answered HTTP {self.status}: the account's quota or credit is spent. Add to it."
        if key_env:
            fix = f"Check the key in {key_env}."
        else:
            fix = "Check the key." if sent_key else "No key was sent: name its variable in key_env."
        return f"{origin} answered HTTP {self.status}. {fix}"


@dataclass
class RetryableFailure(Exception):
    """One try has met a fault. `with_retries` records it, and decides whether to try again."""

    kind: FaultKind
    detail: str
    asked_wait: float | None = None
    #: Whether the server says not to try again.
    final: bool = False


def classify(
    source: Source, status: int, body: str = "", headers: Mapping[str, str] | None = None
) -> HttpFailure:
    """Sorts a reply whose status is not a success. `headers` must match lower-case names."""
    headers = headers or {}
    # Endpoints report a content filter or a full context window under many statuses, such as 403 and 500.
    if source == "model" and status != 429 and rejects_content(body):
        return HttpFailure(status)
    # A content filter concerns one trial alone, so it never stops the system.
    if not (source == "relayed" and is_filtered(body)):
        if status in (401, 403):
            return HttpFailure(status, denial="key")
        if source != "service" and (status == 402 or (status == 429 and "insufficient_quota" in body)):
            return HttpFailure(status, denial="credit")
    fault: FaultKind | None = "server_error" if status >= 500 else _FAULTS.get(status)
    # The vendors' own clients retry a 409 and obey this header, so trialbook's client does the same.
    advice = headers.get("x-should-retry") if source == "model" else None
    if fault is None and (advice == "true" or (source == "model" and status == 409)):
        fault = "server_error"
    return HttpFailure(status, fault=fault, asked_wait=asked_wait(headers), final=advice == "false")


def broken_connection(error: Exception, status: int | None = None) -> RetryableFailure:
    """Sorts an error of the connection. `status` is that of a model's reply, if one had begun."""
    # The error's repr is avoided because it can hold the request's headers, and with them the key.
    detail = f"{type(error).__name__}: {error}"
    return RetryableFailure("cut_stream" if status == 200 else "connection", detail)


def rejects_content(body: str) -> bool:
    """Whether the request was turned down for what it says or for its length, which no retry changes."""
    return is_filtered(body) or is_too_long(body)


def is_filtered(body: str) -> bool:
    """Whether a content filter turned the request down."""
    return _FILTERED.search(body) is not None


def is_too_long(body: str) -> bool:
    """Whether the conversation no longer fits the model's context window."""
    return _TOO_LONG.search(body) is not None


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that the server asks for, which it gives as a number or as a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        moment = parsedate_to_datetime(headers["retry-after"])
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0.0)
    return None
