"""Langfuse's traces, observations and scores, as JSON or JSON Lines.

The UI's download of a trace, its batch exports, the public API and the exports to blob storage all hold these
three kinds of record, nested or in files of their own. Each observation is read as a span.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from trialbook.formats.base import Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.traces import TraceFormat
from trialbook.records.errors import TrialbookError
from trialbook.traces.spans import Attributes, LogRecord, RawSpan, first_of, number, parsed, text_of

Record = dict[str, Any]

#: The other types, such as SPAN and EVENT, are no steps.
_KINDS = {"GENERATION": "llm"} | {
    name.upper(): name for name in ("tool", "agent", "chain", "retriever", "embedding")
}
#: The keys that tell each kind of record, without regard to case and underscores.
_OBSERVATION = {"id", "traceid", "type", "starttime", "parentobservationid"}
_SCORE = {"id", "traceid", "name", "source", "datatype", "observationid"}
_TRACE = {"id", "timestamp", "name", "sessionid", "userid", "release", "tags"}
_TASK_KEYS = (
    "trialbook.task",
    "task.id",
    "task_id",
    "test.case.name",
    "trialbook.system",
    "trialbook.domain",
)
#: The id of the span that stands for the trace's own record.
_ROOT = "trace"


class LangfuseFormat(TraceFormat):
    name = "langfuse"
    description = "Langfuse's traces, observations and scores"

    def detect(self, file: File) -> bool:
        keys = {_plain_key(key) for key in file.keys}
        if keys >= {"trace", "observations"} or keys >= {"id", "timestamp", "observations", "scores"}:
            return True
        if "data" in keys and keys <= {"data", "meta"}:  # This is a page of the API.
            page = next(file.records(Record, []))[1]["data"]
            first = page[0] if isinstance(page, list) and page else None
            keys = set(_record(first)) if isinstance(first, dict) else set()
        # A table of trials may have a trace's columns among its own, but it has a task too.
        return keys >= _OBSERVATION or keys >= _SCORE or (keys >= _TRACE and not keys & {"task", "taskid"})

    def batches(self, file: File, reading: Reading) -> Iterator[Iterable[RawSpan | LogRecord]]:
        for line, record in file.records(Record, reading.notices):
            try:
                yield list(_contents(record, ""))
            except (KeyError, TypeError, AttributeError) as error:
                raise TrialbookError(
                    f"{file.name}, record at line {line}: it is not as Langfuse writes it ({error!r})."
                ) from None


def _plain_key(key: str) -> str:
    """The API and the UI write `traceId`, and blob storage and the Python SDK write `trace_id`."""
    return key.replace("_", "").lower()


def _record(given: Record) -> Record:
    return {_plain_key(key): value for key, value in given.items()}


def _contents(given: Record, trace_id: str) -> Iterator[RawSpan | LogRecord]:
    record = _record(given)
    trace_id = str(record.get("traceid") or trace_id)
    if "starttime" in record:
        yield _observation(record, trace_id or str(record["id"]))
    elif "datatype" in record or "stringvalue" in record or "value" in record:
        if trace_id:  # A score may belong to a session, or to the run of a data set.
            yield _score(record, trace_id)
    elif "id" in record:
        yield _trace(record, trace_id := str(record["id"]))
        yield from _score_columns(given, trace_id)
    if isinstance(trace := record.get("trace"), dict) and "id" in trace and "id" not in record:
        yield from _contents(trace, trace_id := str(trace["id"]))
    for key in ("data", "observations", "scores"):
        # A list of traces has only the ids of their observations and scores.
        for inner in record[key] if isinstance(record.get(key), list) else ():
            if isinstance(inner, dict):
                yield from _contents(inner, trace_id)


def _trace(record: Record, trace_id: str) -> RawSpan:
    values = {"openinference.span.kind": "chain", **_content(record), **_labels(record)}
    name = str(record.get("name") or "trace")
    start = logs.moment(record.get("timestamp")) or 0
    return RawSpan(trace_id, _ROOT, "", name, start, 0, values, {"service.name": record.get("name")})


def _observation(record: Record, trace_id: str) -> RawSpan:
    metadata = _object(record.get("metadata"))
    # An observation that came as an OpenTelemetry span keeps that span's attributes here.
    original = _object(metadata.get("attributes"))
    kind = _KINDS.get(str(record.get("type")).upper())
    name = str(record.get("name") or "")
    tool = first_of(original, ("gen_ai.tool.name", "tool.name", "ai.toolCall.name"))
    values = {
        "openinference.span.kind": kind,
        "llm.model_name": (record.get("model") or record.get("providedmodelname")) if kind == "llm" else None,
        "tool.name": tool or (name if kind == "tool" else None),
        "tool_call.id": first_of(original, ("gen_ai.tool.call.id", "ai.toolCall.id")),
        **_content(record),
        **_labels(record),
        **_usage(record),
    }
    return RawSpan(
        trace_id,
        str(record["id"]),
        str(record.get("parentobservationid") or _ROOT),
        name,
        logs.moment(record.get("starttime")) or 0,
        logs.moment(record.get("endtime")) or 0,
        {key: value for key, value in values.items() if value is not None},
        {"service.name": record.get("tracename")},
        failure=str(record.get("statusmessage") or "") if record.get("level") == "ERROR" else None,
    )


def _score(record: Record, trace_id: str) -> LogRecord:
    value, label, kind = record.get("value"), record.get("stringvalue") or None, record.get("datatype")
    if kind == "BOOLEAN" and label is None and value is not None:
        label = "true" if number(value) else "false"
    if isinstance(value, str) and number(value) is None:
        value, label = None, value
    values = {
        "gen_ai.evaluation.name": record["name"],
        # A category that is mapped to no number has the value 0, which is not its score.
        "gen_ai.evaluation.score.value": None
        if label and kind != "BOOLEAN" and not record.get("configid")
        else value,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.explanation": record.get("comment"),
    }
    return LogRecord(trace_id, str(record.get("id") or ""), ("gen_ai.evaluation.result", values))


def _score_columns(trace: Record, trace_id: str) -> Iterator[LogRecord]:
    """The UI's export of a table gives each score a column, which holds a list of its values."""
    for name, values in trace.items():
        if isinstance(values, list) and name not in ("tags", "observations", "scores", "input", "output"):
            for at, value in enumerate(values):
                if isinstance(value, str | int | float):
                    yield _score({"id": f"{name} {at}", "name": name, "value": value}, trace_id)


