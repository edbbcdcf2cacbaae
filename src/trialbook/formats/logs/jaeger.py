"""Traces in Jaeger's JSON, as its UI downloads them and its HTTP API returns them."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from trialbook.formats.base import Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.traces import TraceFormat
from trialbook.traces.spans import Attributes, RawSpan


class _Tag(msgspec.Struct):
    key: str
    value: Any = None


class _Log(msgspec.Struct):
    fields: list[_Tag] | None = None


class _Process(msgspec.Struct, rename="camel"):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Reference(msgspec.Struct):
    span_id: str = msgspec.field(name="spanID")
    trace_id: str = msgspec.field(name="traceID", default="")
    type: str = msgspec.field(name="refType", default="CHILD_OF")


class _Span(msgspec.Struct, rename="camel"):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    operation_name: str = ""
    references: list[_Reference] | None = None
    #: Both are in microseconds.
    start_time: logs.Amount = 0
    duration: logs.Amount = 0
    tags: list[_Tag] | None = None
    events: list[_Log] | None = msgspec.field(name="logs", default=None)
    process_id: str = msgspec.field(name="processID", default="")
    process: _Process | None = None


class _Document(msgspec.Struct):
    """One trace, or the API's reply with several in `data`."""

    spans: list[_Span] | None = None
    processes: dict[str, _Process] | None = None
    data: "list[_Document] | None" = None


class JaegerFormat(TraceFormat):
    name = "jaeger"
    description = "Traces in Jaeger's JSON"

    def detect(self, file: File) -> bool:
        has_spans = b'"spanID"' in file.head and b'"operationName"' in file.head
        return has_spans and not file.keys.isdisjoint(("data", "spans"))

    def batches(self, file: File, reading: Reading) -> Iterator[Iterable[RawSpan]]:
        for _, document in file.records(_Document, reading.notices):
            for trace in document.data or [document]:
                resources = {name: _resource(process) for name, process in (trace.processes or {}).items()}
                yield (_span(span, resources) for span in trace.spans or ())


def _span(given: _Span, resources: dict[str, Attributes]) -> RawSpan:
    values = _values(given.tags)
    events = [_values(log.fields) for log in given.events or ()]
    failed = values.get("error") in (True, "true") or values.get("otel.status_code") == "ERROR"
    # A reference into another trace is a link, and not a parent.
    within = [one for one in given.references or () if one.trace_id in (given.trace_id, "")]
    parent = min(within, key=lambda one: one.type != "CHILD_OF", default=None)
    return RawSpan(
        # Jaeger leaves out an id's leading zeros, which a table of outcomes has.
        given.trace_id.lower().zfill(32),
        given.span_id,
        parent.span_id if parent else "",
        given.operation_name,
        given.start_time / 1e6,
        (given.start_time + given.duration) / 1e6,
        values,
        _resource(given.process) if given.process else resources.get(given.process_id, {}),
        [(str(fields.get("event", "")), fields) for fields in events],
        str(values.get("otel.status_description", "")) if failed else None,
    )


def _resource(process: _Process) -> Attributes:
    return _values(process.tags) | {"service.name": process.service_name}


def _values(tags: list[_Tag] | None) -> Attributes:
    return {tag.key: tag.value for tag in tags or ()}
