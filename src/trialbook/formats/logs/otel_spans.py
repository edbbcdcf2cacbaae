"""OTLP JSON, reduced to the few facts of each span that a trial needs."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from trialbook.formats.logs import common as logs
from trialbook.records.trial import FaultKind

#: A span's input, output and cached tokens and its cost, as GenAI and OpenInference name them.
_USAGE = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    ("gen_ai.usage.cost", "llm.cost.total"),
)
_MODEL = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_TOOL = ("gen_ai.tool.name", "tool.name")
_INPUT = ("gen_ai.tool.call.arguments", "gen_ai.input.messages", "input.value", "gen_ai.prompt")
_OUTPUT = ("gen_ai.tool.call.result", "gen_ai.output.messages", "output.value", "gen_ai.completion")
_LABELS = {
    "task": ("trialbook.task", "task.id", "task_id", "test.case.name"),
    "system": ("trialbook.system",),
    "domain": ("trialbook.domain",),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "service": ("service.name",),
}
Kind = Literal["model", "tool", "agent"]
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
_HEX = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] | None = None


class _Event(msgspec.Struct, rename="camel"):
    """A span's event, or a log record."""

    attributes: list[_Attribute] | None = None
    trace_id: str = ""
    span_id: str = ""


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Span(msgspec.Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: logs.Amount = 0
    end_time_unix_nano: logs.Amount = 0
    attributes: list[_Attribute] | None = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _Scope(msgspec.Struct, rename="camel"):
    spans: list[_Span] = []
    log_records: list[_Event] = []


class _Resource(msgspec.Struct, rename="camel"):
    resource: _Event | None = None
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class Export(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []
    resource_logs: list[_Resource] = []
    #: Tempo's API wraps the rest in this.
    trace: "Export | None" = None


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
    usage: tuple[float | None, ...] | None = None
    error: str | None = None
    fault: FaultKind | None = None
    input: str | None = None
    output: str | None = None


class Trace(msgspec.Struct, array_like=True):
    spans: dict[str, Span] = {}
    #: With the id of the span that each judges, so that a copy of one is seen as such.
    evaluations: dict[tuple[str, Evaluation], None] = {}
    #: Each with the start of the earliest span that has it.
    labels: dict[str, tuple[float, str]] = {}
    repeated: int = 0

    def add(self, other: "Trace") -> None:
        self.repeated += other.repeated + len(self.spans.keys() & other.spans.keys())
        self.spans |= other.spans
        self.evaluations |= other.evaluations
        for name, label in other.labels.items():
            self.labels[name] = min(label, self.labels.get(name, label))


_UNPACK = msgspec.msgpack.Decoder(Trace)


def pieces_of(export: Export, details: bool) -> dict[str, bytes]:
    """What the export holds of each trace, packed: all are kept until the last file is read."""
    traces: dict[str, Trace] = {}
    _collect(export, traces, details)
    return {name: msgspec.msgpack.encode(trace) for name, trace in traces.items()}


def assemble(pieces: list[bytes]) -> Trace:
    trace = _UNPACK.decode(pieces[0])
    for piece in pieces[1:]:
        trace.add(_UNPACK.decode(piece))
    return trace


def _collect(export: Export, traces: dict[str, Trace], details: bool) -> None:
    export = export.trace or export
    for resource in (*export.resource_spans, *export.batches, *export.resource_logs):
        shared = _values(resource.resource.attributes if resource.resource else None)
        for scope in (*resource.scope_spans, *resource.instrumentation_library_spans, *resource.scope_logs):
            for span in scope.spans:
                _add_span(traces.setdefault(_plain_id(span.trace_id), Trace()), span, shared, details)
            for record in scope.log_records:
                for evaluation in _evaluations(_values(record.attributes)):
                    trace = traces.setdefault(_plain_id(record.trace_id), Trace())
                    trace.evaluations[_plain_id(record.span_id), evaluation] = None


def _plain_id(text: str) -> str:
    """Hexadecimal, as OTLP asks. Exporters that use protobuf's own JSON write base64."""
    if not text or _HEX.fullmatch(text):
        return text.lower()
    try:
        return base64.b64decode(text, validate=True).hex() if text.endswith("=") else text
    except (binascii.Error, ValueError):
        return text


def _values(attributes: list[_Attribute] | None) -> dict[str, Any]:
    return {item.key: next(iter(item.value.values())) for item in attributes or () if item.value}


def _first(values: dict[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if name in values:
            return values[name]
    return None


def _number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) < 2**53 else None


def _add_span(trace: Trace, given: _Span, shared: dict[str, Any], details: bool) -> None:
    values = _values(given.attributes)
    events = [_values(event.attributes) for event in given.events or ()]
    model, tool = _first(values, _MODEL), _first(values, _TOOL)
    usage = tuple(_number(_first(values, names)) for names in _USAGE)
    stated = str(values.get("gen_ai.operation.name") or values.get("openinference.span.kind")).lower()
    kind = _KINDS.get(stated) or ("tool" if tool else "model" if model else "agent" if any(usage) else None)
    name = str((model if kind == "model" else tool) or given.name) if kind else ""
    start, end = given.start_time_unix_nano / 1e9, given.end_time_unix_nano / 1e9
    span = Span(_plain_id(given.parent_span_id or ""), kind, name, start, end, usage if any(usage) else None)
    _take_error(span, given.status or _Status(), values, events)
    if details:
        span.input, span.output = logs.text_of(_first(values, _INPUT)), logs.text_of(_first(values, _OUTPUT))

    span_id = _plain_id(given.span_id)
    trace.repeated += span_id in trace.spans
    trace.spans[span_id] = span
    for holder in (values, *events):
        trace.evaluations |= {(span_id, evaluation): None for evaluation in _evaluations(holder)}
    found = {label: _first(values, names) or _first(shared, names) for label, names in _LABELS.items()}
    found["model"] = model if kind == "model" else None
    for label, value in found.items():
        if value is not None and (kind or label != "service"):
            trace.labels[label] = min((start, str(value)), trace.labels.get(label, (start, str(value))))


def _take_error(span: Span, status: _Status, values: dict[str, Any], events: list[dict[str, Any]]) -> None:
    if status.code not in (2, "2", "STATUS_CODE_ERROR", "ERROR") and "error.type" not in values:
        return
    said = [_first(values, ("http.response.status_code", "http.status_code")), values.get("error.type")]
    said += [
        status.message,
        *(event.get(f"exception.{part}") for event in events for part in ("type", "message")),
    ]
    span.error = ": ".join(dict.fromkeys(str(part)[:500] for part in said if part)) or "error"
    span.fault = next(
        (kind for pattern, kind in _FAULTS if re.search(pattern, span.error, re.IGNORECASE)), None
    )


def _evaluations(values: dict[str, Any]) -> Iterator[Evaluation]:
    def text(key: str) -> str | None:
        return logs.text_of(values.get(key))

    if name := text("gen_ai.evaluation.name"):
        value = _number(values.get("gen_ai.evaluation.score.value"))
        yield Evaluation(
            name, value, text("gen_ai.evaluation.score.label"), text("gen_ai.evaluation.explanation")
        )
    for key in values:
        if key.endswith("tion.name") and (found := _EVALUATION.fullmatch(key)):
            value = _number(values.get(f"{found[1]}.score"))
            yield Evaluation(
                text(key) or "evaluation", value, text(f"{found[1]}.label"), text(f"{found[1]}.explanation")
            )
