"""The gateway and the tool loop recover the same transcript from every API."""

import base64
import http.client
import json
from urllib.parse import urlsplit

import pytest

import trialbook
from tests.agents.turns import FORMATS, Turn, loop_trial
from tests.agents.turns import calling as calls_tool
from tests.models.gateway.clients import post
from tests.models.gateway.vendors import JSON, PRICES, STREAM, chat, events, model
from tests.runs import Reply, serving, trial_of
from trialbook.models.wire import anthropic_messages, gemini, openai_chat, openai_responses
from trialbook.records.transcript import Attachment

pytestmark = pytest.mark.usefixtures("here")

PNG = b"\x89PNG\xff\xfe\xfb"
ENCODED = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{ENCODED}"
TURNS = (Turn("Looking.", [("refund", {"order": "A1"}), ("mail", {})], thought="It is due."), Turn("ok"))
RESULTS = {"refund": "paid", "mail": "sent"}


def through(server, vendor="openai"):
    url = f"{server.url}/v1" if vendor == "openai" else server.url
    return {"system": {"endpoint": {vendor: url}}, "prices": PRICES}


def client_of(trial, vendor="openai"):
    sdk = pytest.importorskip(vendor)
    return (sdk.OpenAI if vendor == "openai" else sdk.Anthropic)(
        base_url=trial.base_url, api_key=trial.api_key
    )


def by_chat(trial, stream):
    content = [{"type": "text", "text": "go"}, {"type": "image_url", "image_url": {"url": URL}}]
    messages = [{"role": "developer", "content": "rules"}, {"role": "user", "content": content}]
    completions = client_of(trial).chat.completions
    while True:
        if stream:
            calls, text = {}, ""
            for chunk in completions.create(model="m", messages=messages, stream=True):
                for delta in (choice.delta for choice in chunk.choices):
                    text += delta.content or ""
                    for part in delta.tool_calls or ():
                        function = {"name": part.function.name, "arguments": ""}
                        call = calls.setdefault(part.index, {"id": part.id, "function": function})
                        call["function"]["arguments"] += part.function.arguments or ""
            said = {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
        else:
            said = completions.create(model="m", messages=messages).choices[0].message.model_dump()
        if not said["tool_calls"]:
            return said["content"]
        messages.append(said)
        for call in said["tool_calls"]:
            result = RESULTS[call["function"]["name"]]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def by_responses(trial, stream, history="resent"):
    content = [{"type": "input_text", "text": "go"}, {"type": "input_image", "image_url": URL}]
    asked = {"model": "m", "instructions": "rules", "input": [{"role": "user", "content": content}]}
    while True:
        reply = client_of(trial).responses.create(**asked, stream=stream)
        reply = list(reply)[-1].response if stream else reply
        results = [
            {"type": "function_call_output", "call_id": item.call_id, "output": RESULTS[item.name]}
            for item in reply.output
            if item.type == "function_call"
        ]
        if not results:
            return reply.output_text
        if history == "previous":
            asked |= {"previous_response_id": reply.id, "input": results}
        elif history == "references":
            asked["input"] += [
                *({"type": "item_reference", "id": item.id} for item in reply.output),
                *results,
            ]
        else:
            asked["input"] += [*reply.output, *results]


def by_messages(trial, stream):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    cached = {"type": "text", "text": "go", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [cached, image]}]
    asked = {
        "model": "m",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "rules"}],
        "messages": messages,
    }
    while True:
        api = client_of(trial, "anthropic").messages
        if stream:
            with api.stream(**asked) as events:
                reply = events.get_final_message()
        else:
            reply = api.create(**asked)
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": RESULTS[block.name]}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return reply.content[0].text
        del cached["cache_control"]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def with_ids(turn):
    """Gives a scripted response, and each of its items, the id by which a later request can refer to it."""

    def script(request):
        whole = json.loads(turn(type("Whole", (), {"path": request.path, "json": {"input": [1]}})).body)
        whole["id"] = f"resp-{turn.text}"
        whole["output"] = [{**item, "id": f"{turn.text}{at}"} for at, item in enumerate(whole["output"])]
        if request.json.get("stream"):
            return Reply(events({"type": "response.completed", "response": whole}), headers=STREAM)
        return Reply(whole, headers=JSON)

    return script


