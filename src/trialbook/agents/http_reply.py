"""Reads an HTTP agent's reply: its answer, its steps, and what it says of usage and help."""

import math
from typing import Any

from trialbook.records.plain import as_text, plain
from trialbook.records.recording import AgentFailed, Recording
from trialbook.records.trial import Step
from trialbook.suite.json_paths import MISSING, follow

ANSWER_FIELDS = ("result", "output", "answer", "response")

_USAGE_PATHS = {
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens"),
    "cached_tokens": (
        *("usage.cached_tokens", "usage.cache_read_input_tokens"),
        *("usage.prompt_tokens_details.cached_tokens", "usage.input_tokens_details.cached_tokens"),
    ),
    "cost_usd": ("cost_usd", "usage.cost_usd"),
}
# Anthropic's input count leaves these out, and the trial table's includes them.
_BESIDE_INPUT = ("usage.cache_read_input_tokens", "usage.cache_creation_input_tokens")


def answer_in(reply: Any, path: str | None) -> str:
    if isinstance(reply, dict) and reply.get("refused") is True:
        raise AgentFailed(f"the agent refused: {as_text(reply)}", "refused")
    answer = _first(reply, ANSWER_FIELDS if path is None else (path,))
    if answer is None:
        wanted = path or f"{', '.join(ANSWER_FIELDS)} (`answer:` names another field)"
        raise AgentFailed(f"the reply has nothing in {wanted}: {as_text(reply)}")
    return as_text(answer)


def record_reply(reply: Any, recording: Recording, *, with_steps: bool) -> None:
    recording.reply = reply
    if not isinstance(reply, dict):
        return
    if with_steps:
        recording.steps += [_step(entry) for entry in steps_in(reply)]
    if "usage" in reply or "cost_usd" in reply:
        usage = {name: _amount(_first(reply, paths)) for name, paths in _USAGE_PATHS.items()}
        if usage["input_tokens"] is not None and follow("usage.prompt_tokens", reply) is MISSING:
            usage["input_tokens"] += sum(_amount(follow(path, reply)) or 0 for path in _BESIDE_INPUT)
        recording.add_usage(
            **{name: n for name, n in usage.items() if name == "cost_usd" or not (n or 0) % 1}
        )
    if (helped := reply.get("interventions")) is not None:
        count = len(helped) if isinstance(helped, list) else _amount(helped)
        if count is None:
            raise AgentFailed(f"the reply's `interventions` is not a count: {as_text(helped)}")
        recording.interventions += math.ceil(count)


def steps_in(reply: dict[str, Any]) -> list[dict[str, Any]]:
    """The reply's steps, in the order of their numbers where all have one."""
    steps = reply.get("steps") or []
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise AgentFailed(f"the reply's `steps` is not a list of objects: {as_text(steps)}")
    if all(_amount(step.get("step_number")) is not None for step in steps):
        return sorted(steps, key=lambda step: float(step["step_number"]))
    return steps


def succeeded(step: dict[str, Any]) -> bool:
    """A step that states no outcome ended without error, unless it has one."""
    stated = step.get("success")
    if stated is None:
        return not step.get("error")
    return str(stated).lower() in ("true", "1", "1.0", "yes")


def _step(entry: dict[str, Any]) -> Step:
    milliseconds = _amount(entry.get("duration_ms"))
    return Step(
        kind="action",
        name=as_text(entry.get("action") or ""),
        input=plain(entry.get("args")),
        output=plain(entry.get("observation")),
        error=None if succeeded(entry) else as_text(entry.get("error") or "the agent says that it failed"),
        seconds=None if milliseconds is None else milliseconds / 1000,
    )


def _first(reply: Any, paths: tuple[str, ...]) -> Any:
    for path in paths:
        if (value := follow(path, reply)) is not MISSING and value is not None:
            return value
    return None


def _amount(value: Any) -> float | None:
    """A number of 0 or more. Anything else is unknown."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e14 and not isinstance(value, bool) else None
