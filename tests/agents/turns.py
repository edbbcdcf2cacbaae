"""A model's scripted turns in each wire format, whole or streamed, and a way to run the loop on them."""

import json
from dataclasses import dataclass, field

from tests.runs import Reply, serving, trial_of

FORMATS = ("chat", "responses", "anthropic")


@dataclass
class Turn:
    text: str = ""
    #: Names with arguments. Text stands for what the model wrote, JSON or not.
    calls: list = field(default_factory=list)
    #: done, cut, refused or filtered
    ending: str = "done"
    thought: str = ""

    def __call__(self, request):
        kind = {"completions": "chat", "responses": "responses", "messages": "anthropic"}
        whole, events = _WRITERS[kind[request.path.rpartition("/")[2]]]
        serial = len(request.json.get("messages") or request.json["input"])
        reply = whole(self, [(f"id{serial}_{at}", *call) for at, call in enumerate(self.calls)])
        return streamed(events(reply)) if request.json.get("stream") else Reply(reply, headers=_JSON)


_JSON = {"Content-Type": "application/json"}


def calling(name, arguments=None, **more):
    return Turn(calls=[(name, more if arguments is None else arguments)])


def streamed(events):
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    text = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
    return Reply(text.encode(), headers={"Content-Type": "text/event-stream"})


def endpoint(server, wire="chat"):
    if wire == "anthropic":
        return {"anthropic": server.url}
    return {"openai": f"{server.url}/v1", "api": wire}


def loop_trial(*turns, wire="chat", agent=None, task=None, effort=None, **suite):
    """The trial, and the body of each request that it made."""
    with serving(*turns) as server:
        spec = {**endpoint(server, wire), "backoff": 0, **(agent or {})}
        trial = trial_of(spec, task, system={"model": "m", "effort": effort}, **suite)
    return trial, [request.json for request in server.requests]


def results_in(body):
    """The tool results that a request hands back."""
    if "input" in body:
        return [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
    parts = [
        part for m in body["messages"] for part in (m["content"] if isinstance(m["content"], list) else [m])
    ]
    return [part["content"] for part in parts if part.get("role") == "tool" or "tool_use_id" in part]


def _written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _pieces(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def _chat(turn, calls):
    message = {"role": "assistant", "content": turn.text or None}
    if turn.thought:
        message["reasoning_content"] = turn.thought
    if turn.ending == "refused":
        message["refusal"] = "I cannot help"
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _written(arguments)}}
            for id, name, arguments in calls
        ]
    reason = {"cut": "length", "filtered": "content_filter"}.get(
        turn.ending, "tool_calls" if calls else "stop"
    )
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }


def _chat_events(whole):
    (choice,) = whole["choices"]
    message, deltas = choice["message"], [{"role": "assistant"}]
    for key in ("reasoning_content", "content", "refusal"):
        deltas += [{key: piece} for piece in _pieces(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        first = {**call, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = [{"function": {"arguments": piece}} for piece in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in (first, *rest)]
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    chunk = {**whole, "object": "chat.completion.chunk", "usage": None}
    return [*({**chunk, "choices": [c]} for c in choices), {**chunk, "choices": [], "usage": whole["usage"]}]


def _responses(turn, calls):
    output = []
    if turn.thought:
        summary = [{"type": "summary_text", "text": turn.thought}]
        output.append({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "signed"})
    content = [{"type": "output_text", "text": turn.text, "annotations": []}] if turn.text else []
    content += [{"type": "refusal", "refusal": "I cannot help"}] if turn.ending == "refused" else []
    if content:
        output.append(
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        )
    for id, name, arguments in calls:
        output.append(
            {"type": "function_call", "call_id": id, "name": name, "arguments": _written(arguments)}
        )
    reason = {"cut": "max_output_tokens", "filtered": "content_filter"}.get(turn.ending)
    return {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "error": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": output,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "usage": {
            "input_tokens": 10,
            "output_tokens": 3,
            "total_tokens": 13,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _responses_events(whole):
    events = [
        {
            "type": "response.created",
            "response": {**whole, "status": "in_progress", "output": [], "usage": None},
        }
    ]
    for at, item in enumerate(whole["output"]):
        events += [
            {"type": f"response.output_item.{end}", "output_index": at, "item": item}
            for end in ("added", "done")
        ]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _anthropic(turn, calls):
    content = [{"type": "thinking", "thinking": turn.thought, "signature": "signed"}] if turn.thought else []
    content += [{"type": "text", "text": turn.text}] if turn.text else []
    content += [
        {"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls
    ]
    reasons = {"cut": "max_tokens", "refused": "refusal", "filtered": "refusal", "paused": "pause_turn"}
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": content,
        "stop_reason": reasons.get(turn.ending, "tool_use" if calls else "end_turn"),
        "stop_details": {"type": "refusal", "explanation": "I cannot help"}
        if turn.ending == "refused"
        else None,
        "usage": {"input_tokens": 10, "output_tokens": 3},
    }


def _anthropic_events(whole):
    start = {**whole, "content": [], "stop_reason": None, "usage": {"input_tokens": 10, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(whole["content"]):
        if (kind := block["type"]) == "tool_use":
            first = {**block, "input": {}}
            pieces = ["", *_pieces(_written(block["input"] or ""))]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            first = {key: value if key == "type" else "" for key, value in block.items()}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
            deltas += [{"type": "signature_delta", "signature": "signed"}] if kind == "thinking" else []
        events.append({"type": "content_block_start", "index": index, "content_block": first})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    delta = {key: whole[key] for key in ("stop_reason", "stop_details")}
    return [
        *events,
        {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]


_WRITERS = {
    "chat": (_chat, _chat_events),
    "responses": (_responses, _responses_events),
    "anthropic": (_anthropic, _anthropic_events),
}
