"""Reads the spans and log records of an OTLP export."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from trialbook.traces.spans import Attributes, LogRecord, RawSpan, parsed

_Nanoseconds = Annotated[float, msgspec.Meta(ge=0)]
_HEX = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] | None = None


class _Event(msgspec.Struct):
    """A span's event. A resource and a scope have the same fields."""

    name: str | None = None
    attributes: list[_Attribute] | None = None


class _Log(msgspec.Struct, rename="camel"):
    attributes: list[_Attribute] | None = None
    trace_id: str = ""
    span_id: str = ""
    event_name: str | None = None
    body: Any = None


class _Status(msgspec.Struct):
    code: int | str = 0
    message: str = ""


class _Span(msgspec.Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str | None = None
    start_time_unix_nano: _Nanoseconds = 0
    end_time_unix_nano: _Nanoseconds = 0
    attributes: list[_Attribute] | None = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _Scope(msgspec.Struct, rename="camel"):
    scope: _Event | None = None
    spans: list[_Span] = []
    log_records: list[_Log] = []


class _Resource(msgspec.Struct, rename="camel"):
    resource: _Event | None = None
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class Export(msgspec.Struct, rename="camel"):
    """An export in OTLP's JSON encoding."""

    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []
    resource_logs: list[_Resource] = []
    #: Tempo's API wraps the rest in `trace`, and version 3 of Jaeger's in `result`.
    trace: "Export | None" = None
    result: "Export | None" = None


def contents_of(export: Export, details: bool) -> Iterator[RawSpan | LogRecord]:
    """Lists and objects among the attributes are decoded only with `details`, as no figure needs them."""
    export, read = export.trace or export.result or export, _whole_values if details else _values
    for resource in (*export.resource_spans, *export.batches, *export.resource_logs):
        shared = _values(resource.resource.attributes if resource.resource else None)
        for scope in (*resource.scope_spans, *resource.instrumentation_library_spans, *resource.scope_logs):
            library = scope.scope.name or "" if scope.scope else ""
            for span in scope.spans:
                status = span.status
                failed = status and status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR")
                yield RawSpan(
                    _plain_id(span.trace_id),
                    _plain_id(span.span_id),
                    _plain_id(span.parent_span_id or ""),
                    span.name,
                    span.start_time_unix_nano / 1e9,
                    span.end_time_unix_nano / 1e9,
                    read(span.attributes),
                    shared,
                    [(event.name or "", read(event.attributes)) for event in span.events]
                    if span.events
                    else (),
                    status.message if status and failed else None,
                    library,
                    span.kind in (2, "SPAN_KIND_SERVER"),
                )
            for log in scope.log_records:
                body = _whole(log.body) if details else None
                ids = _plain_id(log.trace_id), _plain_id(log.span_id)
                yield log_record(*ids, log.event_name, read(log.attributes), body)


def log_record(trace_id: str, span_id: str, name: str | None, values: Attributes, body: Any) -> LogRecord:
    """Older SDKs give an event's name as an attribute."""
    fields = body if isinstance(body := parsed(body), dict) else {}
    return LogRecord(trace_id, span_id, (str(name or values.get("event.name") or ""), values | fields))


def _plain_id(text: str) -> str:
    """The id in hexadecimal, as OTLP asks. Exporters that use protobuf's own JSON write base64."""
    if not text or _HEX.fullmatch(text):
        return text.lower()
    try:
        return base64.b64decode(text, validate=True).hex() if text.endswith("=") else text
    except (binascii.Error, ValueError):
        return text


def _values(attributes: list[_Attribute] | None) -> Attributes:
    return {item.key: next(iter(item.value.values())) for item in attributes or () if item.value}


def _whole_values(attributes: list[_Attribute] | None) -> Attributes:
    values = _values(attributes)
    for item in attributes or ():
        if item.value and isinstance(values[item.key], dict):
            values[item.key] = _whole(item.value)
    return values


def _whole(value: Any) -> Any:
    """The JSON value that one of OTLP's `AnyValue` objects stands for."""
    match value:
        case {"arrayValue": {"values": list(items)}}:
            return [_whole(item) for item in items]
        case {"kvlistValue": {"values": list(pairs)}}:
            return {
                str(pair.get("key")): _whole(pair.get("value")) for pair in pairs if isinstance(pair, dict)
            }
        case {"arrayValue": _}:
            return []
        case {"kvlistValue": _}:
            return {}
        case {"intValue": str(digits)} if re.fullmatch(r"-?[0-9]{1,19}", digits):
            return int(digits)
        case dict():
            return next(iter(value.values()), None)
    return value
