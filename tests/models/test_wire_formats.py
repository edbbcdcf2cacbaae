"""Holds the loop's requests, and the scripted replies that test it, against the vendors' own SDKs."""

import typing
from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter

from tests.agents.turns import FORMATS, Turn, loop_trial
from tests.runs import serving

pytestmark = pytest.mark.usefixtures("here")

CALLS = Turn("Let me see.", [("calculator", {"expression": "1 + 1"})], thought="Hm.")


def request_type(wire):
    if wire == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        return MessageCreateParamsStreaming
    if wire == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        return CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return ResponseCreateParamsStreaming


def in_full(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: in_full(item) for key, item in value.items()}
    return [in_full(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("wire", FORMATS)
def test_requests_fit_the_sdks_types(wire):
    # Chat's `reasoning_content` is not OpenAI's, and goes back only to servers that sent it.
    turn = Turn(CALLS.text, [*CALLS.calls, ("calculator", "{")], thought="" if wire == "chat" else "Hm.")
    agent = {"stream": True, "system_prompt": "Be brief.", "max_tokens": 99}
    task = {"expect": "ok", "user": ["And?"]}
    _, requests = loop_trial(
        turn, Turn("ok"), wire=wire, agent=agent, task=task, effort="low", tools=["calculator"]
    )
    assert len(requests) == 3
    kinds = typing.get_type_hints(request_type(wire))
    for key, value in requests[-1].items():
        kind = kinds[key]
        kind = typing.get_args(kind)[0] if typing.get_origin(kind) is typing.Required else kind
        # Validation drops the keys that a type does not have, so this also finds those.
        assert in_full(TypeAdapter(kind).validate_python(value)) == value


def test_the_openai_sdk_reads_the_scripted_replies_alike():
    import openai

    with serving(CALLS) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", _strict_response_validation=True)
        chat = {"model": "m", "messages": [{"role": "user", "content": "go"}]}
        with client.chat.completions.stream(**chat) as stream:
            completions = [stream.get_final_completion(), client.chat.completions.create(**chat)]
        *_, last = client.responses.create(model="m", input="go", stream=True)
        responses = [last.response, client.responses.create(model="m", input="go")]
    read = [
        (c.choices[0].message.content, c.choices[0].message.tool_calls[0].function.arguments)
        for c in completions
    ]
    read += [(response.output_text, response.output[-1].arguments) for response in responses]
    assert read == [("Let me see.", '{"expression": "1 + 1"}')] * 4


def test_the_anthropic_sdk_reads_the_scripted_replies_alike():
    import anthropic

    with serving(CALLS) as server:
        client = anthropic.Anthropic(base_url=server.url, api_key="none", _strict_response_validation=True)
        request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "go"}]}
        with client.messages.stream(**request) as stream:
            messages = [stream.get_final_message(), client.messages.create(**request)]
    read = [(m.content[0].signature, m.content[1].text, m.content[2].input) for m in messages]
    assert read == [("signed", "Let me see.", {"expression": "1 + 1"})] * 2
