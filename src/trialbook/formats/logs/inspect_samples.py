"""One sample of an Inspect AI log, as a trial."""

import math
from typing import Any

import msgspec

from trialbook.formats.logs import common as logs
from trialbook.formats.logs.chat import Message, conversation
from trialbook.records.trial import Trial

_WORDS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ATTACHMENT = "attachment://"


class _Usage(msgspec.Struct):
    input_tokens: logs.Count = 0
    output_tokens: logs.Count = 0
    total_tokens: logs.Count = 0
    input_tokens_cache_write: logs.Count | None = None
    input_tokens_cache_read: logs.Count | None = None
    total_cost: float | None = None

    @property
    def whole_input(self) -> int:
        """Older logs count cached tokens as input for some providers. The total shows which."""
        cached = (self.input_tokens_cache_read or 0) + (self.input_tokens_cache_write or 0)
        included = self.total_tokens == self.input_tokens + self.output_tokens and self.input_tokens >= cached
        return self.input_tokens + (0 if included else cached)


class _Output(msgspec.Struct):
    usage: _Usage | None = None


class _Event(msgspec.Struct):
    event: str = ""
    type: Any = None
    cache: Any = None
    output: _Output | str | list[Any] | float | bool | None = None


class _Score(msgspec.Struct):
    value: Any = None


class _Error(msgspec.Struct):
    message: str = "error"
    traceback: str | None = None


class _Limit(msgspec.Struct):
    type: str = ""


class Sample(msgspec.Struct):
    id: int | str
    epoch: logs.Count = 1
    input: str | list[Message] | None = None
    messages: list[Message] | None = None
    scores: dict[str, _Score | None] | None = None
    #: Where the first logs kept their one score.
    score: _Score | None = None
    metadata: dict[str, Any] | None = None
    events: list[_Event] | None = None
    model_usage: dict[str, _Usage] | None = None
    started_at: str | None = None
    total_time: logs.Amount | None = None
    error: _Error | None = None
    limit: _Limit | None = None
    invalidation: Any = None
    attachments: dict[str, msgspec.Raw] | None = None


def scores_of(sample: Sample) -> dict[str, Any]:
    """Each score's value by name. A scorer that returns a dict gives one `scorer.key` for each key."""
    found: dict[str, Any] = {}
    for name, score in (sample.scores or {"score": sample.score}).items():
        if score is not None and isinstance(score.value, dict):
            found |= {f"{name}.{key}": value for key, value in score.value.items()}
        elif score is not None:
            found[name] = score.value
    return found


def as_reward(value: Any) -> float | None:
    """As Inspect's `value_to_float`, but a value that it would turn into 0 with a warning stays unknown."""
    if isinstance(value, str) and (word := value if len(value) == 1 else value.lower()) in _WORDS:
        return _WORDS[word]
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def trial_of(sample: Sample, task: str, model: str | None, details: bool) -> Trial:
    trial = Trial(
        "", f"{task}/{sample.id}", sample.epoch, model=model, domain=task, seconds=sample.total_time
    )
    logs.take_metadata(trial, sample.metadata)
    if sample.limit:
        trial.columns["limit"] = sample.limit.type
        trial.status = "timeout" if sample.limit.type in ("time", "working") else "ok"
    if sample.error:
        # Inspect does not say whose fault an exception was, and leaves such samples out of its own score.
        trial.status, trial.error, trial.traceback = (
            "infra_error",
            sample.error.message,
            sample.error.traceback,
        )
    _take_usage(trial, sample)

    given = sample.input if isinstance(sample.input, list) else []
    messages = sample.messages or []
    # The model's turns in the input are examples, and not its own work.
    examples = sum(message.role == "assistant" for message in given)
    turns = [at for at, message in enumerate(messages) if message.role == "assistant"]
    own = messages[turns[examples - 1] + 1 :] if 0 < examples <= len(turns) else messages
    if details:
        for message in own:
            message.content = _resolved(message.content, sample.attachments or {})
    logs.take_steps(trial, conversation(trial, own))
    trial.started = logs.moment(sample.started_at)
    trial.prompt = sample.input if isinstance(sample.input, str) else trial.prompt
    return trial


def _resolved(content: Any, attachments: dict[str, msgspec.Raw]) -> Any:
    if isinstance(content, list):
        return [
            _resolved(part.get("text") if isinstance(part, dict) else part, attachments) for part in content
        ]
    if isinstance(content, str) and content.startswith(_ATTACHMENT):
        stored = attachments.get(content.removeprefix(_ATTACHMENT))
        return content if stored is None else logs.parsed(f"[{bytes(stored).decode(errors='replace')}]")[0]
    return content


def _take_usage(trial: Trial, sample: Sample) -> None:
    """The sample's totals include the calls of model graders, which are no cost of the system."""
    used = list((sample.model_usage or {}).values())
    if not any(usage.input_tokens or usage.output_tokens for usage in used):
        return
    grading: list[_Usage] = []
    scoring = False
    for event in sample.events or ():
        scoring = scoring or (event.event in ("span_begin", "step") and event.type in ("scorers", "scorer"))
        counted = scoring and event.event == "model" and event.cache != "read"
        if counted and isinstance(event.output, _Output) and event.output.usage:
            grading.append(event.output.usage)

    def net(name: str) -> Any:
        spent, graded = (sum(getattr(usage, name) or 0 for usage in group) for group in (used, grading))
        # A log that was scored again later has the graders' calls and not their totals.
        return spent - graded if graded <= spent else spent

    trial.input_tokens, trial.output_tokens = net("whole_input"), net("output_tokens")
    if any(usage.input_tokens_cache_read is not None for usage in used):
        trial.cached_tokens = net("input_tokens_cache_read")
    if all(usage.total_cost is not None for usage in used):
        trial.cost_usd = logs.price(round(net("total_cost"), 12))
