"""OpenAI's chat completions, which vLLM, Ollama, llama.cpp and OpenRouter speak too."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from trialbook.models.wire.base import (
    CallIds,
    Ending,
    Json,
    Reply,
    Request,
    ToolResult,
    arguments_to_replay,
    read_call,
    wire_name,
)

# These keys are not OpenAI's. Servers that send a model's reasoning need it back while it calls tools.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_ENDINGS: dict[str, Ending] = {"length": "cut", "model_length": "cut", "content_filter": "refused"}


def body(request: Request, history: list[Json]) -> Json:
    system = [{"role": "system", "content": request.system_prompt}] if request.system_prompt else []
    return {
        "model": request.model,
        "messages": [*system, *history],
        "tools": [{"type": "function", "function": asdict(tool)} for tool in request.tools] or None,
        "reasoning_effort": request.effort,
        "max_completion_tokens": request.max_tokens,
        "stream_options": {"include_usage": True} if request.stream else None,
    }


def gather(events: list[Json]) -> Json:
    message: Json = {}
    calls: list[Json] = []
    by_index: dict[Any, Json] = {}
    finish_reason = None
    for choice in (choice for event in events for choice in event.get("choices") or ()):
        finish_reason = choice.get("finish_reason") or finish_reason
        delta = choice.get("delta") or {}
        _append(message, delta, ("content", "refusal", *_REASONING))
        for part in delta.get("tool_calls") or ():
            call, function = by_index.get(part.get("index")), part.get("function") or {}
            # Some servers give every call the same index, or none.
            if call is None or (function.get("name") and part.get("id") not in (None, "", call.get("id"))):
                call = by_index[part.get("index")] = {"function": {}}
                calls.append(call)
            call.update({k: v for k, v in part.items() if v and k not in ("index", "function", *call)})
            repeated = function.get("name") == call["function"].get("name")
            _append(call["function"], function, ("arguments",) if repeated else ("name", "arguments"))
    return {"choices": [{"message": {**message, "tool_calls": calls}, "finish_reason": finish_reason}]}


def _append(whole: Json, delta: Json, keys: Sequence[str]) -> None:
    for key in keys:
        if delta.get(key):
            whole[key] = whole[key] + delta[key] if key in whole else delta[key]


def read(whole: Json, ids: CallIds) -> tuple[Reply, list[Json]]:
    choice = whole["choices"][0]
    reason = choice.get("finish_reason") or ""
    if reason == "error":
        raise ValueError("its finish_reason is 'error'")
    message = choice.get("message") or {} if reason == "content_filter" else choice["message"]
    text = _text(message.get("content"))
    calls, replayed = [], []
    for given in message.get("tool_calls") or ():
        function = given.get("function") or {}
        call = read_call(ids.take(given.get("id")), function.get("name"), function.get("arguments"))
        calls.append(call)
        arguments = arguments_to_replay(call, function.get("arguments"))
        # Other keys stay, since a server may sign its calls.
        replayed.append(
            {key: value for key, value in given.items() if key != "index" and value is not None}
            | {"id": call.id, "type": "function"}
            | {"function": {"name": wire_name(call.name), "arguments": arguments}}
        )
    kept = {"role": "assistant", "content": text}
    kept |= {key: message[key] for key in _REASONING if message.get(key)}
    turn = {**kept, "content": text or None, "tool_calls": replayed} if calls else kept
    ending = "refused" if message.get("refusal") else _ENDINGS.get(reason, "done")
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    return Reply(text, calls, ending, message.get("refusal") or reason, reasoning), [turn]


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"role": "tool", "tool_call_id": result.call.id, "content": result.text} for result in results]
