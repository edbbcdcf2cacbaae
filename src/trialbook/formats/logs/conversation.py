"""Builds a trial's transcript and steps from the messages of a log."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from trialbook.formats.logs import common as logs
from trialbook.models.wire.content import NOT_UNDERSTOOD
from trialbook.records.transcript import ChatMessage, Role, Transcript
from trialbook.records.trial import Step, Trial


class Conversation:
    """Adds messages and steps to a trial, and joins each tool call to its result."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.transcript = trial, Transcript()
        trial.messages, trial.steps = self.transcript.messages, []
        #: The position of the message that the next one follows.
        self.last: int | None = None
        #: The position of the step that new steps are nested in.
        self.within: int | None = None
        #: The positions of the tool steps that have no result yet, by their call's id.
        self.waiting: dict[str | None, deque[int]] = defaultdict(deque)

    def say(self, message: ChatMessage) -> int:
        """Adds a message that is no step, and returns its position."""
        self.last = self.transcript.add(message, self.last)
        return self.last

    def resend(self, history: list[ChatMessage], path: list[int]) -> None:
        """Moves on to the end of a history that was sent to a model, and adds what is new in it.

        `path` has the positions of the messages before `history`, and gains the others.
        """
        known = len(self.trial.messages)
        self.transcript.extend_path(path, history)
        self.last = path[-1] if path else None
        for position, message in enumerate(self.trial.messages[known:], known):
            if message.role == "tool" and self.waiting[message.tool_call_id]:
                self.settle(position)

    def step(self, step: Step) -> int:
        """Adds a step, and returns its position."""
        step.parent = self.within
        self.trial.steps.append(step)
        return len(self.trial.steps) - 1

    def reply(self, message: ChatMessage, call: Step | None) -> list[int]:
        """Adds a reply with the model call that gave it. Returns the positions of its tool calls' steps."""
        position = self.say(message)
        if call:
            call.output, call.message = message.content, position
            self.step(call)
        places = []
        for use in message.tool_calls:
            places.append(self.step(Step("tool", use.name or "tool", use.arguments, call_id=use.id)))
            self.waiting[use.id].append(places[-1])
        return places

    def result(self, message: ChatMessage, name: str | None = None) -> Step:
        """Adds a tool's result, and returns its step. That is a new one if the log lacks the call."""
        position = self.say(message)
        if not self.waiting[message.tool_call_id]:
            orphan = self.step(Step("tool", name or "tool", call_id=message.tool_call_id))
            self.waiting[message.tool_call_id].append(orphan)
        return self.settle(position)

    def settle(self, position: int) -> Step:
        """Gives the result at this position to the step that waits for it."""
        message = self.trial.messages[position]
        step = self.trial.steps[self.waiting[message.tool_call_id].popleft()]
        step.output, step.message = message.content, position
        if message.is_error:
            step.error = step.error or message.content or "error"
        return step

    def add(self, message: ChatMessage, call: Step | None = None, name: str | None = None) -> None:
        """Adds a message of any role, with its steps. The user's first is the prompt."""
        if message.role == "assistant":
            self.reply(message, call or self.model_call())
            self.trial.answer = message.content or self.trial.answer
        elif message.role == "tool":
            self.result(message, name)
        else:
            self.say(message)
            if message.role == "user":
                self.trial.prompt = self.trial.prompt or message.content

    def model_call(self, model: Any = None, response: Any = None) -> Step:
        """A model step, with the id and the tokens of the API's response if the log has kept that."""
        response = response if isinstance(response, dict) else {}
        step = Step("model", text(model) or self.trial.model or "model", call_id=text(response.get("id")))
        step.input_tokens, step.output_tokens, step.cached_tokens = tokens_in(response.get("usage"))
        return step


def text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def amount(value: Any) -> float | None:
    """The value if it can be a time or a cost."""
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def field_of(value: Any, *path: str) -> Any:
    """The value under these keys, or None if the JSON has another shape."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def records_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def tokens_in(usage: Any) -> tuple[int | None, int | None, int | None]:
    """The input, output and cached tokens in the usage of chat completions or of the Responses API."""
    into, out = ("input", "output") if field_of(usage, "prompt_tokens") is None else ("prompt", "completion")
    return (
        count(field_of(usage, f"{into}_tokens")),
        count(field_of(usage, f"{out}_tokens")),
        count(field_of(usage, f"{into}_tokens_details", "cached_tokens")),
    )


def read_messages(given: Iterable[dict[str, Any]]) -> list[ChatMessage]:
    """Reads messages in the form of any of OpenAI's and Anthropic's APIs.

    One that is in none of them is kept as its JSON, because a log's transcript must not stop it from opening.
    """
    # Scoring builds no transcript, and so does not wait for these imports.
    from trialbook.models.wire import anthropic_messages, openai_chat, openai_responses

    messages: list[ChatMessage] = []
    for message in given:
        kinds = [str(part.get("type")) for part in records_in(message.get("content"))]
        try:
            if "role" not in message:
                # This is one item of the Responses API, or a whole response, whose items make one reply.
                whole = "type" not in message and isinstance(message.get("output"), list)
                messages += openai_responses.read_messages(message["output"] if whole else [message])
            elif any(kind.endswith(("tool_use", "tool_result")) for kind in kinds):
                messages += anthropic_messages.read_messages([message])
            else:
                messages += openai_chat.read_messages([message])
        except NOT_UNDERSTOOD:
            role = message.get("role")
            known: Role = role if role in ("system", "assistant", "tool") else "user"
            messages.append(ChatMessage(known, logs.text_of(message)))
    return messages
