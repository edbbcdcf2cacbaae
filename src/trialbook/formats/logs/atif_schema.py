"""The parts of an ATIF trajectory that are read, and the messages that they hold."""

from collections.abc import Callable
from typing import Any

import msgspec

from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import field_of, records_in, text
from trialbook.models.wire.content import attachment
from trialbook.records.transcript import Attachment, ChatMessage, Role, ToolUse

#: Gives the content of a file that a trajectory names, or None if that cannot be had.
Loader = Callable[[str], bytes | None]

# ATIF has no field for a failed tool call. Agents that know of one put it in `extra`, under these names.
ERROR_MARKS = ("tool_result_is_error", "is_error", "error")
_ROLES: dict[str, Role] = {"agent": "assistant", "system": "system"}
_NULL = msgspec.Raw(b"null")


class Call(msgspec.Struct):
    tool_call_id: str | None = None
    function_name: str = "tool"
    arguments: Any = None


class Result(msgspec.Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: Any = None
    extra: dict[str, Any] | None = None

    def as_message(self, load: Loader | None = None) -> ChatMessage:
        message = _message("tool", self.content, load)
        message.tool_call_id, message.is_error = self.source_call_id, marks_error(self.extra)
        return message


class Observation(msgspec.Struct):
    results: list[Result] = []


class Timing(msgspec.Struct):
    duration_ms: Any = None


class Metrics(msgspec.Struct):
    prompt_tokens: logs.Count | None = None
    completion_tokens: logs.Count | None = None
    cached_tokens: logs.Count | None = None
    cost_usd: float | None = None
    extra: Timing | None = None


class Turn(msgspec.Struct):
    """What ATIF calls a step: a message, with its tool calls and their results."""

    source: str
    message: Any = None
    timestamp: Any = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: dict[str, Any] | None = None

    @property
    def results(self) -> list[Result]:
        return self.observation.results if self.observation else []

    @property
    def calls_model(self) -> bool:
        """Some agents write each tool call of one reply as a turn of its own, which has no metrics."""
        return self.llm_call_count != 0 and bool(self.metrics or not self.tool_calls)

    def result_of(self, call: Call) -> Result | None:
        """A result that names no call is that of all the calls which have none of their own."""
        results = {result.source_call_id: result for result in self.results}
        return results.get(call.tool_call_id) or results.get(None)

    def failed(self, result: Result | None) -> bool:
        return marks_error((result and result.extra) or self.extra)

    def as_message(self, load: Loader | None = None) -> ChatMessage:
        message = _message(_ROLES.get(self.source, "user"), self.message or None, load)
        message.reasoning = self.reasoning_content
        message.tool_calls = tuple(
            ToolUse(call.tool_call_id, call.function_name, call.arguments) for call in self.tool_calls or ()
        )
        # Harbor puts these words into a turn of Claude Code that has only a call. The agent never said them.
        if any(message.content == f"Executed {call.name} {call.id}" for call in message.tool_calls):
            message.content = None
        return message


class Agent(msgspec.Struct):
    name: str | None = None
    model_name: str | None = None
    tool_definitions: Any = None


class Totals(msgspec.Struct):
    total_prompt_tokens: logs.Count | None = None
    total_completion_tokens: logs.Count | None = None
    total_cached_tokens: logs.Count | None = None
    total_cost_usd: float | None = None


class Extra(msgspec.Struct):
    trialbook: msgspec.Raw = _NULL


class Trajectory(msgspec.Struct):
    steps: list[Turn]
    agent: Agent | None = None
    session_id: str | None = None
    trajectory_id: Any = None
    final_metrics: Totals | None = None
    continued_trajectory_ref: str | None = None
    #: These are decoded only for a transcript.
    subagent_trajectories: msgspec.Raw = _NULL
    extra: Extra | None = None


def marks_error(extra: dict[str, Any] | None) -> bool:
    return bool(extra) and any(map((extra or {}).get, ERROR_MARKS))


def _message(role: Role, content: Any, load: Loader | None) -> ChatMessage:
    files: list[Attachment] = []
    for part in records_in(content):
        if path := text(field_of(part, "source", "path")):
            kind = text(part["source"].get("media_type"))
            data = load(path) if load and not path.startswith("data:") else None
            name = path.rpartition("/")[2]
            files.append(
                attachment(kind, url=path)
                if data is None
                else Attachment(attachment(kind, name).type, name, data)
            )
    return ChatMessage(role, logs.text_of(content), attachments=tuple(files))