def assert_whole(trial):
    assert (trial.error, trial.answer) == (None, "ok")
    assert [(m.role, m.content, m.reasoning, m.parent) for m in trial.messages] == [
        ("system", "rules", None, None),
        ("user", "go", None, 0),
        ("assistant", "Looking.", "It is due.", 1),
        ("tool", "paid", None, 2),
        ("tool", "sent", None, 3),
        ("assistant", "ok", None, 4),
    ]
    assert trial.messages[1].attachments == (Attachment("image/png", data=PNG),)
    assert [(s.kind, s.name, s.input, s.output, s.error, s.message) for s in trial.steps] == [
        ("model", "m", None, None, None, 2),
        ("tool", "refund", {"order": "A1"}, "paid", None, 3),
        ("tool", "mail", {}, "sent", None, 4),
        ("model", "m", None, None, None, 5),
    ]
    models = trial.steps[::3]
    assert sum(step.input_tokens for step in models) == trial.input_tokens
    assert sum(step.cost_usd for step in models) == pytest.approx(trial.cost_usd)
    assert trial.started <= models[0].started <= models[1].started


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [by_chat, by_responses, by_messages])
def test_the_official_sdks(agent, stream):
    with serving(*TURNS) as server:
        system = through(server, "anthropic" if agent is by_messages else "openai")
        assert_whole(trial_of(lambda prompt, trial: agent(trial, stream), **system))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("history", ["previous", "references"])
def test_a_history_that_the_server_keeps(history, stream):
    with serving(*map(with_ids, TURNS)) as server:
        trial = trial_of(lambda prompt, trial: by_responses(trial, stream, history), **through(server))
    assert_whole(trial)
    assert trial.steps[0].call_id == "resp-Looking."


def gemini_turn(*parts):
    def script(request):
        usage = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2}}
        groups = [[part] for part in parts] if "stream" in request.path else [parts]
        chunks = [{"candidates": [{"content": {"role": "model", "parts": each}}], **usage} for each in groups]
        chunks[-1]["candidates"][0]["finishReason"] = "STOP"
        if "alt=sse" in request.path:
            return Reply(events(*chunks), headers=STREAM)
        return Reply(chunks if "stream" in request.path else chunks[0], headers=JSON)

    return script


GEMINI_PARTS = [
    {"text": "It is due.", "thought": True},
    {"text": "Look"},
    {"text": "ing."},
    {"functionCall": {"name": "refund", "args": {"order": "A1"}}, "thoughtSignature": "c2ln"},
    {"functionCall": {"name": "mail"}},
]


@pytest.mark.parametrize("how", ["generateContent", "streamGenerateContent?alt=sse", "streamGenerateContent"])
def test_gemini(how):
    def agent(prompt, trial):
        image = {"inline_data": {"mime_type": "image/png", "data": base64.urlsafe_b64encode(PNG).decode()}}
        contents = [{"role": "user", "parts": [{"text": "go"}, image]}]
        body = {"systemInstruction": {"parts": [{"text": "rules"}]}, "contents": contents}
        post(trial, f"/v1beta/models/m:{how}", body)
        results = [{"functionResponse": {"name": n, "response": {"result": r}}} for n, r in RESULTS.items()]
        contents += [{"role": "model", "parts": [part]} for part in GEMINI_PARTS[1:]]
        contents.append({"role": "user", "parts": results[::-1]})
        post(trial, f"/v1beta/models/m:{how}", body)
        return "ok"

    with serving(gemini_turn(*GEMINI_PARTS), gemini_turn({"text": "ok"})) as server:
        assert_whole(trial_of(agent, **through(server, "gemini")))


