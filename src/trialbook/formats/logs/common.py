"""What the readers of most logs need: times, prices, metadata, and the counts of steps."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Annotated, Any

import msgspec

from trialbook.formats.settings import is_secret
from trialbook.records.trial import NO_ACTION, Step, Trial, is_action
from trialbook.tables.cells import normal_header

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
_EFFORT_KEYS = ("reasoning_effort", "effort", "reasoningEffort")
_MOST_COLUMNS, _LONGEST_LABEL = 20, 100


class Call(msgspec.Struct):
    id: str | None = None


class Turn(msgspec.Struct):
    """As much of a message of τ-bench, τ²-bench or Inspect as is needed to count steps."""

    role: str = ""
    tool_calls: list[Call] | None = None
    tool_call_id: str | list[str] | None = None
    id: str | None = None
    error: Any = None
    requestor: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.error)


def moment(text: str | None) -> float | None:
    """An ISO 8601 time as seconds since 1970. One without a zone is taken as UTC."""
    try:
        parsed = datetime.fromisoformat(text or "")
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def between(start: str | None, end: str | None) -> float | None:
    """The seconds between two times. Tools write one time twice when they have measured nothing."""
    first, last = moment(start), moment(end)
    return None if first is None or last is None or last <= first else round(last - first, 6)


def price(cost: float | None) -> float | None:
    """The cost, or None for 0, which tools write when they have no price for the model."""
    return cost if cost and cost > 0 and math.isfinite(cost) else None


def digest(value: Any, length: int = 6) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]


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
    """Keeps a task's short labels for `--by`, and a person's time for it, which may have decimals."""
    for key, value in (metadata or {}).items():
        kinds = (str, int, float) if str(key).startswith("human_") else (str, int)
        if not isinstance(value, kinds) or not 0 < len(str(value)) <= _LONGEST_LABEL:
            continue
        name, text = normal_header(key), str(value).lower() if isinstance(value, bool) else str(value)
        if is_secret(name):
            continue
        if name in ("domain", "split", "cluster"):
            setattr(trial, name, text)
        elif len(trial.columns) < _MOST_COLUMNS and name not in ("trial_id", "trace_id"):
            trial.columns[name] = text


def take_steps(trial: Trial, steps: list[Step]) -> None:
    """Sets the steps and their counts."""
    trial.steps = steps
    failures = [step.error is not None for step in steps if is_action(step)]
    take_counts(trial, len(failures), sum(failures))


def take_counts(trial: Trial, steps: int, failed: int | None) -> None:
    """Sets the counts of steps. `failed` is None if the log cannot mark a failed step."""
    if steps:
        trial.steps_total = steps
        if failed is not None:
            trial.steps_correct, trial.step_rule = steps - failed, "no_error"


def mark_idle_pass(trial: Trial, turns: Sequence[Turn]) -> None:
    """For a benchmark whose tasks are done with tools. The steps must have been counted."""
    if trial.passed and not trial.steps_total and any(turn.role == "assistant" for turn in turns):
        trial.columns[NO_ACTION] = "true"


def count_steps(trial: Trial, turns: Iterable[Turn]) -> None:
    """Counts a step for each of the model's tool calls, without building any."""
    steps = failed = 0
    waiting: set[str | None] = set()
    for turn in turns:
        if turn.role == "assistant":
            steps += len(turn.tool_calls or ())
            waiting.update(call.id for call in turn.tool_calls or ())
        elif turn.role == "tool" and turn.requestor != "user":
            call_id = turn.tool_call_id if isinstance(turn.tool_call_id, str) else turn.id
            steps += call_id not in waiting
            failed += turn.failed
            waiting.discard(call_id)
    take_counts(trial, steps, failed)
