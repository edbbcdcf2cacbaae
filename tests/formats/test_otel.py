import base64

import pytest

from tests.formats.samples import attributes, codes, otel_export, otel_spans, said, span, usage, write
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError


def test_counts_each_call_token_and_fault_once(tmp_path):
    (trial,) = load_trials(write(tmp_path / "t.json", otel_export(otel_spans())))
    assert [(step.kind, step.parent, step.input_tokens) for step in trial.steps] == [
        ("agent", None, None),
        ("model", 0, 10),
        ("tool", 0, None),
        ("model", 0, 20),
    ]
    assert (trial.system, trial.passed, trial.seconds) == ("m+helper", True, 8)
    assert (trial.input_tokens, trial.output_tokens, trial.faults, trial.steps_correct) == (30, None, 1, 0)


def test_a_model_call_inside_a_tool_adds_to_the_call_around_it(tmp_path):
    spans = [
        span("1", "", usage("chat", 10)),
        span("2", "1", {"tool.name": "ask"}),
        span("3", "2", usage("chat", 7)),
    ]
    frame = load(write(tmp_path / "t.json", otel_export(spans))).frame
    assert frame.select("input_tokens", "steps_total").row(0) == (17, 1)


def test_a_trace_may_span_files_with_its_evaluation_in_a_log(tmp_path):
    spans = otel_spans(label=None)
    judged = attributes({"gen_ai.evaluation.name": "quality", "gen_ai.evaluation.score.value": 0.5})
    record = {"traceId": "a" * 32, "spanId": "1" * 16, "attributes": judged}
    write(tmp_path / "1.jsonl", [otel_export(spans[:1]), otel_export(spans[1:3])])
    write(tmp_path / "2.json", otel_export(spans[2:]))
    write(tmp_path / "3.json", {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
    table = load(tmp_path)
    assert table.frame.select("reward", "input_tokens", "steps_total").rows() == [(0.5, 30, 1)]
    assert codes(table) == ["duplicate-trials"]


def test_outcomes_are_joined_from_a_table(tmp_path):
    spans = [*otel_spans("a", None), *otel_spans("b", None), *otel_spans("c", None)]
    for one in spans:
        one["traceId"] = base64.b64encode(bytes.fromhex(one["traceId"])).decode()
    traces = write(tmp_path / "t.json", otel_export(spans))
    assert codes(load(traces)) == ["no-outcomes"]
    rows = write(tmp_path / "rows.csv", f"Trace ID,task,passed\n{'A' * 32},book,yes\n{'b' * 32},book,no\n")
    table = load(traces, rows)
    assert table.frame.select("system", "task", "trial", "passed", "input_tokens").rows() == [
        ("m+helper", "book", 1, True, 30),
        ("m+helper", "book", 2, False, 30),
        ("m+helper", "c" * 32, 1, None, 30),
    ]
    assert "Traces with no row: 1" in said(table)
    assert [len(trial.steps) for trial in load_trials(traces, rows, task="book")] == [4, 4]


def test_spans_in_a_circle_are_refused(tmp_path):
    spans = [span("1", "2", usage("chat", 1)), span("2", "1", usage("chat", 1))]
    with pytest.raises(TrialbookError, match="own ancestors"):
        load(write(tmp_path / "t.json", otel_export(spans)))
