"""Replies in each vendor's format, all of one call: N tokens in, 40 of them cached, and 7 out."""

import json

from tests.runs import Reply

STREAM = {"Content-Type": "text/event-stream"}
JSON = {"Content-Type": "application/json"}
PRICES = {"m": {"input": 1000, "cached_input": 100, "output": 2000, "cache_write": 1000}}


def cost_of(tokens_in):
    return ((tokens_in - 40) * 1000 + 40 * 100 + 7 * 2000) / 1e6


def events(*items):
    def one(item):
        name = f"event: {item['type']}\n" if "type" in item else ""
        return f"{name}data: {json.dumps(item)}\n\n"

    return "".join("data: [DONE]\n\n" if item is None else one(item) for item in items).encode()


def chat(asked, tokens_in):
    usage = {
        "prompt_tokens": tokens_in,
        "completion_tokens": 7,
        "total_tokens": tokens_in + 7,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    if not asked.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
        return {"model": asked["model"], "choices": [choice], "usage": usage}
    chunks = [
        {"model": "m", "choices": [{"index": 0, "delta": {"content": "ok"}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ]
    wants_usage = asked.get("stream_options", {}).get("include_usage")
    return events(*chunks, *([{"choices": [], "usage": usage}] if wants_usage else []), None)


def responses(asked, tokens_in):
    text = {"type": "output_text", "text": "ok", "annotations": []}
    usage = {
        "input_tokens": tokens_in,
        "output_tokens": 7,
        "total_tokens": tokens_in + 7,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    output = [{"type": "message", "role": "assistant", "content": [text]}]
    whole = {"model": "m", "status": "completed", "error": None, "output": output, "usage": usage}
    if not asked.get("stream"):
        return whole
    return events(
        {"type": "response.created", "response": {"model": "m", "usage": None}},
        {"type": "response.output_text.delta", "delta": "ok"},
        {"type": "response.completed", "response": whole},
    )


def messages(asked, tokens_in):
    usage = {"input_tokens": tokens_in - 50, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 10}
    head = {"type": "message", "id": "1", "role": "assistant", "model": "m"}
    if not asked.get("stream"):
        content = [{"type": "text", "text": "ok"}]
        return {**head, "content": content, "stop_reason": "end_turn", "usage": {**usage, "output_tokens": 7}}
    return events(
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ok"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    )


def gemini(path, tokens_in):
    counts = {"promptTokenCount": tokens_in, "cachedContentTokenCount": 40, "thoughtsTokenCount": 5}
    first = {"candidates": [{"content": {"parts": [{"text": "ok"}]}}], "usageMetadata": counts}
    first["modelVersion"] = "m"
    last = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {**counts, "candidatesTokenCount": 2}}
    if "stream" not in path:
        return last
    return events(first, last).replace(b"\n", b"\r\n") if "alt=sse" in path else [first, last]


def model(request):
    """A script for `serving`. The header X-Tokens sets N, which is otherwise 100."""
    tokens_in, path = int(request.headers.get("X-Tokens", 100)), request.path
    makers = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
    body = makers[path](request.json, tokens_in) if path in makers else gemini(path, tokens_in)
    return Reply(body, headers=STREAM if isinstance(body, bytes) else JSON)
