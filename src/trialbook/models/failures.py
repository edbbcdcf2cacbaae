"""Decides whose failure it is, for the model client, the gateway, HTTP agents, MCP servers and logs alike.

`classify` says what a failed reply means: that the system must stop, that the model failed, that this one
request was turned down, or that the fault may pass. Its callers only act on that.
"""

import math
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

from trialbook.records import error_wording as wording
from trialbook.records.trial import FaultKind, Outage, Status

#: Where a reply came from: a model that trialbook calls itself, a model whose reply the gateway relays to an
#: agent's own client, or another service, such as an HTTP agent or an MCP server.
Source = Literal["model", "relayed", "service"]
Denial = Literal["key", "credit", "model"]
#: The endpoint works, but the model wrote a call that cannot be read, met a filter or filled its context.
ModelFailure = Literal["malformed", "filtered", "too_long"]

_FAULTS: dict[int, FaultKind] = {408: "timeout", 429: "rate_limit"}
_STATED_STATUS = re.compile(r'"(?:code|status|status_code|http_status_code)": "?([45]\d\d)\b')
_STATUS_OF_TYPE = {
    **dict.fromkeys(("rate_limit", "too_many_requests", "RESOURCE_EXHAUSTED"), 429),
    "server_error": 500,
    "invalid_request_error": 400,
}
#: The vendors' own clients retry a 409. Groq has no capacity at 498, and Google has cancelled a call at 499.
_PASSING_AT_VENDORS = (409, 498, 499)


@dataclass(frozen=True, slots=True)
class HttpFailure:
    """What a failed reply means. With none of the next three fields, only this request was turned down."""

    status: int
    #: Set if no later request can work until the user acts.
    denial: Denial | None = None
    #: Set if the failure may pass, so that another try is worthwhile.
    fault: FaultKind | None = None
    #: Set if the failure counts against the model.
    of_model: ModelFailure | None = None
    #: The seconds that the server asks the caller to wait.
    asked_wait: float | None = None
    #: Whether the server says not to try again, although the failure counts as a fault.
    final: bool = False
    #: Whether no API answers at this URL, as when a tunnel is down. Another try would come too soon.
    absent: bool = False
    #: The model that was asked for, if that is known.
    model: str | None = None

    def as_retryable(self, body: str) -> "RetryableFailure | None":
        if self.fault is None:
            return None
        came = f"HTTP {self.status}" if self.status >= 300 else "the reply holds an error"
        detail = f"{came}: {body}".rstrip(": ")
        return RetryableFailure(self.fault, detail, self.asked_wait, self.final, self.status)

    def explain_denial(self, origin: str, key_env: str | None, sent_key: bool) -> str:
        """Tells the user why the system has stopped. The endpoint's own words may quote the key."""
        answered = f"{origin} answered {'with an error' if self.status < 300 else f'HTTP {self.status}'}"
        if self.denial == "credit":
            return f"{answered}: the account's quota or credit is spent. Add to it."
        if self.denial == "model":
            named = f"the model '{self.model}'" if self.model else "the model"
            return f"{answered}: it does not serve {named}. Check the name, and that the key may use it."
        if key_env:
            fix = f"Check the key in {key_env}."
        else:
            fix = "Check the key." if sent_key else "No key was sent: name its variable in key_env."
        return f"{answered}. {fix}"


@dataclass
class RetryableFailure(Exception):
    """One try has met a fault. `with_retries` records it, and decides whether to try again."""

    kind: FaultKind
    detail: str
    asked_wait: float | None = None
    #: Whether the server says not to try again.
    final: bool = False
    #: The HTTP status, if there was one.
    status: int | None = None

    def as_outage(self, of_model: bool) -> Outage:
        """Without `of_model`, the fault is that of an HTTP agent, which is itself what is measured."""
        if of_model:
            return Outage("endpoint", self.detail, self.asked_wait)
        if self.kind == "timeout" and self.status is None:
            return Outage("silence", self.detail)
        return Outage("crash" if self.status == 500 else "service", self.detail, self.asked_wait)


