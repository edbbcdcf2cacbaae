"""Reads the request and the reply of a model call from its span, in whichever convention they were written.

Each convention is brought to the shape of OpenAI's chat messages, and `models.wire` reads those.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from trialbook.models.wire import gemini, openai_chat, openai_responses
from trialbook.models.wire.content import NOT_UNDERSTOOD, tool_result
from trialbook.records.transcript import ChatMessage, Role
from trialbook.traces.spans import Attributes, Event, parsed

Json = dict[str, Any]

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
#: Roles as LangChain and smolagents name them.
_ROLES = {"human": "user", "ai": "assistant", "tool-call": "assistant", "tool-response": "user"}
_CALLS = ("tool_call", "tool-call", "tool_use", "server_tool_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "server_tool_call_response")
#: OpenInference writes this in place of content that the agent's settings hide.
REDACTED = "__REDACTED__"


@dataclass(slots=True)
class Exchange:
    """A model call's messages. Either list is empty if the span does not show it."""

    request: list[ChatMessage] = field(default_factory=list)
    #: One message for each choice.
    replies: list[ChatMessage] = field(default_factory=list)


def exchange_in(values: Attributes, events: Sequence[Event] = ()) -> Exchange:
    """Takes each side from the first convention that shows it. What cannot be understood is left out."""
    for name, fields in events:
        if name.startswith(("gen_ai.client.inference", "gen_ai.content")):  # These repeat span attributes.
            values = fields | values
    exchange = Exchange(_first_read(_requests(values, events)), _first_read(_replies(values, events)))
    if not any(message.role == "system" for message in exchange.request):
        exchange.request[:0] = _first_read(_instructions(values))
    return exchange


_Reader = Callable[[], list[ChatMessage]]


def _first_read(readers: Iterator[_Reader]) -> list[ChatMessage]:
    for read in readers:
        with suppress(*NOT_UNDERSTOOD):
            if messages := read():
                return messages
    return []


def _instructions(values: Attributes) -> Iterator[_Reader]:
    if given := values.get("gen_ai.system_instructions"):
        yield lambda: _read({"role": "system", "content": given}, "system")


def _requests(values: Attributes, events: Sequence[Event]) -> Iterator[_Reader]:
    yield lambda: _read_all(parsed(values["gen_ai.input.messages"]), "user")
    yield lambda: _read_all(_indexed(values, "llm.input_messages."), "user")
    yield lambda: _read_all(_indexed(values, "gen_ai.prompt."), "user")
    yield lambda: _each_result_once(_read_all(list(_request_events(events)), "user"))
    yield lambda: _adk_request(parsed(values["gcp.vertex.agent.llm_request"]))
    yield lambda: _request_in(parsed(values["gen_ai.prompt"]))
    yield lambda: _request_in(parsed(values["input.value"]))


def _replies(values: Attributes, events: Sequence[Event]) -> Iterator[_Reader]:
    choices = [fields for name, fields in events if name == "gen_ai.choice"]
    yield lambda: _read_all(parsed(values["gen_ai.output.messages"]), "assistant")
    yield lambda: _joined(_read_all(_indexed(values, "llm.output_messages."), "assistant"), values)
    yield lambda: _read_all(_indexed(values, "gen_ai.completion."), "assistant")
    yield lambda: _read_all([_choice(fields) for fields in choices], "assistant")
    yield lambda: gemini.read_messages([parsed(values["gcp.vertex.agent.llm_response"])["content"]])
    yield lambda: _reply_in(parsed(values["gen_ai.completion"]))
    yield lambda: _reply_in(parsed(values["output.value"]), values.get("output.mime_type"))


def _joined(replies: list[ChatMessage], values: Attributes) -> list[ChatMessage]:
    """OpenInference makes a message of each item in a reply of the Responses API, which is one turn."""
    body = parsed(values.get("output.value"))
    if len(replies) < 2 or (isinstance(body, dict) and ("choices" in body or "generations" in body)):
        return replies
    return _merge_turns(replies)


def _merge_turns(messages: list[ChatMessage]) -> list[ChatMessage]:
    merged: list[ChatMessage] = []
    for message in messages:
        last = merged[-1] if merged else None
        if last and last.role == message.role == "assistant" and not (last.content and message.content):
            last.content, last.reasoning = (
                last.content or message.content,
                last.reasoning or message.reasoning,
            )
            last.tool_calls += message.tool_calls
            last.attachments += message.attachments
        else:
            merged.append(message)
    return merged


