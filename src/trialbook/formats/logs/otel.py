"""OpenTelemetry traces in OTLP JSON, with GenAI or OpenInference attributes. A trace is a trial.

`prepare` reduces each span to the few facts that a trial needs, and `read` puts each trace together.
"""

import base64
import binascii
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Plural
from trialbook.records.trial import Fault, FaultKind, Step, Trial, Verdict
from trialbook.tables.cells import parse_flag

Usage = tuple[float | None, ...]
_NO_USAGE: Usage = (None,) * 4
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


@dataclass(slots=True)
class _Below:
    """What the descendants of a span add up to.

    Usage inside a tool is kept apart, because it is further work and does not repeat the span's own call.
    """

    usage: Usage = _NO_USAGE
    usage_in_tools: Usage = _NO_USAGE
    model_call: bool = False
    fault: bool = False
    tools: set[str] = field(default_factory=set)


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
    #: Each evaluation with the id of the span that it judges, so that a copy of one counts once.
    evaluations: dict[tuple[str, Evaluation], None] = {}
    #: Each label's value in the earliest span that has it, with that span's start.
    labels: dict[str, tuple[float, str]] = {}
    repeated: int = 0

    def add(self, other: "Trace") -> None:
        self.repeated += other.repeated + len(self.spans.keys() & other.spans.keys())
        self.spans |= other.spans
        self.evaluations |= other.evaluations
        for name, label in other.labels.items():
            self.labels[name] = min(label, self.labels.get(name, label))


_UNPACK = msgspec.msgpack.Decoder(Trace)


class OtelFormat(Format):
    name = "otel"
    description = "OpenTelemetry traces in OTLP JSON"
    raw_scores = True
    spans_files = True
    holds_traces = True

    def detect(self, file: File) -> bool:
        # Tempo's keys are plain words that a table could have as columns, so the content is checked too.
        from_tempo = not file.keys.isdisjoint(("batches", "trace")) and b'Spans"' in file.head
        return from_tempo or not file.keys.isdisjoint(("resourceSpans", "resourceLogs"))

    def prepare(self, file: File, reading: Reading) -> None:
        """A collector cuts its files by size, so a trace's spans and evaluations may lie in several."""
        found: dict[str, list[bytes]] = defaultdict(list)
        for _, export in file.records(Export, reading.notices):
            for name, piece in pieces_of(export, reading.options.details).items():
                found[name].append(piece)
        # A trace belongs to the first file that holds a piece of it.
        reading.shared[file] = [name for name in found if name not in reading.shared]
        for name, pieces in found.items():
            reading.shared.setdefault(name, []).extend(pieces)

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        def traces() -> Iterator[tuple[str, Trace]]:
            assembled = ((name, assemble(reading.shared[name])) for name in reading.shared[file])
            return (
                (name, trace) for name, trace in assembled if any(span.kind for span in trace.spans.values())
            )

        scores: set[str] = set()
        models: dict[str | None, set[str]] = defaultdict(set)
        others, repeated = len(reading.shared[file]), 0
        for _, trace in traces():
            others, repeated = others - 1, repeated + trace.repeated
            scores.update(evaluation.name for _, evaluation in trace.evaluations)
            models[_harness(trace)].update([trace.labels["model"][1]] if "model" in trace.labels else [])
        if others:
            reading.note(
                "other-traces",
                Plural(
                    "{file}: left out {count:,} trace with no GenAI span.",
                    "{file}: left out {count:,} traces with no GenAI span.",
                    count=others,
                    file=file.name,
                ),
            )
        if repeated:
            reading.note(
                "duplicate-trials",
                Plural(
                    "{count:,} span of {file} came twice, and counted once.",
                    "{count:,} spans of {file} came twice, and counted once.",
                    count=repeated,
                    file=file.name,
                ),
            )
        scorer = reading.choose_scorer(file.name, sorted(scores))
        for name, trace in traces():
            trial = _trial(name, trace, scorer, file)
            reading.started = min(filter(None, (reading.started, trial.started)), default=None)
            # A trace that broke off before its first model call belongs with the others of its agent.
            if trial.model is None and len(models[trial.harness]) == 1:
                (trial.model,) = models[trial.harness]
            yield Found(trial)


def _harness(trace: Trace) -> str | None:
    _, name = trace.labels.get("agent") or trace.labels.get("service") or (0, "")
    return None if not name or name.startswith("unknown_service") else name


