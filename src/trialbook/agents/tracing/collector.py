"""Gathers the spans of one trial, and puts their steps and messages in its recording."""

import asyncio
import secrets
from collections.abc import Iterable
from contextlib import suppress

from trialbook.models.account import Account, unpriced
from trialbook.models.gateway.access import TraceAccess
from trialbook.models.prices import Prices
from trialbook.models.wire.usage import Usage
from trialbook.records.recording import SystemStopped
from trialbook.traces.calls import count, find_calls
from trialbook.traces.spans import Amounts, Attributes, LogRecord, RawSpan, Span, Trace, first_of
from trialbook.traces.steps import steps_of

_TOTALS = frozenset({"input_tokens", "output_tokens", "cached_tokens", "cost_usd"})
#: Resellers have prices of their own, which are listed by these URLs. Nothing is sent to them.
_RESELLERS = {
    "aws": "https://bedrock-runtime.us-east-1.amazonaws.com",
    "vertex": "https://us-central1-aiplatform.googleapis.com",
}


class SpanCollector:
    """The spans of one trial."""

    def __init__(self) -> None:
        self.trace_id = secrets.token_hex(16)
        #: Set for a program, which sends its spans to the gateway.
        self.access: TraceAccess | None = None
        self._trace = Trace()
        #: The ids that stand for trialbook as the parent of the agent's outermost spans.
        self._own: set[str] = set()
        #: Those of them whose request has no server span yet.
        self._unanswered: set[str] = set()
        self._arrived = asyncio.Event()

    def traceparent(self) -> str:
        """A W3C `traceparent` for one request or one start of a program. It asks to be sampled."""
        self._own.add(span_id := secrets.token_hex(8))
        self._unanswered.add(span_id)
        return f"00-{self.trace_id}-{span_id}-01"

    def environment(self) -> dict[str, str]:
        """The variables that make a program's OpenTelemetry SDK send its spans to this trial."""
        return {**self.access.environment(), "TRACEPARENT": self.traceparent()} if self.access else {}

    def take(self, items: Iterable[RawSpan | LogRecord]) -> None:
        for item in items:
            if isinstance(item, LogRecord):
                self._trace.add_event(item.span_id, item.event, details=True)
            else:
                self._trace.add_span(item, details=True)
                if item.is_server:
                    self._unanswered.discard(item.parent)
        self._arrived.set()

    @property
    def is_empty(self) -> bool:
        return not any(span.kind for span in self._trace.spans.values())

    @property
    def has_gaps(self) -> bool:
        """Whether a span's parent is missing. A parent ends last, so more may be missing with it."""
        spans = self._trace.spans
        return any(s.parent and s.parent not in spans and s.parent not in self._own for s in spans.values())

    async def wait(self, seconds: float) -> None:
        """Waits until a service has sent all of its spans, or for this long if that cannot be told.

        A server span ends last, and exporters keep the order, so a request is complete once it has arrived.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._unanswered or self.has_gaps or self._awaits_events():
                    self._arrived.clear()
                    await self._arrived.wait()

    def _awaits_events(self) -> bool:
        """Messages that are not on their span come as log records, in batches of their own."""
        trace = self._trace
        for name in find_calls(trace).innermost:
            span = trace.spans[name]
            if span.kind == "model" and not span.error and not any(map(_holds_reply, span.attributes)):
                events = trace.events.get(name, ())
                if not any(kind == "gen_ai.choice" or any(map(_holds_reply, body)) for kind, body in events):
                    return True
        return False

    def record(self, account: Account, prices: Prices, url: str | None, partial: bool) -> None:
        """`url` is that of the system's `endpoint`. `partial` says that some spans may never have come."""
        trace, recording = self._trace, account.recording
        _nest_twins(trace)
        if url or any(span.kind == "model" for span in trace.spans.values()):
            # An agent's span repeats the sum of its calls. Frameworks may add other runs' calls to it.
            for span in trace.spans.values():
                span.amounts = None if span.kind == "agent" else span.amounts

        def price(values: Attributes, amounts: Amounts) -> float | None:
            return _cost(prices, url, values, amounts)

        recording.traced_steps = steps_of(trace, find_calls(trace), recording.traced, price)
        steps = recording.traced_steps
        # Without spans of tools, only the model's replies show the tool calls, so every reply is needed.
        if not url and all(step.kind != "tool" for step in steps):
            hidden = [step.message is None for step in steps if step.kind == "model" and not step.error]
            recording.call_not_understood |= any(hidden) and not all(hidden)
        if partial:
            recording.call_not_understood = True
            recording.incomplete |= set() if url else _TOTALS - recording.reported
        if account.budget.limit is not None and "cost_usd" not in recording.reported:
            for step in steps:
                if step.kind == "model" and step.output_tokens is not None and step.cost_usd is None:
                    account.shared.halt = account.shared.halt or SystemStopped(unpriced(step.name))


def _holds_reply(key: str) -> bool:
    return key.startswith(
        ("gen_ai.output", "gen_ai.completion", "llm.output", "output.", "gcp.vertex.agent.llm")
    )


def _cost(prices: Prices, url: str | None, values: Attributes, amounts: Amounts) -> float | None:
    given, made, cached, written = map(count, amounts[:4])
    asked = first_of(values, ("gen_ai.request.model", "llm.model_name", "embedding.model_name"))
    answered = values.get("gen_ai.response.model")
    seller = " ".join(
        str(values.get(key)) for key in ("gen_ai.provider.name", "gen_ai.system", "llm.provider")
    )
    listed = next((known for name, known in _RESELLERS.items() if name in seller), None)
    is_embedding = (
        "embedding" in str(first_of(values, ("gen_ai.operation.name", "openinference.span.kind"))).lower()
    )
    where = listed or url or f"https://{values.get('server.address', '')}"
    price = prices.find(where, asked and str(asked), answered and str(answered))
    return price(Usage(given, 0 if is_embedding else made, cached, written or 0)) if price else None


def _nest_twins(trace: Trace) -> None:
    """A framework's instrumentor and its client's may each report a call, with neither span inside the other.

    Two libraries' spans are one call if one lasts through the other, and they agree on the tokens.
    """
    models = [name for name in find_calls(trace).innermost if trace.spans[name].kind == "model"]
    if len({trace.spans[name].scope for name in models}) < 2:
        return
    free = {name: trace.spans[name] for name in models}
    for name in sorted(models, key=lambda name: trace.spans[name].seconds or 0):
        if inner := free.get(name):
            twins = [other for other, outer in free.items() if _is_twin(outer, inner)]
            if twins:
                inner.parent = min(twins, key=lambda other: free[other].seconds or 0)
                del free[name], free[inner.parent]


def _is_twin(outer: Span, inner: Span) -> bool:
    if outer.scope == inner.scope or not outer.start <= inner.start <= inner.end <= outer.end:
        return False
    if outer.amounts and inner.amounts:
        return outer.amounts[:2] == inner.amounts[:2]
    return outer.name in inner.name or inner.name in outer.name