def _request_events(events: Sequence[Event]) -> Iterator[Json]:
    for name, fields in events:
        if found := _MESSAGE_EVENT.fullmatch(name):
            given = _event_body(fields)
            yield {"tool_call_id": given.get("id"), **given, "role": given.get("role") or found[1]}


def _each_result_once(messages: list[ChatMessage]) -> list[ChatMessage]:
    """For Bedrock, a tool's result has an event of its own, and is also in that of the user's message."""
    kept: list[ChatMessage] = []
    results: dict[str, int] = {}
    for message in messages:
        if message.role != "tool":
            results.clear()
        if message.tool_call_id in results:
            kept[results[message.tool_call_id]] = message
            continue
        if message.tool_call_id:
            results[message.tool_call_id] = len(kept)
        kept.append(message)
    return kept


def _choice(fields: Attributes) -> Any:
    message = parsed(_event_body(fields)["message"])
    return message if isinstance(message, dict) else {"content": message}


def _event_body(fields: Attributes) -> Json:
    """An SDK with no log records puts an event's body in an attribute."""
    body = parsed(fields.get("gen_ai.event.content"))
    return body if isinstance(body, dict) else fields


def _adk_request(body: Json) -> list[ChatMessage]:
    system, contents = gemini.read_request({**body.get("config", {}), "contents": body["contents"]})
    return system + gemini.read_messages(contents)


def _request_in(body: Any) -> list[ChatMessage]:
    """Reads a request as the client was given it: text, messages, or the body for one of the APIs."""
    if not isinstance(body, dict) or "role" in body:
        return _read_all(body, "user")
    if "contents" in body:
        return _adk_request({**body, "config": body.get("config") or body})
    if "input" in body and "messages" not in body:
        system, items = openai_responses.read_request(body)
        return system + openai_responses.read_messages(items)
    system = _read({"content": body["system"]}, "system") if body.get("system") else []
    return system + _read_all(body.get("messages") or body["prompt"], "user")


def _reply_in(body: Any, media_type: str | None = None) -> list[ChatMessage]:
    if isinstance(body, str) and media_type == "application/json":
        raise ValueError("this is not the reply's text")
    if isinstance(body, dict):
        for key, api in (("choices", openai_chat), ("candidates", gemini), ("output", openai_responses)):
            if isinstance(body.get(key), list):
                return [message for choice in api.read_choices(body) for message in choice]
    if (
        isinstance(body, list)
        and body
        and all(isinstance(item, dict) and "role" not in item for item in body)
    ):
        body = {"content": body}
    return _read_all(body, "assistant")


def _indexed(values: Attributes, prefix: str) -> Any:
    """Rebuilds the list that was flattened into attributes such as `prefix.0.tool_calls.1.name`."""
    tree: Json = {}
    for key, value in values.items():
        if key.startswith(prefix) and key[len(prefix) :][:1].isdecimal():
            *path, last = key[len(prefix) :].split(".")
            node = tree
            for name in path:
                node = node.setdefault(name, {})
            node[last] = value
    if tree and "0" not in tree:  # An SDK drops a span's oldest attributes once it has too many.
        raise ValueError("the first messages are missing")
    return _with_lists(tree) if tree else []


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    if len(node) == 1 and node.keys() <= {"message", "message_content", "tool_call"}:
        return _with_lists(*node.values())  # OpenInference wraps each item of a list in such a key.
    return {key: _with_lists(value) for key, value in node.items()}


def _read_all(given: Any, role: Role) -> list[ChatMessage]:
    if given in (None, "", REDACTED):
        return []
    if isinstance(given, str) and given.startswith(('{"', '[{"')):
        raise ValueError("this JSON was cut short, and tool calls may have been cut off with it")
    items = given if isinstance(given, list) else [given]
    messages = [
        message
        for item in items
        for message in _read({"content": item} if isinstance(item, str) else item, role)
    ]
    return messages if role == "assistant" else _merge_turns(messages)


