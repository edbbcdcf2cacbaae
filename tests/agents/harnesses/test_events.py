"""The event readers, on small samples in each harness's shape."""

import json

import pytest

from trialbook.agents.harnesses.agent import PRESETS
from trialbook.agents.harnesses.base import EventStream, EventSummary
from trialbook.isolation.output import Log
from trialbook.records.trial import Step

LS, BAD = {"command": "ls"}, {"command": "bad"}


def claude(role, **block):
    return {"type": role, "message": {"content": [block]}}


def codex(stage, number, kind, **item):
    return {"type": f"item.{stage}", "item": {"id": number, "type": kind, **item}}


def said(text):
    return [{"type": "text", "text": text}]


def pi_reply(text, stop="stop", tokens=1, **more):
    usage = {"input": 50 * tokens, "cacheRead": 40 * tokens, "cacheWrite": 10 * tokens, "output": 7 * tokens}
    message = {"role": "assistant", "content": said(text), "stopReason": stop, "usage": usage, **more}
    return {"type": "message_end", "message": message}


def hands(kind, call, **more):
    return {"kind": kind, "tool_call_id": call, "tool_name": "terminal", **more}


CLAUDE_USAGE = {
    "input_tokens": 50,
    "cache_read_input_tokens": 40,
    "cache_creation_input_tokens": 10,
    "output_tokens": 7,
}
MINI_USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 40}}

#: One call that works and one that fails, and then the answer.
FINISHED = {
    "claude-code": [
        {"type": "system", "subtype": "init"},
        claude("assistant", type="tool_use", id="1", name="Bash", input=LS),
        claude("assistant", type="tool_use", id="2", name="Bash", input=BAD),
        claude("user", type="tool_result", tool_use_id="1", content=said("a.txt")),
        claude("user", type="tool_result", tool_use_id="2", content="no", is_error=True),
        {"type": "result", "subtype": "success", "result": "Done é", "usage": CLAUDE_USAGE},
    ],
    "codex": [
        codex("completed", "0", "agent_message", text="First I look."),
        codex("started", "1", "command_execution", **LS),
        codex("completed", "1", "command_execution", **LS, aggregated_output="a.txt", status="completed"),
        {"type": "error", "message": "Reconnecting... 1/5"},
        codex("completed", "2", "command_execution", **BAD, aggregated_output="no", status="failed"),
        codex("completed", "3", "agent_message", text="Done é"),
        {
            "type": "turn.completed",
            "usage": {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 7},
        },
    ],
    "gemini-cli": [
        {"type": "message", "role": "assistant", "content": "First I look.", "delta": True},
        {"type": "tool_use", "tool_id": "1", "tool_name": "shell", "parameters": LS},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "a.txt"},
        {"type": "tool_use", "tool_id": "2", "tool_name": "shell", "parameters": BAD},
        {"type": "tool_result", "tool_id": "2", "status": "error", "error": {"message": "no"}},
        {"type": "message", "role": "assistant", "content": "Done", "delta": True},
        {"type": "message", "role": "assistant", "content": " é", "delta": True},
        {
            "type": "result",
            "status": "success",
            "stats": {"input_tokens": 100, "cached": 40, "total_tokens": 107},
        },
    ],
    "pi": [
        pi_reply("", "error", 0, errorMessage="overloaded"),
        {"type": "tool_execution_start", "toolCallId": "1", "toolName": "bash", "args": LS},
        {"type": "tool_execution_end", "toolCallId": "1", "result": {"content": said("a.txt")}},
        {"type": "tool_execution_start", "toolCallId": "2", "toolName": "bash", "args": BAD},
        {"type": "tool_execution_end", "toolCallId": "2", "result": {"content": said("no")}, "isError": True},
        pi_reply("Done é"),
        {**pi_reply("Done é"), "type": "turn_end"},
        {"type": "agent_end"},
    ],
    "openhands": [
        hands("ActionEvent", "1", action={**LS, "kind": "TerminalAction", "timeout": None}),
        hands("ObservationEvent", "1", observation={"content": said("a.txt"), "exit_code": 0}),
        hands("ActionEvent", "2", action=BAD),
        hands("ObservationEvent", "2", observation={"content": said("no"), "exit_code": 127}),
        hands("ActionEvent", "3", tool_name="finish", action={"message": "Done é"}),
        hands("ObservationEvent", "3", observation={"content": said("Done é")}),
    ],
    "mini-swe-agent": [
        {
            "info": {"exit_status": "Submitted", "submission": "Done é"},
            "messages": [
                {"content": "I look.", "extra": {"actions": [LS, BAD], "response": {"usage": MINI_USAGE}}},
                {"role": "tool", "extra": {"raw_output": "a.txt", "returncode": 0}},
                {"role": "tool", "extra": {"raw_output": "no", "returncode": 127}},
            ],
        }
    ],
}
FAILED = {
    "claude-code": {"type": "result", "subtype": "success", "is_error": True, "result": "it broke"},
    "codex": {"type": "turn.failed", "error": {"message": "it broke"}},
    "gemini-cli": {"type": "result", "status": "error", "error": {"message": "it broke"}},
    "pi": pi_reply("", "error", errorMessage="it broke"),
    "openhands": {"kind": "ConversationErrorEvent", "code": "LLMError", "detail": "it broke"},
    "mini-swe-agent": {
        "info": {"exit_status": "Error"},
        "messages": [{"extra": {"exception_str": "it broke"}}],
    },
}


def read(harness, events, steps):
    summary, log = EventSummary(steps), Log()
    stream = EventStream(PRESETS[harness].read, summary, log)
    data = "".join(f"banner\n{json.dumps(event, ensure_ascii=False)}\n" for event in events).encode()
    for at in range(len(data)):
        stream.feed(data[at : at + 1])
    summary.close()
    assert (stream.problem, log.text()) == (None, "banner\n" * len(events))
    return summary


@pytest.mark.parametrize("harness", PRESETS)
def test_steps_answer_and_usage(harness):
    steps = []
    summary = read(harness, FINISHED[harness], steps)
    assert (summary.answer, summary.ended, summary.error) == ("Done é", True, None)
    assert [(step.input, step.output, step.error) for step in steps] == [
        (LS, "a.txt", None),
        (BAD, None, "no"),
    ]
    usage = {"input_tokens": 100, "output_tokens": 7, "cached_tokens": 40}
    assert summary.usage == ({} if harness == "openhands" else usage)


@pytest.mark.parametrize("harness", PRESETS)
def test_an_error(harness):
    assert "it broke" in read(harness, [FAILED[harness]], []).error


def test_steps_read_afterwards_stand_between_the_model_calls():
    steps = [Step("model", "m"), Step("model", "m")]
    read("mini-swe-agent", FINISHED["mini-swe-agent"], steps)
    assert [step.kind for step in steps] == ["model", "tool", "tool", "model"]
