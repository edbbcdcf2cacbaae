"""Jaeger's and Langfuse's files. The conversion that they share with OTLP is tested in `tests/traces`."""

import json

import pytest

from tests.formats.samples import codes, write
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError

ASKED = [{"role": "system", "content": "Sell lamps."}, {"role": "user", "content": "Refund A1."}]
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": "A1"}'}}


def jaeger_trace():
    def span(name, parent, tags, **more):
        link = {"refType": "FOLLOWS_FROM", "traceID": "another", "spanID": "3"}
        references = [
            link,
            *([{"refType": "CHILD_OF", "traceID": "abc", "spanID": parent}] if parent else []),
        ]
        listed = [{"key": key, "value": value} for key, value in tags.items()]
        times = {"startTime": int(name) * 10**6, "duration": 5 * 10**6}
        ids = {"traceID": "abc", "spanID": name, "processID": "p1", "references": references}
        return {**ids, **times, "operationName": "work", "tags": listed, **more}

    said = [{"key": "event", "value": "gen_ai.user.message"}, {"key": "content", "value": "Refund A1."}]
    spans = [
        span("1", "", {"gen_ai.operation.name": "invoke_agent"}),
        span(
            "2", "1", {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7}, logs=[{"fields": said}]
        ),
        span("3", "1", {"gen_ai.tool.name": "refund", "error": True, "otel.status_description": "HTTP 503"}),
    ]
    return {"traceID": "abc", "spans": spans, "processes": {"p1": {"serviceName": "shop", "tags": None}}}


@pytest.mark.parametrize("document", [{"data": [jaeger_trace()], "errors": None}, jaeger_trace()])
def test_jaeger(tmp_path, document):
    path = write(tmp_path / "t.json", document)
    (trial,) = load_trials(
        path, write(tmp_path / "o.csv", f"trace_id,task,passed\n{'abc'.zfill(32)},a,yes\n")
    )
    assert (trial.system, trial.passed, trial.seconds, trial.input_tokens) == ("m+shop", True, 7, 7)
    assert [(step.name, step.parent, step.error) for step in trial.steps] == [
        ("work", None, None),
        ("m", 0, None),
        ("refund", 0, "HTTP 503"),
    ]
    assert (trial.prompt, trial.fault_log[0].kind) == ("Refund A1.", "server_error")


TRACE = {
    "id": "t1",
    "timestamp": "2025-01-01T00:00:00Z",
    "name": "shop",
    **dict.fromkeys(("sessionId", "userId", "release")),
    "tags": ["live"],
    "metadata": {"task_id": "refund-1"},
    "input": '"Refund A1."',
}
GENERATION = {
    "id": "o1",
    "traceId": "t1",
    "type": "GENERATION",
    "parentObservationId": None,
    "startTime": "2025-01-01T00:00:01Z",
    "endTime": "2025-01-01T00:00:03Z",
    "model": "m",
    "input": ASKED,
    "output": {"role": "assistant", "content": None, "tool_calls": [CALL]},
    "usageDetails": {
        "input": 6,
        "input_cached_tokens": 4,
        "output": 2,
        "output_reasoning_tokens": 3,
        "total": 15,
    },
    "costDetails": {"total": 0.5},
}
TOOL = {
    **{key: GENERATION[key] for key in ("traceId", "parentObservationId")},
    "id": "o2",
    "type": "TOOL",
    "name": "refund",
    "startTime": "2025-01-01T00:00:04Z",
    "input": {"order": "A1"},
    "level": "ERROR",
    "statusMessage": "no such order",
}
SCORE = {"id": "s1", "traceId": "t1", "observationId": None, "name": "solved", "source": "API"}
SCORE |= {"dataType": "BOOLEAN", "value": 1, "stringValue": "True"}


def stored(record):
    """A record as it is in blob storage."""
    renamed = {"".join(f"_{c.lower()}" if c.isupper() else c for c in key): v for key, v in record.items()}
    if "model" in renamed:
        renamed["provided_model_name"] = renamed.pop("model")
        renamed |= {key: json.dumps(renamed[key]) for key in ("input", "output")}
    return {key: v.replace("T", " ").rstrip("Z") if "time" in key else v for key, v in renamed.items()}


SHAPES = {
    "download": {"t.json": {"trace": TRACE | {"scores": [SCORE]}, "observations": [GENERATION, TOOL]}},
    "whole trace": {"t.json": TRACE | {"observations": [GENERATION, TOOL], "scores": [SCORE]}},
    "pages": {
        "a.json": {"data": [SCORE], "meta": {"page": 1}},
        "b.json": {"data": [GENERATION, TOOL], "meta": {"page": 1}},
        "c.json": {"data": [TRACE | {"observations": ["o1", "o2"], "scores": ["s1"]}], "meta": {"page": 1}},
    },
    "blob storage": {
        "observations.jsonl": [stored(GENERATION), stored(TOOL)],
        "scores.jsonl": [stored(SCORE)],
        "traces.jsonl": [stored(TRACE)],
    },
    "tables": {"observations.jsonl": [GENERATION, TOOL], "traces.jsonl": [TRACE | {"solved": ["True"]}]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_of_langfuses_shapes_gives_the_same_trial(tmp_path, shape):
    for name, content in SHAPES[shape].items():
        write(tmp_path / name, content)
    (trial,) = load_trials(tmp_path)
    assert (trial.system, trial.task, trial.passed, trial.prompt) == (
        "m+shop",
        "refund-1",
        True,
        "Refund A1.",
    )
    assert (trial.input_tokens, trial.output_tokens, trial.cached_tokens, trial.cost_usd) == (10, 5, 4, 0.5)
    assert [(step.kind, step.error) for step in trial.steps][1:] == [
        ("model", None),
        ("tool", "no such order"),
    ]
    assert [message.role for message in trial.messages] == ["system", "user", "assistant"]
    assert codes(load(tmp_path)) == []


def test_a_category_is_no_score_of_zero(tmp_path):
    score = SCORE | {"dataType": "CATEGORICAL", "value": 0, "stringValue": "polite"}
    (trial,) = load_trials(
        write(tmp_path / "t.json", TRACE | {"observations": [GENERATION], "scores": [score]})
    )
    assert (trial.passed, trial.reward) == (None, None)


def test_a_broken_langfuse_record_is_named(tmp_path):
    path = write(tmp_path / "o.jsonl", [GENERATION, {"startTime": "2025-01-01T00:00:01Z", "traceId": "t1"}])
    with pytest.raises(TrialbookError, match="line 2"):
        load(path)


def test_the_published_traces(shared_data):
    (jaeger,), (langfuse,) = (load_trials(shared_data / name) for name in ("jaeger", "langfuse"))
    assert (jaeger.input_tokens, jaeger.output_tokens) == (1820 + 1956, 13 + 117)
    assert [step.name for step in jaeger.steps if step.kind == "tool"] == ["helm_list_releases"]
    assert [message.role for message in jaeger.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert (langfuse.input_tokens, langfuse.cost_usd, langfuse.prompt) == (
        1115,
        0.00240375,
        "what's your name",
    )
    assert [step.kind for step in langfuse.steps].count("model") == 1