def classify(
    source: Source,
    status: int,
    body: str = "",
    headers: Mapping[str, str] | None = None,
    model: str | None = None,
) -> HttpFailure:
    """Sorts a failed reply. `headers` must match lower-case names.

    For an error that came inside a reply or a stream, `status` is 200 and `body` is that error.
    """
    headers, said = headers or {}, wording.own_words(body)
    meant = status if status >= 300 else _status_meant(said)
    # A service's errors may be about anything, such as a customer's balance, so only its status is read.
    if source != "service":
        # Endpoints report these under many statuses, such as 403 and 500. A 429 may speak of tokens too.
        if meant != 429 and (failed := _failure_of_model(said)):
            return HttpFailure(status, of_model=failed)
        denial = "credit" if meant == 402 else _denial_in(said)
        if denial and (meant in (401, 402, 403, 429) or not wording.ABOUT_THE_REQUEST.is_in(said)):
            return HttpFailure(status, denial, model=model)
        if meant in (400, 403) and wording.RATE_LIMITED.is_in(said):
            meant = 429
        # Groq turns down with a 413 what the account's limit for one minute has no room for.
        if meant == 413 and not wording.RATE_LIMITED.is_in(said):
            return HttpFailure(status, of_model="too_long")
    if meant in (401, 403):
        return HttpFailure(status, "key")
    fault: FaultKind | None = "server_error" if meant >= 500 else _FAULTS.get(meant)
    # The vendors' own clients obey this header, so trialbook does the same.
    advice = headers.get("x-should-retry") if source != "service" else None
    if fault is None and (advice == "true" or (source != "service" and meant in _PASSING_AT_VENDORS)):
        fault = "server_error"
    lost = 300 <= status < 400 or status in (404, 405, 407)
    if lost and fault is None and not wording.UNKNOWN_REFERENCE.is_in(said):
        return HttpFailure(status, absent=True)
    waits = [wait for wait in (asked_wait(headers), wording.named_wait(said)) if wait is not None]
    return HttpFailure(status, fault=fault, asked_wait=max(waits, default=None), final=advice == "false")


def status_of_error(text: str | None, otherwise: Status = "agent_error") -> Status:
    """The status of a trial that ended with this error, of which only the text is known, as in a log."""
    said = wording.own_words(text or "")
    failed = _failure_of_model(said)
    if failed and not (failed == "too_long" and wording.RATE_LIMITED.is_in(said)):
        return "refused" if failed == "filtered" else "agent_error"
    if wording.FROM_A_VENDOR.is_in(said) and (wording.ENDPOINT_FAILED.is_in(said) or _denial_in(said)):
        return "infra_error"
    return otherwise


def _status_meant(error: str) -> int:
    """The status that an error inside a 200 stands for. One that says nothing of its kind may pass."""
    if stated := _STATED_STATUS.search(error):
        return int(stated[1])
    return next((status for name, status in _STATUS_OF_TYPE.items() if name in error), 500)


def _failure_of_model(said: str) -> ModelFailure | None:
    # This comes first, because such an error quotes whatever the model wrote.
    if wording.MALFORMED_CALL.is_in(said):
        return "malformed"
    if wording.FILTERED.is_in(said):
        return "filtered"
    return "too_long" if wording.TOO_LONG.is_in(said) else None


def _denial_in(said: str) -> Denial | None:
    if wording.PASSING.is_in(said):
        return None
    if wording.SPENT_CREDIT.is_in(said):
        return "credit"
    if wording.BAD_KEY.is_in(said):
        return "key"
    return "model" if wording.UNKNOWN_MODEL.is_in(said) else None


def broken_connection(error: Exception, status: int | None = None) -> RetryableFailure:
    """Sorts an error of the connection. `status` is that of a model's reply, if one had begun."""
    # The error's repr is avoided because it can hold the request's headers, and with them the key.
    detail = f"{type(error).__name__}: {error}"
    return RetryableFailure("cut_stream" if status == 200 else "connection", detail)


def explain_distrust(error: Exception, origin: str) -> str | None:
    """Tells the user why the system has stopped, if the connection failed over its certificate."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    why = getattr(error.__cause__, "verify_message", None) or "it could not be verified"
    return (
        f"the certificate of {origin} is not trusted ({why}). If your own authority signed it, name that "
        "authority's file in SSL_CERT_FILE."
    )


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
