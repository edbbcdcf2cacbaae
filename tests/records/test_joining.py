"""A call that is seen in several ways is one step, and is paid for once."""

import pytest

from trialbook.records.recording import Recording
from trialbook.records.transcript import ChatMessage, ToolUse
from trialbook.records.trial import Step, Trial

REFUND = ToolUse("c1", "refund", {"order": "A1"})


def asks(*calls):
    return ChatMessage("assistant", tool_calls=calls)


def result(call_id, text="paid", failed=False):
    return ChatMessage("tool", text, tool_call_id=call_id, is_error=failed)


def model_call(transcript, history, reply, started, **more):
    last = transcript.add_reply([reply], transcript.add_history([ChatMessage("user", "go"), *history]))
    facts = {"input_tokens": 10, "output_tokens": 2, "cost_usd": 0.5, "seconds": 1, **more}
    return Step("model", "m", started=started, message=last, **facts)


def metered(recording, history, reply, started, **more):
    step = model_call(recording.transcript, history, reply, started, **more)
    recording.steps.append(step)
    recording.metered_steps.append(step)
    recording.add_call(10, 2, None, 0.5)


def refunding(*own, call=REFUND):
    """A model asks for a tool at second 100, and answers at second 110."""
    recording = Recording()
    metered(recording, [], asks(call), 100, call_id="r1")
    recording.steps += own
    metered(recording, [asks(call), result(call.id)], ChatMessage("assistant", "done"), 110, call_id="r2")
    return recording


def written(recording):
    row = Trial("s", "t")
    recording.write_to(row)
    return row


def names(row):
    return [step.name for step in row.steps]


def test_a_call_in_the_transcript_is_a_step_with_no_time():
    row = written(refunding())
    assert names(row) == ["m", "refund", "m"]
    assert row.steps[1] == Step("tool", "refund", {"order": "A1"}, "paid", call_id="c1", message=2)


@pytest.mark.parametrize("ids", [("a", "b"), (None, None), ("same", "same")])
def test_parallel_calls_get_their_own_results(ids):
    recording, calls = Recording(), [ToolUse(call_id, "look", {"at": at}) for at, call_id in enumerate(ids)]
    results = [result(ids[0], "found"), result(ids[1], "no such page", True)]
    metered(recording, [], asks(*calls), 100)
    metered(recording, [asks(*calls), *(results[::-1] if ids[0] == "a" else results)], asks(REFUND), 110)
    tools = [(s.input, s.output, s.error) for s in written(recording).steps if s.kind == "tool"]
    assert tools == [
        ({"at": 0}, "found", None),
        ({"at": 1}, None, "no such page"),
        (REFUND.arguments, None, None),
    ]


def test_examples_are_not_steps():
    recording = Recording()
    for started in (100, 110):
        examples = [asks(REFUND), result("c1"), ChatMessage("user", f"now you, {started}")]
        metered(recording, examples, ChatMessage("assistant", "no"), started)
    assert names(written(recording)) == ["m", "m"]


def test_a_call_that_the_agent_parsed_out_of_text_is_a_step():
    recording = Recording()
    metered(recording, [], ChatMessage("assistant", "Action: refund A1"), 100)
    metered(recording, [asks(REFUND), result("c1")], ChatMessage("assistant", "done"), 110)
    assert names(written(recording)) == ["m", "refund", "m"]


def test_a_retry_or_a_split_message_repeats_no_call():
    recording, mail = Recording(), ToolUse("c2", "mail", {})
    metered(recording, [], asks(ToolUse("c0", "refund", REFUND.arguments)), 90)
    metered(recording, [], asks(REFUND, mail), 100)
    metered(recording, [asks(REFUND), result("c1"), asks(mail), result("c2", "sent")], asks(), 110)
    steps = [(step.name, step.output) for step in written(recording).steps]
    assert steps == [("m", None), ("m", None), ("refund", "paid"), ("mail", "sent"), ("m", None)]