def _trial(trace_id: str, trace: Trace, scorer: str | None, file: File) -> Trial:
    labels = {name: value for name, (_, value) in trace.labels.items()}
    trial = Trial(labels.get("system", ""), labels.get("task", trace_id), columns={"trace_id": trace_id})
    trial.model, trial.harness, trial.domain = labels.get("model"), _harness(trace), labels.get("domain")
    timed = [span for span in trace.spans.values() if 0 < span.start <= span.end]
    if timed:
        trial.started = min(span.start for span in timed)
        trial.seconds = round(max(span.end for span in timed) - trial.started, 6)
    order = _parents_first(trace, file)
    _take_work(trial, trace, order)
    _take_outcome(trial, [evaluation for _, evaluation in trace.evaluations], scorer)
    outermost = next(trace.spans[name] for name in order if trace.spans[name].kind)
    trial.prompt, trial.answer = outermost.input, outermost.output
    root = trace.spans[order[0]]
    trial.error = root.error
    if root.error and not (trial.passed or (trial.reward or 0) >= 1):
        trial.status = "timeout" if root.fault == "timeout" else "agent_error"
    return trial


def _parents_first(trace: Trace, file: File) -> list[str]:
    children: dict[str, list[str]] = defaultdict(list)
    for name, span in sorted(trace.spans.items(), key=lambda item: item[1].start):
        children[span.parent if span.parent and span.parent in trace.spans else ""].append(name)
    order = children.pop("", [])
    for name in order:
        order += children.pop(name, [])
    if len(order) < len(trace.spans):
        raise TrialbookError(f"{file.name}: spans are their own ancestors. Export the trace again.")
    return order


def _combine(one: Usage, other: Usage, larger: bool = False) -> Usage:
    if one is _NO_USAGE or other is _NO_USAGE:
        return other if one is _NO_USAGE else one
    return tuple(
        b if a is None else a if b is None else max(a, b) if larger else a + b
        for a, b in zip(one, other, strict=True)
    )


def _take_work(trial: Trial, trace: Trace, order: list[str]) -> None:
    """Sets the steps, faults and usage.

    Several layers may report one call, so only the innermost is a step, and its usage counts once.
    """
    below: dict[str, _Below] = defaultdict(_Below)
    calls: list[Span] = []
    for name in reversed(order):
        span, under = trace.spans[name], below.pop(name, None) or _Below()
        above = below[span.parent if span.parent in trace.spans else ""]
        usage, in_tools = under.usage, under.usage_in_tools
        if span.kind == "model":
            usage = _combine(span.usage or _NO_USAGE, usage, larger=True)
        elif span.usage or span.kind == "tool":
            whole = _combine(span.usage or _NO_USAGE, _combine(usage, in_tools), larger=True)
            usage, in_tools = (_NO_USAGE, whole) if span.kind == "tool" else (whole, _NO_USAGE)
        above.usage, above.usage_in_tools = (
            _combine(above.usage, usage),
            _combine(above.usage_in_tools, in_tools),
        )
        if (span.kind == "model" and not under.model_call) or (
            span.kind == "tool" and span.name not in under.tools
        ):
            calls.append(span)
        if span.fault and not under.fault and span.parent:
            trial.fault_log.append(Fault(span.fault, span.error or ""))
        above.model_call |= span.kind == "model" or (under.model_call and span.kind != "tool")
        above.fault |= bool(span.fault) or under.fault
        above.tools |= {span.name} if span.kind == "tool" else set()

    *tokens, cost = _combine(below[""].usage, below[""].usage_in_tools)
    trial.input_tokens, trial.output_tokens, trial.cached_tokens = (
        None if n is None or n < 0 else round(n) for n in tokens
    )
    trial.cost_usd, trial.faults = logs.price(cost), len(trial.fault_log)
    logs.take_steps(trial, [_step(span) for span in sorted(calls, key=lambda span: span.start)])


def _step(span: Span) -> Step:
    seconds = round(span.end - span.start, 6) if 0 < span.start <= span.end else None
    return Step(
        "model" if span.kind == "model" else "tool",
        span.name,
        logs.parsed(span.input),
        span.output,
        span.error,
        seconds,
    )


def _met(evaluation: Evaluation) -> bool | None:
    try:
        return parse_flag(evaluation.label or "")
    except ValueError:
        return None


def _take_outcome(trial: Trial, evaluations: list[Evaluation], scorer: str | None) -> None:
    """An evaluation may judge several spans of a trace: all must pass, and their scores are averaged."""
    chosen = [evaluation for evaluation in evaluations if evaluation.name == scorer]
    flags, values = [_met(one) for one in chosen], [one.value for one in chosen if one.value is not None]
    trial.passed = all(flags) if flags and None not in flags else None
    trial.reward = fmean(values) if values else None
    if trial.passed is not None:
        trial.verdicts = [Verdict(scorer or "", trial.passed, reason=chosen[0].reason)]
    for other in evaluations:
        if other.name != scorer:
            logs.take_metadata(trial, {f"score_{other.name}": other.label or str(other.value)})


def pieces_of(export: Export, details: bool) -> dict[str, bytes]:
    """What the export holds of each trace.

    The pieces are packed, as all are kept until the last file is read.
    """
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
    """The id in hexadecimal, as OTLP asks. Exporters that use protobuf's own JSON write base64."""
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