def _read(given: Json, usual: Role) -> list[ChatMessage]:
    """Reads one message. Each tool result among its parts becomes a message of its own."""
    if given.keys().isdisjoint(("role", "content", "contents", "parts", "tool_calls")):
        raise ValueError("this is no message")
    if given.get("content") == REDACTED and usual == "assistant":
        raise ValueError("the reply is hidden")
    role = str(given.get("role") or usual).lower()
    role = _ROLES.get(role, role)
    content = given.get("parts") or given.get("contents") or _content(given.get("content"))
    calls = [_call(call) for call in parsed(given.get("tool_calls")) or ()]
    if name := given.get("function_call_name"):
        calls.append(_call({"name": name, "arguments": given.get("function_call_arguments_json")}))
    results: list[ChatMessage] = []
    if isinstance(content, list):
        if any(isinstance(part, dict) and "type" not in part for part in content) and "parts" in given:
            return gemini.read_messages([{"role": role, "parts": content}])
        parts = [_part(part) for part in content]
        results = [part for part in parts if isinstance(part, ChatMessage)]
        said = [part for part in parts if isinstance(part, dict)]
        listed = {call["id"] for call in calls if call["id"]}
        calls += [part for part in said if "function" in part and part["id"] not in listed]
        content = [part for part in said if "function" not in part] or None
    if given.get("finish_reason") in ("tool_call", "tool_calls", "tool_use") and not (calls or content):
        raise ValueError("the reply's tool calls were left out")
    if results and content is None and not calls:
        return results
    if given.get("tool_call_id") and role == "user":  # Anthropic and Bedrock send results as the user's.
        role = "tool"
    (message,) = openai_chat.read_messages([{**given, "role": role, "content": content, "tool_calls": calls}])
    return [message, *results] if role == "assistant" else [*results, message]


def _content(given: Any) -> Any:
    """Content that is a list of parts may come as JSON text. Any other JSON is what was said."""
    parts = parsed(given)
    known = ("text", "thinking", "reasoning", "image", "image_url", *_CALLS, *_RESULTS)
    blocks = ("text", "toolUse", "toolResult", "reasoningContent")
    if isinstance(parts, list) and parts and all(isinstance(part, dict) for part in parts):
        is_block = (len(part) == 1 and next(iter(part)) in blocks for part in parts)
        if any(part.get("type") in known for part in parts) or all(is_block):
            return parts
    return given


def _call(given: Json) -> Json:
    function = given.get("function") or given
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    name = function.get("name") or function.get("toolName")
    call_id = given.get("id") or given.get("toolCallId") or given.get("toolUseId")
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def _part(part: Any) -> Json | ChatMessage:
    """A part in OpenAI's shape, a tool call, or the message of a tool's result."""
    if not isinstance(part, dict):
        return {"type": "text", "text": part}
    kind, text = part.get("type"), part.get("content", part.get("text"))
    if kind is None:
        return _bedrock_block(part)
    if kind in _CALLS:
        return _call(part)
    if kind in _RESULTS:
        result = next((part[key] for key in ("response", "result", "output", "content") if key in part), None)
        call_id = part.get("id") or part.get("tool_use_id") or part.get("toolCallId")
        return tool_result(call_id, result, part.get("is_error") or part.get("isError"))
    if kind == "text":
        return {"type": "text", "text": text}
    if kind in ("reasoning", "thinking"):
        return {"type": "thinking", "thinking": part.get("thinking", text)}
    return _file_part(part, kind)


def _file_part(part: Json, kind: str) -> Json:
    if kind == "image" and isinstance(image := part.get("image"), dict):
        return {"type": "image_url", "image_url": image.get("image", image)}
    if kind in ("blob", "uri", "binary") or "modality" in part:
        media_type = part.get("mime_type") or part.get("media_type")
        file = {"data": part.get("content"), "url": part.get("uri"), "file_id": part.get("file_id")}
        return {
            "type": "image" if part.get("modality") == "image" else "file",
            "mime_type": media_type,
        } | file
    return part


def _bedrock_block(block: Json) -> Json | ChatMessage:
    """A block of Bedrock's Converse API has one key, which names its type."""
    if "toolUse" in block:
        return _call(block["toolUse"])
    if result := block.get("toolResult"):
        parts = [{"type": "text", "text": p.get("text", p.get("json", p))} for p in result.get("content", ())]
        return tool_result(result.get("toolUseId"), parts or None, result.get("status") == "error")
    if thought := block.get("reasoningContent"):
        return {"type": "thinking", "thinking": thought.get("reasoningText", {}).get("text")}
    return {"type": "text", "text": block.get("text", block)}
