"""Reduces a span with GenAI or OpenInference attributes to the few facts that a trial needs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from trialbook.records.plain import as_text
from trialbook.records.trial import FaultKind

Attributes = dict[str, Any]
#: A span's event or a log record: its name, and its attributes together with the fields of its body.
Event = tuple[str, Attributes]
Kind = Literal["model", "tool", "agent"]
#: Input, output, cached and cache-writing tokens, and the cost.
Amounts = tuple[float | None, ...]

_AMOUNTS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    ("gen_ai.usage.cost", "llm.cost.total"),
)
NO_AMOUNTS: Amounts = (None,) * len(_AMOUNTS)
_MODEL = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_TOOL = ("gen_ai.tool.name", "tool.name")
_LABELS = {
    "task": ("trialbook.task", "task.id", "task_id", "test.case.name"),
    "system": ("trialbook.system",),
    "domain": ("trialbook.domain",),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "service": ("service.name",),
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(
        ("execute_tool", "tool", "retrieval", "retriever", "reranker", "embedding", "embeddings"), "tool"
    ),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "create_agent", "agent", "chain"), "agent"),
}
_FAULTS: tuple[tuple[str, FaultKind], ...] = (
    (r"\b429\b|rate.?limit", "rate_limit"),
    (r"time.?out|timed out|deadline|\b408\b", "timeout"),
    (r"connect(ion)?.?(error|reset|refused|closed)|ECONN", "connection"),
    (
        r"^5\d\d\b|(http|status|code)\W*5\d\d\b|internal.?server|overloaded|unavailable|bad.?gateway",
        "server_error",
    ),
)
_EVALUATION = re.compile(r"((?:trace\.)?(?:evaluations\.\d+\.evaluation|annotations\.\d+\.annotation))\.name")


@dataclass(slots=True)
class RawSpan:
    """A span as any source gives it. Times are seconds since 1970, and 0 if they are unknown."""

    trace_id: str
    id: str
    parent: str
    name: str
    start: float
    end: float
    attributes: Attributes
    resource: Attributes
    events: Sequence[Event] = ()
    #: The message of a span whose status is an error, which may be empty.
    failure: str | None = None
    #: The name of the library that made the span.
    scope: str = ""
    is_server: bool = False


@dataclass(slots=True)
class LogRecord:
    """An event that was sent apart from its span."""

    trace_id: str
    span_id: str
    event: Event


class Evaluation(msgspec.Struct, array_like=True, frozen=True):
    name: str
    value: float | None
    label: str | None
    reason: str | None


class Span(msgspec.Struct, array_like=True):
    parent: str
    kind: Kind | None
    name: str
    start: float
    end: float
    amounts: tuple[float | None, ...] | None = None
    error: str | None = None
    fault: FaultKind | None = None
    #: Kept only with `details`, and only for a span that has a kind.
    attributes: dict[str, Any] = {}
    scope: str = ""

    @property
    def seconds(self) -> float | None:
        return round(self.end - self.start, 6) if 0 < self.start <= self.end else None


class Trace(msgspec.Struct, array_like=True):
    spans: dict[str, Span] = {}
    #: Each evaluation with the id of the span that it judges, so that a copy of one counts once.
    evaluations: dict[tuple[str, Evaluation], None] = {}
    #: Each label's value in the earliest span that has it, with that span's start.
    labels: dict[str, tuple[float, str]] = {}
    #: The events that hold messages, by the id of their span. They are kept only with `details`.
    events: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    repeated: int = 0

    def add(self, other: "Trace") -> None:
        twice = self.spans.keys() & other.spans.keys()
        self.repeated += other.repeated + len(twice)
        self.spans |= other.spans
        self.evaluations |= other.evaluations
        for name, label in other.labels.items():
            self.labels[name] = min(label, self.labels.get(name, label))
        for span_id, events in other.events.items():
            if span_id not in twice and events != self.events.get(span_id):
                self.events.setdefault(span_id, []).extend(events)

    def add_span(self, given: RawSpan, details: bool) -> None:
        """With `details`, it also keeps what the steps' content and the messages are read from."""
        values, start = given.attributes, given.start
        model, tool = first_of(values, _MODEL), first_of(values, _TOOL)
        amounts = tuple(number(first_of(values, names)) for names in _AMOUNTS)
        used = amounts if any(amounts) else None
        stated = str(values.get("gen_ai.operation.name") or values.get("openinference.span.kind")).lower()
        kind = _KINDS.get(stated) or ("tool" if tool else "model" if model else "agent" if used else None)
        name = str((model if kind == "model" else tool) or given.name) if kind else ""
        span = Span(given.parent, kind, name, start, given.end, used)
        if given.failure is not None or "error.type" in values:
            _take_error(span, given)
        if details and kind:
            span.attributes, span.scope = values, given.scope

        is_copy = given.id in self.spans
        self.repeated += is_copy
        self.spans[given.id] = span
        self._add_evaluations(given.id, values)
        for event in given.events:
            self.add_event(given.id, event, details and not is_copy)
        found = {
            label: first_of(values, names) or first_of(given.resource, names)
            for label, names in _LABELS.items()
        }
        found["model"] = model if kind == "model" else None
        for label, value in found.items():
            if value is not None and (kind or label != "service"):
                self.labels[label] = min((start, str(value)), self.labels.get(label, (start, str(value))))

    def add_event(self, span_id: str, event: Event, details: bool) -> None:
        self._add_evaluations(span_id, event[1])
        if details and holds_messages(event):
            self.events.setdefault(span_id, []).append(event)

    def _add_evaluations(self, span_id: str, values: Attributes) -> None:
        for evaluation in evaluations_in(values):
            self.evaluations[span_id, evaluation] = None


def holds_messages(event: Event) -> bool:
    return event[0].startswith("gen_ai.") and not event[0].startswith("gen_ai.evaluation")


def first_of(values: Attributes, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in values:
            return values[name]
    return None


def number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if abs(found) < 2**53 else None


def parsed(value: Any) -> Any:
    """An attribute cannot hold an object in most SDKs, so objects and lists come as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            pass
    return value


def text_of(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _take_error(span: Span, given: RawSpan) -> None:
    values = given.attributes
    said = [first_of(values, ("http.response.status_code", "http.status_code")), values.get("error.type")]
    said += [
        given.failure,
        *(event.get(f"exception.{part}") for _, event in given.events for part in ("type", "message")),
    ]
    span.error = ": ".join(dict.fromkeys(str(part)[:500] for part in said if part)) or "error"
    span.fault = next(
        (kind for pattern, kind in _FAULTS if re.search(pattern, span.error, re.IGNORECASE)), None
    )


def evaluations_in(values: Attributes) -> Iterator[Evaluation]:
    def text(key: str) -> str | None:
        return text_of(values.get(key))

    if name := text("gen_ai.evaluation.name"):
        value = number(values.get("gen_ai.evaluation.score.value"))
        yield Evaluation(
            name, value, text("gen_ai.evaluation.score.label"), text("gen_ai.evaluation.explanation")
        )
    for key in values:
        if key.endswith("tion.name") and (found := _EVALUATION.fullmatch(key)):
            value = number(values.get(f"{found[1]}.score"))
            yield Evaluation(
                text(key) or "evaluation", value, text(f"{found[1]}.label"), text(f"{found[1]}.explanation")
            )