def test_a_gemini_call_without_a_response_does_not_get_the_next_ones():
    def agent(prompt, trial):
        contents = [{"parts": [{"text": "go"}]}]
        post(trial, "/v1beta/models/m:generateContent", {"contents": contents})
        sent = {"functionResponse": {"name": "mail", "response": {"result": "sent"}}}
        contents += [{"role": "model", "parts": GEMINI_PARTS}, {"parts": [sent]}]
        return post(trial, "/v1beta/models/m:generateContent", {"contents": contents})[0]

    with serving(gemini_turn(*GEMINI_PARTS), gemini_turn({"text": "ok"})) as server:
        steps = trial_of(agent, **through(server, "gemini")).steps
    assert [(step.name, step.output) for step in steps[1:3]] == [("refund", None), ("mail", "sent")]


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize(
    "written",
    [
        "[" * 700 + "]" * 700,
        '{"a": NaN, "b": 1e999, "c": 123456789012345678901234567890}',
        '{"\\ud800": "\\u0000"}',
    ],
    ids=["deep", "numbers", "surrogate"],
)
def test_odd_arguments_reach_the_book(written, in_loop):
    turns = Turn("\ud800", [("look", written)]), Turn("ok")
    if in_loop:
        trial, _ = loop_trial(*turns, tools={"look": look})
    else:
        body = {"messages": [{"role": "user", "content": "\ud800"}]}
        with serving(*turns) as server:
            trial = trial_of(lambda prompt, trial: post(trial, body=body)[0], **through(server))
    assert (trial.status, trial.steps[1].name) == ("ok", "look")
    assert trial.messages[trial.steps[0].message].tool_calls[0].name == "look"


def look(page: int) -> str:
    """Reads a page."""
    if page > 1:
        raise ValueError("no such page")
    return "found"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", FORMATS)
def test_the_tool_loop(wire, stream):
    turns = Turn("Looking.", [("look", {"page": 1}), ("look", {"page": 2})], thought="Hm."), Turn("ok")
    agent = {"system_prompt": "rules", "stream": stream}
    trial, _ = loop_trial(*turns, wire=wire, agent=agent, tools={"look": look})
    assert [(m.role, m.content, m.reasoning, m.is_error) for m in trial.messages] == [
        ("system", "rules", None, False),
        ("user", "go", None, False),
        ("assistant", "Looking.", "Hm.", False),
        ("tool", "found", None, False),
        ("tool", "Error: ValueError: no such page", None, True),
        ("assistant", "ok", None, False),
    ]
    assert [(step.kind, step.message) for step in trial.steps] == [
        *[("model", 2), ("tool", 3), ("tool", 4), ("model", 5)]
    ]
    assert [call.id for call in trial.messages[2].tool_calls] == [m.tool_call_id for m in trial.messages[3:5]]


def test_a_call_that_the_loop_never_ran_is_no_step():
    trial, _ = loop_trial(calls_tool("look", page=1), agent={"max_steps": 1}, tools={"look": look})
    assert ([step.kind for step in trial.steps], len(trial.messages[1].tool_calls)) == (["model"], 1)


def test_a_call_before_a_crash_is_a_step():
    def agent(prompt, trial):
        post(trial, body={"messages": [{"role": "user", "content": prompt}]})
        raise RuntimeError("the refund went wrong")

    with serving(calls_tool("refund", order="A1")) as server:
        trial = trial_of(agent, **through(server))
    assert (trial.status, [step.name for step in trial.steps]) == ("agent_error", ["m", "refund"])


@pytest.mark.parametrize(
    ("body", "reply", "part"),
    [
        ([1, 2], chat({"model": "m"}, 100), "request"),
        ({"model": "m", "messages": [{"role": "narrator"}]}, chat({"model": "m"}, 100), "request"),
        ({"model": "m", "messages": "go"}, chat({"model": "m"}, 100), "request"),
        ({"model": "m", "messages": []}, {**chat({"model": "m"}, 100), "choices": 5}, "reply"),
    ],
)
def test_what_is_not_understood_is_passed_on_metered_and_noted(body, reply, part, here):
    def agent(prompt, trial):
        for _ in range(2):
            connection = http.client.HTTPConnection(urlsplit(trial.base_url).netloc)
            connection.request("POST", "/v1/chat/completions", json.dumps(body), {"api-key": trial.api_key})
            assert json.load(connection.getresponse()) == reply
            connection.close()
        return "ok"

    with serving(Reply(reply)) as server:
        trial = trial_of(agent, **through(server), caps={"usd": 5})
    assert (trial.status, trial.input_tokens, server.requests[0].json) == ("ok", 200, body)
    assert trial.cost_usd > 0
    assert [f"not understood: the {part} is" in step.error for step in trial.steps] == [True, True]
    (book,) = here.glob("runs/*.db")
    assert [w["code"] for w in trialbook.score(book).to_dict()["warnings"]].count("calls-not-understood") == 1


