import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialbook.records.transcript import Attachment, ToolUse, Transcript
from trialbook.traces.calls import find_calls
from trialbook.traces.messages import exchange_in
from trialbook.traces.spans import RawSpan, Trace
from trialbook.traces.steps import steps_of

ARGUMENTS = '{"order": "A1"}'
FUNCTION = {"id": "c1", "function": {"name": "refund", "arguments": ARGUMENTS}}
CHAT = [
    {"role": "system", "content": "Sell."},
    {"role": "user", "content": "Refund."},
    {"role": "assistant", "tool_calls": [FUNCTION]},
    {"role": "tool", "tool_call_id": "c1", "content": "paid"},
]
DONE = {"role": "assistant", "content": "Done."}


def flat(value, prefix):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in flat(item, f"{prefix}.{name}").items()}


def parts(role, *listed):
    return {"role": role, "parts": list(listed)}


def text(content):
    return {"type": "text", "content": content}


def turns(said, call, result):
    return [
        {"role": "user", "content": [said]},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]


CONVENTIONS = {
    "GenAI": {
        "gen_ai.system_instructions": json.dumps([text("Sell.")]),
        "gen_ai.input.messages": json.dumps(
            [
                parts("user", text("Refund.")),
                parts(
                    "assistant", {"type": "tool_call", "id": "c1", "name": "refund", "arguments": ARGUMENTS}
                ),
                parts("tool", {"type": "tool_call_response", "id": "c1", "response": "paid"}),
            ]
        ),
        "gen_ai.output.messages": [parts("assistant", text("Done."))],
    },
    "indexed": flat(CHAT, "gen_ai.prompt") | flat([DONE], "gen_ai.completion"),
    "OpenInference": flat([{"message": DONE}], "llm.output_messages")
    | flat(
        [
            {"message": CHAT[0]},
            {
                "message": {
                    "role": "user",
                    "contents": [{"message_content": {"type": "text", "text": "Refund."}}],
                }
            },
            {"message": {"role": "assistant", "tool_calls": [{"tool_call": FUNCTION}]}},
            {"message": CHAT[3]},
        ],
        "llm.input_messages",
    ),
    "OpenAI": {
        "llm.input_messages.3.message.content": "the messages before this one were dropped",
        "input.value": json.dumps({"messages": CHAT}),
        "output.value": json.dumps({"choices": [{"message": DONE}]}),
    },
    "Anthropic": {
        "input.value": {
            "system": "Sell.",
            "messages": turns(
                {"type": "text", "text": "Refund."},
                {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": "A1"}},
                {"type": "tool_result", "tool_use_id": "c1", "content": "paid"},
            ),
        },
        "output.value": [{"type": "text", "text": "Done."}],
    },
    "Bedrock": {
        "input.value": {
            "system": [{"text": "Sell."}],
            "messages": turns(
                {"text": "Refund."},
                {"toolUse": {"toolUseId": "c1", "name": "refund", "input": {"order": "A1"}}},
                {"toolResult": {"toolUseId": "c1", "content": [{"text": "paid"}]}},
            ),
        },
        "output.value": "Done.",
    },
    "ADK": {
        "gcp.vertex.agent.llm_request": {
            "config": {"system_instruction": "Sell."},
            "contents": [
                parts("user", {"text": "Refund."}),
                parts("model", {"function_call": {"id": "c1", "name": "refund", "args": {"order": "A1"}}}),
                parts("user", {"function_response": {"id": "c1", "response": {"result": "paid"}}}),
            ],
        },
        "gcp.vertex.agent.llm_response": {"content": parts("model", {"text": "Done."})},
    },
}
EVENTS = [
    ("gen_ai.system.message", {"content": "Sell."}),
    ("gen_ai.user.message", {"gen_ai.event.content": '{"content": "Refund."}'}),
    ("gen_ai.assistant.message", {"tool_calls": [FUNCTION]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "paid"}),
    (
        "gen_ai.user.message",
        {"content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "paid"}]}}]},
    ),
    ("gen_ai.choice", {"index": 0, "message": {"content": "Done."}}),
]


@pytest.mark.parametrize(
    ("values", "events"),
    [
        *(pytest.param(values, (), id=name) for name, values in CONVENTIONS.items()),
        pytest.param({}, EVENTS, id="events"),
        pytest.param({}, [("gen_ai.client.inference.operation.details", CONVENTIONS["GenAI"])], id="details"),
    ],
)
def test_each_convention_gives_the_same_messages(values, events):
    exchange = exchange_in(values, events)
    assert [
        (m.role, m.content, m.tool_calls, m.tool_call_id) for m in exchange.request + exchange.replies
    ] == [
        ("system", "Sell.", (), None),
        ("user", "Refund.", (), None),
        ("assistant", None, (ToolUse("c1", "refund", {"order": "A1"}),), None),
        ("tool", "paid", (), "c1"),
        ("assistant", "Done.", (), None),
    ]


def test_images_and_reasoning():
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "aGk="}
    exchange = exchange_in(
        {
            "gen_ai.input.messages": [parts("user", image)],
            "gen_ai.output.messages": [
                parts("assistant", {"type": "reasoning", "content": "Hm."}, text("A lamp."))
            ],
        }
    )
    assert exchange.request[0].attachments == (Attachment("image/png", data=b"hi"),)
    assert (exchange.replies[0].reasoning, exchange.replies[0].content) == ("Hm.", "A lamp.")


@pytest.mark.parametrize(
    "values",
    [
        {"output.value": "__REDACTED__"},
        {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.finish_reason": "tool_calls"},
        {"output.value": '{"generations": [[{"text": ""}]]}'},
        {"output.value": "ChatCompletion(tool_calls=[refund])", "output.mime_type": "application/json"},
        {"output.value": '{"choices": [{"message": {"tool_calls": [{"fun'},
        {"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "tool_c'},
        {
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "__REDACTED__",
        },
    ],
)
def test_a_reply_that_is_hidden_or_cut_is_not_taken_for_one_without_tool_calls(values):
    assert exchange_in(values).replies == []


def steps(*spans):
    trace = Trace()
    for at, (parent, values) in enumerate(spans, 1):
        trace.add_span(RawSpan("t", str(at), str(parent or ""), "span", at, 100, values, {}), details=True)
    calls = find_calls(trace)
    return steps_of(trace, calls, Transcript()), calls


def used(operation, tokens=None):
    return {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": tokens}


def test_layers_of_one_call_are_one_step_with_what_each_knows():
    outer = used("chat", 10) | {"gen_ai.response.id": "r1", "gen_ai.output.messages": [DONE]}
    (step,), _ = steps((0, outer), (1, {}), (2, used("chat") | {"gen_ai.request.model": "m"}))
    assert (step.name, step.started, step.input_tokens, step.call_id, step.output) == (
        "m",
        3,
        10,
        "r1",
        "Done.",
    )


def test_a_model_span_around_several_calls_only_groups_them():
    found, _ = steps((0, used("chat", 30)), (1, used("chat", 10)), (1, used("chat", 20)), (1, used("chain")))
    assert [(step.kind, step.parent, step.input_tokens) for step in found] == [
        ("agent", None, None),
        ("model", 0, 10),
        ("model", 0, 20),
    ]


def test_positional_arguments_get_their_names():
    call = {"args": ["A1"], "sanitize_inputs_outputs": False, "kwargs": {"why": "broken"}}
    values = {
        "tool.name": "refund",
        "tool.parameters": '{"order": {}, "why": {}}',
        "input.value": json.dumps(call),
    }
    assert steps((0, values))[0][0].input == {"order": "A1", "why": "broken"}


OPERATIONS = st.sampled_from(["chat", "execute_tool", "invoke_agent", "other"])


@given(st.lists(st.tuples(st.integers(0, 9), OPERATIONS, st.none() | st.integers(1, 50)), min_size=1))
def test_the_steps_of_any_tree_add_up_to_its_total(tree):
    found, calls = steps(*((above % at, used(name, n)) for at, (above, name, n) in enumerate(tree, 1)))
    assert sum(step.input_tokens or 0 for step in found) == (calls.total[0] or 0)
    assert sum(step.kind != "agent" for step in found) == len(calls.innermost)
    assert all(step.parent is None or step.parent < at for at, step in enumerate(found))