def _object(given: Any) -> Record:
    return value if isinstance(value := parsed(given), dict) else {}


def _labels(record: Record) -> Attributes:
    metadata = _object(record.get("metadata"))
    places = _object(metadata.get("resourceAttributes")) | _object(metadata.get("attributes")) | metadata
    return {key: places[key] for key in _TASK_KEYS if key in places}


def _content(record: Record) -> Attributes:
    """Exports hold input and output as JSON text, so a text may be quoted once more."""
    values = {}
    for key in ("input", "output"):
        if isinstance(value := record.get(key), str) and value.startswith('"'):
            value = inner[0] if isinstance(inner := parsed(f"[{value}]"), list) and len(inner) == 1 else value
        if value is not None:
            values[f"{key}.value"] = text_of(value)
    return values


def _usage(record: Record) -> Attributes:
    """Langfuse keeps cached and reasoning tokens beside `input` and `output`, and not within them."""
    details = {key: number(value) or 0 for key, value in _object(record.get("usagedetails")).items()}
    older = _record(_object(record.get("usage")))
    costs = (
        _object(record.get("costdetails")).get("total"),
        *(record.get(key) for key in ("totalcost", "calculatedtotalcost")),
        older.get("totalcost"),
    )
    values: Attributes = {"llm.cost.total": next(filter(None, map(number, costs)), None)}
    for side, name in (("input", "prompt"), ("output", "completion")):
        counts = [count for key, count in details.items() if side in key or key == f"{name}_tokens"]
        stated = (older.get(side), record.get(f"{side}usage"), record.get(f"{name}tokens"))
        values[f"llm.token_count.{name}"] = sum(counts) if counts else next(filter(None, stated), None)
    cached = [count for key, count in details.items() if "cached" in key or "cache_read" in key]
    values["llm.token_count.prompt_details.cache_read"] = sum(cached) if cached else None
    in_tokens = (older.get("unit") or record.get("unit") or "TOKENS") == "TOKENS"
    return values if in_tokens else {"llm.cost.total": values["llm.cost.total"]}