@pytest.mark.parametrize(
    ("own", "asked"),
    [
        (Step("tool", "refund", {"order": "A1", "fee": 0}, 5, started=102, seconds=3), REFUND),
        (Step("action", "refund", {"order": "A1"}, 5), REFUND),
        (Step("tool", "refund", {"order": 7}, 5), ToolUse("c1", "mcp__trialbook__refund", {"order": "7"})),
        (Step("tool", "Refund it", {}, 5, call_id="c1"), REFUND),
        (
            Step("tool", "command_execution", {"command": "sh -c 'echo \\\"a\\\"'"}, 5, call_id="item_1"),
            ToolUse("c1", "exec_command", {"cmd": 'echo "a"'}),
        ),
    ],
)
def test_the_agents_own_record_of_a_call_is_the_step(own, asked):
    _, step, _ = written(refunding(own, call=asked)).steps
    assert (step.name, step.input, step.output, step.started) == (own.name, own.input, 5, own.started)
    assert (step.call_id, step.message) == ("c1", 2)


@pytest.mark.parametrize(
    "own", [Step("tool", "refund", {"order": "B2"}), Step("action", "log", REFUND.arguments)]
)
def test_another_action_does_not_hide_a_call(own):
    steps = [(step.name, step.input) for step in written(refunding(own)).steps[1:3]]
    assert steps == [("refund", {"order": "A1"}), (own.name, own.input)]


def test_what_ran_before_the_model_was_asked_is_another_call():
    recording = refunding()
    recording.steps.insert(0, Step("tool", "refund", {"order": "A1"}, started=50, seconds=1))
    assert names(written(recording)) == ["refund", "m", "refund", "m"]


def test_a_model_call_that_the_agent_records_too_is_one_step():
    recording = refunding(Step("model", "plan", output="refund it"))
    recording.steps.append(Step("model", "answer"))
    row = written(recording)
    assert names(row) == ["plan", "refund", "answer"]
    assert (row.steps[0].output, row.steps[0].input_tokens, row.input_tokens) == ("refund it", 10, 20)


def trace(recording, ids=(None, None)):
    traced, done = recording.traced, ChatMessage("assistant", "done")
    recording.traced_steps = [
        Step("agent", "shop", started=99, seconds=30),
        model_call(traced, [], asks(REFUND), 99.9, parent=0, call_id=ids[0]),
        Step("tool", "refund", {"order": "A1"}, "paid", started=102, seconds=3, parent=0),
        model_call(traced, [asks(REFUND), result("c1")], done, 109.9, parent=0, call_id=ids[1]),
    ]
    return recording


@pytest.mark.parametrize(
    "recording", [trace(refunding(), ("r1", "r2")), trace(refunding()), trace(Recording())]
)
def test_spans_add_nesting_and_times_and_nothing_twice(recording):
    row = written(recording)
    steps = [(step.name, step.parent, step.message) for step in row.steps]
    assert steps == [("shop", None, None), ("m", 0, 1), ("refund", 0, 2), ("m", 0, 3)]
    assert (row.steps[2].seconds, len(row.messages), row.input_tokens, row.cost_usd) == (3, 4, 20, 1.0)
    assert written(recording) == row


def test_a_call_that_only_a_span_shows_is_added_and_paid_for():
    recording = trace(refunding())
    inner = [ChatMessage("user", "is it fraud?")]
    reply = recording.traced.add_reply([ChatMessage("assistant", "no")], recording.traced.add_history(inner))
    usage = {"input_tokens": 7, "output_tokens": 1, "cost_usd": 0.25}
    recording.traced_steps.append(
        Step("model", "other", started=103, seconds=1, parent=2, message=reply, **usage)
    )
    row = Trial("s", "t")
    assert recording.write_to(row) == 0.25
    assert names(row) == ["shop", "m", "refund", "other", "m"]
    assert (row.steps[3].parent, row.messages[row.steps[3].message].content) == (2, "no")
    assert (len(row.messages), row.input_tokens, row.cost_usd) == (6, 27, 1.25)


def test_usage_that_the_agent_reports_covers_its_spans():
    recording = trace(Recording())
    recording.add_usage(input_tokens=21)
    row = written(recording)
    assert (row.input_tokens, row.output_tokens) == (21, 4)


@pytest.mark.parametrize(("error", "tokens"), [(None, None), ("HTTP 429", 20)])
def test_a_span_without_usage_makes_the_total_unknown_unless_it_was_turned_down(error, tokens):
    recording = refunding()
    recording.traced_steps = [Step("model", "other", error=error, started=105, seconds=1)]
    assert written(recording).input_tokens == tokens
