import sqlite3
import time

import pytest

import trialbook
from tests.agents.turns import FORMATS, Turn, calling, loop_trial, results_in, streamed
from tests.runs import Reply, trial_of

pytestmark = pytest.mark.usefixtures("here")

OK = Turn("ok")
every_format = pytest.mark.parametrize("wire", FORMATS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


def tool_steps(trial):
    return [(step.name, step.input, step.output, step.error) for step in trial.steps if step.kind == "tool"]


@every_format
@streamed_or_not
def test_calls_tools_until_it_answers(wire, stream):
    def today():
        return {"day": "Mön"}

    first = Turn("Let me see.", [("add", {"a": "2", "b": 3}), ("today", {})], thought="Two calls.")
    trial, requests = loop_trial(first, OK, wire=wire, agent={"stream": stream}, tools=[add, today])
    assert (trial.status, trial.answer, trial.verdicts[0].met) == ("ok", "ok", True)
    assert [step.kind for step in trial.steps] == ["model", "tool", "tool", "model"]
    assert trial.steps[0].output == {
        "reasoning": "Two calls.",
        "text": "Let me see.",
        "tool_calls": [{"name": "add", "arguments": {"a": "2", "b": 3}}, {"name": "today", "arguments": {}}],
    }
    assert tool_steps(trial) == [("add", {"a": 2, "b": 3}, 5, None), ("today", {}, {"day": "Mön"}, None)]
    assert results_in(requests[1]) == ["5", '{"day": "Mön"}']
    assert ("Two calls." if wire == "chat" else "signed") in str(requests[1])
    assert requests[0].get("stream", False) is stream
    assert (trial.input_tokens, trial.output_tokens, trial.steps_correct, trial.faults) == (20, 6, 2, 0)


@pytest.mark.parametrize(
    ("wire", "params", "expected"),
    [
        (
            "chat",
            {"temperature": 0},
            {
                "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "go"}],
                "reasoning_effort": "high",
                "max_completion_tokens": 99,
                "temperature": 0,
            },
        ),
        (
            "responses",
            {"reasoning": {"summary": "auto"}, "store": False},
            {
                "instructions": "Be brief.",
                "input": [{"role": "user", "content": "go"}],
                "reasoning": {"effort": "high", "summary": "auto"},
                "max_output_tokens": 99,
                "store": False,
                "include": ["reasoning.encrypted_content"],
            },
        ),
        (
            "anthropic",
            {"output_config": None},
            {"system": "Be brief.", "messages": [{"role": "user", "content": "go"}], "max_tokens": 99},
        ),
    ],
)
def test_settings_reach_the_request(wire, params, expected):
    agent = {"system_prompt": "Be brief.", "max_tokens": 99, "params": params}
    assert loop_trial(OK, wire=wire, agent=agent, effort="high")[1] == [{"model": "m", **expected}]


@every_format
@streamed_or_not
def test_malformed_calls_go_back_as_errors(wire, stream):
    calls = [
        ("add", '{"a": 1'),
        ("add", "[1]"),
        ("add", '{"a": NaN}'),
        ("ad.d", {"a": 1}),
        ("add", {"a": "two", "c": 1}),
    ]
    trial, requests = loop_trial(Turn(calls=calls), OK, wire=wire, agent={"stream": stream}, tools=[add])
    wanted = [
        '{"a": 1',
        "not a JSON object",
        "NaN",
        "Did you mean 'add'",
        "a: Input should be a valid integer",
    ]
    for result, words in zip(results_in(requests[1]), wanted, strict=True):
        assert result.startswith("Error: ")
        assert words in result
    assert (trial.answer, trial.steps_total, trial.steps_correct, trial.faults) == ("ok", 5, 0, 0)
    # Only the errors quote what a server would refuse in a history.
    assert [str(requests[1]).count(text) for text in ("NaN}", "ad.d")] == [1, 1]


@every_format
@streamed_or_not
@pytest.mark.parametrize("ending", ["refused", "filtered"])
def test_refusals_and_filters(wire, stream, ending):
    turn = Turn("ok", [("add", {"a": 1})], ending)
    trial, requests = loop_trial(turn, wire=wire, agent={"stream": stream}, tools=[add])
    assert (trial.status, trial.verdicts, len(requests), tool_steps(trial)) == ("refused", [], 1, [])
    assert ("I cannot help" in trial.error) == (ending == "refused")


@pytest.mark.parametrize(
    ("http_status", "error", "status"),
    [
        (400, {"code": "content_filter", "message": "filtered"}, "refused"),
        (
            400,
            {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"},
            "refused",
        ),
        (200, {"code": "bio_policy", "message": "flagged"}, "refused"),
        (400, {"code": "context_length_exceeded"}, "agent_error"),
        (400, {"message": "prompt is too long: 200001 tokens > 200000 maximum"}, "agent_error"),
        (400, {"type": "exceed_context_size_error"}, "agent_error"),
        (400, {"message": "Unsupported parameter: 'content_filter'"}, "infra_error"),
    ],
)
def test_a_rejected_request_is_told_by_its_reason(http_status, error, status):
    trial, requests = loop_trial(Reply({"error": error}, http_status))
    assert (trial.status, len(requests), trial.faults) == (status, 1, 0)


@every_format
@streamed_or_not
def test_a_cut_answer_is_not_graded_and_a_cut_call_is_not_run(wire, stream):
    cut_call = Turn(calls=[("add", {"a": 1}), ("add", {"a": 4})], ending="cut")
    trial, requests = loop_trial(
        cut_call, Turn("ok", ending="cut"), wire=wire, agent={"stream": stream}, tools=[add]
    )
    assert results_in(requests[1])[0] == "2"
    assert "was not run" in results_in(requests[1])[1]
    assert (trial.status, trial.answer, trial.verdicts, trial.steps[-1].output) == (
        "agent_error",
        None,
        [],
        "ok",
    )
    assert "cut short" in trial.error


def test_a_paused_turn_goes_on():
    trial, requests = loop_trial(Turn("Working.", ending="paused"), OK, wire="anthropic")
    assert (trial.answer, requests[1]["messages"][-1]["role"]) == ("ok", "assistant")


@every_format
@pytest.mark.parametrize("body", [{"result": "ok"}, {"choices": [], "output": None, "content": "ok"}])
def test_a_reply_in_another_format_is_not_the_models_failure(wire, body):
    trial, _ = loop_trial(Reply(body), wire=wire)
    assert (trial.status, "not in the endpoint's format" in trial.error) == ("infra_error", True)


def test_servers_that_bend_the_chat_format():
    def chunk(**delta):
        return {"choices": [{"delta": delta}]}

    def call(a, **keys):
        return {"function": {"name": "add", "arguments": a}, **keys}

    loose = [call({"a": 1}), call({"a": 2}, id="x"), call({"a": 3}, id="x", extra_content="signed")]
    one_index = [chunk(tool_calls=[call(f'{{"a": {a}}}', index=0, id=f"y{a}")]) for a in (4, 5)]
    trial, requests = loop_trial(
        Reply({"choices": [{"message": {"tool_calls": loose}, "finish_reason": "stop"}]}),
        streamed([*one_index, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]),
        Reply({"choices": [{"message": {"content": [{"type": "text", "text": "ok"}]}}]}),
        tools=[add],
    )
    assert (trial.answer, trial.input_tokens, results_in(requests[2])) == ("ok", None, [*"23456"])
    messages = requests[2]["messages"]
    ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert [message["tool_call_id"] for message in messages if message["role"] == "tool"] == ids
    assert (len(set(ids)), messages[1]["tool_calls"][2]["extra_content"]) == (5, "signed")


def test_step_and_token_limits():
    trial, requests = loop_trial(calling("add", a=1), agent={"max_steps": 5}, tools=[add])
    assert (trial.status, len(trial.steps), len(requests), "max_steps" in trial.error) == (
        "agent_error",
        5,
        3,
        True,
    )
    assert loop_trial(calling("add", a=1), OK, agent={"max_steps": 3}, tools=[add])[0].answer == "ok"
    trial, requests = loop_trial(calling("add", a=1), caps={"tokens": 26}, tools=[add])
    assert (trial.status, len(requests)) == ("agent_error", 2)


def test_a_tools_failure_goes_to_the_model_but_the_rigs_ends_the_trial():
    errors = [
        trialbook.ToolOutage("down"),
        ValueError("bad id"),
        SystemExit(3),
        trialbook.InfraError("no db"),
    ]

    async def flaky():
        raise errors.pop(0)

    trial, requests = loop_trial(calling("flaky"), tools=[flaky])
    assert results_in(requests[-1]) == [
        "Error: ToolOutage: down",
        "Error: ValueError: bad id",
        "Error: SystemExit: 3",
    ]
    assert (trial.status, trial.agent_faults, "no db" in trial.error) == ("infra_error", 1, True)


def test_an_injected_outage_keeps_the_tool_from_running():
    ran = []
    faults = {"tool_outage": 1, "clean": False}
    trial, requests = loop_trial(calling("note"), OK, tools={"note": lambda: ran.append(1)}, faults=faults)
    assert (ran, trial.agent_faults, "not available" in results_in(requests[1])[0]) == ([], 1, True)


def test_a_hung_tool_times_out_with_its_steps_kept():
    trial, _ = loop_trial(calling("hang"), tools={"hang": lambda: time.sleep(30)}, timeout=1.5)
    assert (trial.status, trial.steps[-1].error) == ("timeout", "still running when the trial ended")


def test_tools_share_the_set_ups_thread_and_state():
    tools = {"query": lambda state: state.execute("SELECT 'row'").fetchone()[0]}
    _, requests = loop_trial(calling("query"), OK, tools=tools, setup=lambda: sqlite3.connect(":memory:"))
    assert results_in(requests[1]) == ["row"]
    assert requests[0]["tools"][0]["function"]["parameters"]["properties"] == {}


def test_a_long_result_loses_its_middle_for_the_model_alone():
    text = "a" * 100 + "b" * 100
    trial, requests = loop_trial(
        calling("long"), OK, tools={"long": lambda: text}, agent={"max_result_chars": 101}
    )
    assert results_in(requests[1]) == [f"{'a' * 51}\n[99 characters left out]\n{'b' * 50}"]
    assert trial.steps[1].output == text


def test_names_that_vendors_refuse_are_changed_on_the_wire_alone():
    trial, requests = loop_trial(
        calling("shop_add_2", a=1), OK, tools={"shop.add": add, "shop_add": lambda: 0}
    )
    assert [tool["function"]["name"] for tool in requests[0]["tools"]] == ["shop_add", "shop_add_2"]
    assert tool_steps(trial) == [("shop.add", {"a": 1}, 2, None)]


def test_context_and_hints():
    task = {
        "expect": "ok",
        "context": {"shop": "Ørn"},
        "data": "hidden",
        "hints": [{"when": "size", "answer": "XL"}],
    }
    asks = [calling("ask_person", question=question) for question in ("Colour?", "Which size?")]
    trial, requests = loop_trial(*asks, OK, task=task)
    assert requests[0]["messages"] == [{"role": "user", "content": 'go\n\nContext: {"shop": "Ørn"}'}]
    assert (results_in(requests[2]), trial.interventions) == (["Nobody answered.", "XL"], 1)
    assert not any(secret in str(requests[0]) for secret in ("XL", "hidden"))


def takes_a_connection(connection: sqlite3.Connection): ...


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"agent": {"params": {"messages": []}}}, "'messages' cannot be set here"),
        ({"agent": {"max_step": 3}}, "Did you mean 'max_steps'"),
        ({"tools": [takes_a_connection]}, "tool 'takes_a_connection': its parameters cannot be described"),
        ({"tools": ["calculater"]}, "Did you mean 'calculator'"),
        ({"task": {"expect": "ok", "tools": ["calculator"]}}, "no tool 'calculator' to call"),
    ],
)
def test_mistakes_come_before_the_run(changes, words):
    with pytest.raises(trialbook.TrialbookError, match=words):
        loop_trial(OK, **changes)


def test_the_loop_needs_a_model():
    with pytest.raises(trialbook.TrialbookError, match="names no model"):
        trial_of({"openai": "http://127.0.0.1:1/v1"})
