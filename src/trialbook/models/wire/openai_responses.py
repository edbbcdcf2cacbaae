"""The wire format of OpenAI's Responses API. Each request carries the whole history."""

from collections.abc import Sequence
from dataclasses import asdict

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

_LAST_EVENTS = ("response.completed", "response.incomplete")


def body(request: Request, history: list[Json]) -> Json:
    return {
        "model": request.model,
        "instructions": request.system_prompt,
        "input": history,
        # Under the default, which is strict, every optional parameter would become a required one.
        "tools": [{"type": "function", **asdict(tool), "strict": False} for tool in request.tools] or None,
        "reasoning": {"effort": request.effort} if request.effort else None,
        "max_output_tokens": request.max_tokens,
        # Reasoning that the server does not store can be handed back only in this form.
        "include": ["reasoning.encrypted_content"] if request.params.get("store") is False else None,
    }


def gather(events: list[Json]) -> Json:
    response: Json = [event for event in events if event.get("type") in _LAST_EVENTS][-1]["response"]
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**response, "output": response.get("output") or items}


def read(whole: Json, ids: CallIds) -> tuple[Reply, list[Json]]:
    calls, kept = [], []
    for item in whole["output"]:
        if item["type"] == "function_call":
            call = read_call(ids.take(item.get("call_id")), item.get("name"), item.get("arguments"))
            calls.append(call)
            arguments = arguments_to_replay(call, item.get("arguments"))
            item = {**item, "call_id": call.id, "name": wire_name(call.name), "arguments": arguments}
        kept.append({key: value for key, value in item.items() if value is not None})
    messages = [item for item in kept if item["type"] == "message"]
    # A model may comment on its work before it gives its answer.
    final = [item for item in messages if item.get("phase") == "final_answer"] or messages
    text = "".join(
        part["text"] for item in final for part in item["content"] if part["type"] == "output_text"
    )
    refusals = [part["refusal"] for item in messages for part in item["content"] if part["type"] == "refusal"]
    thoughts = [item for item in kept if item["type"] == "reasoning"]
    reasoning = "\n\n".join(p["text"] for t in thoughts for p in t.get("content") or t.get("summary") or ())
    ending, reason = _ending(whole, refusals)
    return Reply(text, calls, ending, reason, reasoning), kept


def _ending(whole: Json, refusals: list[str]) -> tuple[Ending, str]:
    if refusals:
        return "refused", " ".join(refusals)
    status = whole.get("status") or "completed"
    if status == "completed":
        return "done", ""
    if status != "incomplete":
        raise ValueError(f"its status is '{status}'")
    reason = (whole.get("incomplete_details") or {}).get("reason") or status
    return "refused" if reason == "content_filter" else "cut", reason


def results(results: Sequence[ToolResult]) -> list[Json]:
    return [{"type": "function_call_output", "call_id": r.call.id, "output": r.text} for r in results]
