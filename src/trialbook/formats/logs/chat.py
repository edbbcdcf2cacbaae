"""Steps from a list of chat messages, as τ-bench, τ²-bench and Inspect keep them."""

from collections.abc import Iterable
from typing import Any

import msgspec

from trialbook.formats.logs.common import parsed, text_of
from trialbook.records.trial import Step, Trial


class Call(msgspec.Struct):
    """`function` is a name in Inspect and an object in OpenAI's messages. τ²-bench has `name`."""

    id: str | None = None
    name: str | None = None
    function: str | dict[str, Any] | None = None
    arguments: Any = None


class Message(msgspec.Struct):
    role: str = ""
    content: Any = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | list[str] | None = None
    id: str | None = None
    name: str | None = None
    function: str | None = None
    error: Any = None
    requestor: str | None = None
    model: str | None = None


def conversation(trial: Trial, messages: Iterable[Message]) -> list[Step]:
    """A step for each reply of the model and each of its tool calls. Sets the prompt and the answer."""
    steps: list[Step] = []
    waiting: dict[str | None, Step] = {}
    heard: str | None = None
    for message in messages:
        text = text_of(message.content)
        if message.role == "user":
            heard, trial.prompt = text, trial.prompt or text
        elif message.role == "assistant":
            steps.append(Step("model", message.model or trial.model or "model", heard, text))
            heard, trial.answer = None, text or trial.answer
            for call in message.tool_calls or ():
                waiting[call.id] = _tool_step(call)
                steps.append(waiting[call.id])
        elif message.role == "tool" and message.requestor != "user":
            call_id = message.tool_call_id if isinstance(message.tool_call_id, str) else message.id
            step = waiting.pop(call_id, None)
            if step is None:
                steps.append(step := Step("tool", message.function or message.name or "tool"))
            step.output = text
            if message.error:
                said = message.error.get("message") if isinstance(message.error, dict) else text
                step.error = str(said or "error")
    return steps


def _tool_step(call: Call) -> Step:
    if isinstance(call.function, dict):
        return Step("tool", str(call.function.get("name") or "tool"), parsed(call.function.get("arguments")))
    return Step("tool", call.function or call.name or "tool", parsed(call.arguments))
