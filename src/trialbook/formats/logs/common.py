"""What the readers of most logs need: times, prices, metadata, and the steps in a list of chat messages."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from statistics import fmean
from typing import Annotated, Any

import msgspec

from trialbook.formats.settings import is_secret
from trialbook.records.trial import Step, Trial
from trialbook.tables.cells import normal_header

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
_EFFORT_KEYS = ("reasoning_effort", "effort", "reasoningEffort")
_MOST_COLUMNS, _LONGEST_LABEL = 20, 100


class ToolCall(msgspec.Struct):
    """A tool call in a message.

    `function` is a name in Inspect and an object in OpenAI's messages, and τ²-bench has `name` in its place.
    """

    id: str | None = None
    name: str | None = None
    function: str | dict[str, Any] | None = None
    arguments: Any = None


class ChatMessage(msgspec.Struct):
    """One message, as τ-bench, τ²-bench and Inspect keep it."""

    role: str = ""
    content: Any = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | list[str] | None = None
    id: str | None = None
    name: str | None = None
    function: str | None = None
    error: Any = None
    requestor: str | None = None
    model: str | None = None


def moment(text: str | None) -> float | None:
    """An ISO 8601 time as seconds since 1970. One without a zone is taken as UTC."""
    try:
        parsed = datetime.fromisoformat(text or "")
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def between(start: str | None, end: str | None) -> float | None:
    first, last = moment(start), moment(end)
    return None if first is None or last is None or last < first else round(last - first, 6)


def price(cost: float | None) -> float | None:
    """The cost, or None for 0, which tools write when they have no price for the model."""
    return cost if cost and cost > 0 and math.isfinite(cost) else None


def total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def pass_at_1(outcomes: Iterable[tuple[str, bool]]) -> float:
    """pass@1 from each trial's task and outcome. It is used only to check a log's own figure."""
    by_task: dict[str, list[bool]] = defaultdict(list)
    for task, passed in outcomes:
        by_task[task].append(passed)
    return fmean(map(fmean, by_task.values()))


def effort_in(*settings: Mapping[str, Any] | None) -> str | None:
    values = (group.get(key) for group in settings if group for key in _EFFORT_KEYS)
    return next((value for value in values if isinstance(value, str) and value), None)


def text_of(content: Any) -> str | None:
    """A message's text, whether it is a string or a list of parts."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str) and part) or None
    return content if content is None or isinstance(content, str) else msgspec.json.encode(content).decode()


def parsed(arguments: Any) -> Any:
    """A tool call's arguments, which some logs keep as JSON text."""
    if isinstance(arguments, str) and arguments.startswith(("{", "[")):
        try:
            return msgspec.json.decode(arguments)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            pass
    return arguments


def take_metadata(trial: Trial, metadata: Mapping[str, Any] | None) -> None:
    """Keeps a task's short labels for `--by`."""
    for key, value in (metadata or {}).items():
        if not isinstance(value, str | int) or not 0 < len(str(value)) <= _LONGEST_LABEL:
            continue
        name, text = normal_header(key), str(value).lower() if isinstance(value, bool) else str(value)
        if is_secret(name):
            continue
        if name in ("domain", "split", "cluster"):
            setattr(trial, name, text)
        elif len(trial.columns) < _MOST_COLUMNS and name not in ("trial_id", "trace_id"):
            trial.columns[name] = text


def take_steps(trial: Trial, steps: list[Step], errors_known: bool = True) -> None:
    """Sets the steps and their counts.

    If a log cannot mark a failed step, the count of correct ones stays unknown.
    """
    trial.steps = steps
    if steps:
        trial.steps_total = len(steps)
        if errors_known:
            trial.steps_correct, trial.step_rule = sum(step.error is None for step in steps), "no_error"


def conversation(trial: Trial, messages: Iterable[ChatMessage]) -> list[Step]:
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


def _tool_step(call: ToolCall) -> Step:
    if isinstance(call.function, dict):
        return Step("tool", str(call.function.get("name") or "tool"), parsed(call.function.get("arguments")))
    return Step("tool", call.function or call.name or "tool", parsed(call.arguments))