def test_each_choice_of_a_stream_is_a_branch():
    chunks = [{"choices": [{"index": at % 2, "delta": {"content": text}}]} for at, text in enumerate("aAbB")]
    ends = [{"choices": [{"index": at, "delta": {}, "finish_reason": "stop"}]} for at in range(2)]
    body = {"stream": True, "n": 2, "messages": [{"role": "user", "content": "go"}]}
    with serving(Reply(events(*chunks, *ends, None), headers=STREAM)) as server:
        trial = trial_of(lambda prompt, trial: post(trial, body=body) and "ab", **through(server))
    assert [(m.content, m.parent) for m in trial.messages] == [("go", None), ("ab", 0), ("AB", 0)]


def test_a_system_prompt_that_changes_does_not_copy_the_history():
    def agent(prompt, trial):
        history = [{"role": "user", "content": prompt}]
        for at in range(10):
            post(trial, body={"messages": [{"role": "system", "content": f"It is {at}."}, *history]})
            history += [{"role": "assistant", "content": "ok"}, {"role": "user", "content": "go on"}]
        return "ok"

    with serving(model) as server:
        roles = [message.role for message in trial_of(agent, **through(server)).messages]
    assert roles == ["system", "user", "assistant"] * 10


def calls_and_results(messages):
    return [
        (m.content, m.is_error) if m.role == "tool" else [(c.name, c.arguments) for c in m.tool_calls]
        for m in messages
    ]


@pytest.mark.parametrize(
    ("reader", "given", "expected"),
    [
        (
            openai_responses,
            [
                {"type": "custom_tool_call", "call_id": "c", "name": "python", "input": "42"},
                {"type": "custom_tool_call_output", "call_id": "c", "output": "done"},
                {"type": "mcp_call", "id": "m", "name": "roll", "arguments": '{"n": 2}', "error": "no dice"},
                {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
            ],
            [
                *([("python", "42")], ("done", False), [("roll", {"n": 2})], ("no dice", True)),
                [("shell", {"commands": ["ls"]})],
            ],
        ),
        (
            openai_chat,
            [
                {"role": "assistant", "function_call": {"name": "old", "arguments": "{broken"}},
                {"role": "function", "name": "old", "content": "done"},
                {
                    "role": "assistant",
                    "tool_calls": [{"id": "c", "custom": {"name": "python", "input": "42"}}],
                },
            ],
            [[("old", "{broken")], ("done", False), [("python", "42")]],
        ),
        (
            anthropic_messages,
            [
                {
                    "role": "assistant",
                    "content": [
                        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
                        {
                            "type": "web_search_tool_result",
                            "tool_use_id": "s",
                            "content": {"type": "x_error"},
                        },
                        {"type": "text", "text": "Nothing."},
                    ],
                }
            ],
            [[("web_search", {"query": "q"})], ('{"type": "x_error"}', True), []],
        ),
        (
            gemini,
            [{"parts": [{"function_response": {"name": "f", "response": {"error": "closed"}}}]}],
            [("closed", True)],
        ),
    ],
)
def test_other_kinds_of_tools(reader, given, expected):
    assert calls_and_results(reader.read_messages(given)) == expected


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (
            {
                "type": "file",
                "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="},
            },
            Attachment("application/pdf", "a.pdf", b"%PDF"),
        ),
        (
            {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERg=="},
            Attachment("application/pdf", "a.pdf", b"%PDF"),
        ),
        (
            {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
            Attachment("audio/wav", None, b"RIFF"),
        ),
        (
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.jpg"}},
            Attachment("image/jpeg", url="https://example.com/a.jpg"),
        ),
        (
            {"type": "document", "title": "Terms", "source": {"type": "text", "data": "none"}},
            Attachment("text/plain", "Terms", b"none"),
        ),
    ],
)
def test_files(part, expected):
    (message,) = openai_chat.read_messages([{"role": "user", "content": [part]}])
    assert (message.content, message.attachments) == (None, (expected,))
