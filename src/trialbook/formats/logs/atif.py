"""Reads and writes ATIF, the trajectory format of Harbor."""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message
from trialbook.records.trial import Step, Trial

# ATIF has no field for a failed tool call. Agents that know of one put it in `extra`, under these names.
_ERROR_MARKS = ("tool_result_is_error", "is_error", "error")
_VERSION = "ATIF-v1.7"


class _Call(msgspec.Struct):
    tool_call_id: str | None = None
    function_name: str = "tool"
    arguments: Any = None


class _Result(msgspec.Struct):
    source_call_id: str | None = None
    content: Any = None
    extra: dict[str, Any] | None = None


class _Observation(msgspec.Struct):
    results: list[_Result] = []


class _Metrics(msgspec.Struct):
    prompt_tokens: logs.Count | None = None
    completion_tokens: logs.Count | None = None
    cached_tokens: logs.Count | None = None
    cost_usd: float | None = None


class _Step(msgspec.Struct):
    source: str
    message: Any = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: dict[str, Any] | None = None


class _Agent(msgspec.Struct):
    name: str | None = None
    model_name: str | None = None


class _Totals(msgspec.Struct):
    total_prompt_tokens: logs.Count | None = None
    total_completion_tokens: logs.Count | None = None
    total_cached_tokens: logs.Count | None = None
    total_cost_usd: float | None = None


class _OwnFacts(msgspec.Struct):
    """What `export` adds, so that the trial reads back whole."""

    trial: Trial
    criteria_met: float | None = None
    criteria_total: float | None = None
    gate: bool | None = None


class _Extra(msgspec.Struct):
    trialbook: _OwnFacts | None = None


class Trajectory(msgspec.Struct):
    steps: list[_Step]
    agent: _Agent | None = None
    session_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    extra: _Extra | None = None


class AtifFormat(Format):
    name = "atif"
    description = "Trajectories in ATIF"
    raw_scores = True

    def detect(self, file: File) -> bool:
        return file.json_kind == "object" and {"agent", "steps"} <= file.keys and "task" not in file.keys

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        trajectory: Trajectory = file.decode(Trajectory)
        if ours := trajectory.extra and trajectory.extra.trialbook:
            trial = ours.trial
            trial.steps = [_own_step(step, file) for step in trajectory.steps if "kind" in (step.extra or {})]
            trial.prompt = next(
                (logs.text_of(step.message) for step in trajectory.steps if step.source == "user"), None
            )
            cells = {
                "criteria_met": ours.criteria_met,
                "criteria_total": ours.criteria_total,
                "gate": ours.gate,
            }
            yield Found(trial, trial.columns.pop("trial_id", None), run="/".join(file.folders), cells=cells)
            return
        agent = trajectory.agent or _Agent()
        trial = Trial("", trajectory.session_id or file.stem, model=agent.model_name, harness=agent.name)
        take_trajectory(trial, [trajectory])
        reading.ungraded = True
        reading.note(
            "no-outcomes",
            Message(
                "An ATIF trajectory holds no outcome. Give the folder of its job to get one.",
            ),
        )
        yield Found(trial, trajectory.session_id)


def read_parts(file: File) -> list[Trajectory]:
    """The trajectory, and those that continue it."""
    parts: dict[str, Trajectory] = {}
    current: File | None = file
    while current and current.name not in parts:
        parts[current.name] = part = current.decode(Trajectory)
        current.release()
        following = (part.continued_trajectory_ref or "").rpartition("/")[2]
        current = current.nearby(following) if following else None
    return list(parts.values())


def take_trajectory(trial: Trial, parts: list[Trajectory]) -> None:
    """Sets the steps, and the totals that the trial does not have yet."""
    turns = [step for part in parts for step in part.steps if not step.is_copied_context]
    own = [turn for turn in turns if turn.source == "agent"]
    trial.prompt = next((logs.text_of(turn.message) for turn in turns if turn.source == "user"), None)
    trial.answer = next(
        (logs.text_of(t.message) for t in reversed(own) if t.message and not t.tool_calls), None
    )
    extras = [
        extra for turn in own for extra in (turn.extra, *(result.extra for result in _results(turn))) if extra
    ]
    marked = any(mark in extra for extra in extras for mark in _ERROR_MARKS)
    logs.take_steps(trial, [step for turn in own for step in _steps(turn, trial.model)], errors_known=marked)

    totals = parts[-1].final_metrics or _Totals()
    metrics = [turn.metrics for turn in own if turn.metrics]
    if trial.input_tokens is None and trial.output_tokens is None:
        trial.input_tokens = totals.total_prompt_tokens or logs.total(m.prompt_tokens for m in metrics)
        trial.output_tokens = totals.total_completion_tokens or logs.total(
            m.completion_tokens for m in metrics
        )
        trial.cached_tokens = totals.total_cached_tokens or logs.total(m.cached_tokens for m in metrics)
    trial.cost_usd = trial.cost_usd or logs.price(totals.total_cost_usd)


def _results(turn: _Step) -> list[_Result]:
    return turn.observation.results if turn.observation else []


def _steps(turn: _Step, model: str | None) -> Iterator[Step]:
    if turn.llm_call_count != 0 and (turn.metrics or not turn.tool_calls):
        yield Step(
            "model",
            turn.model_name or model or "model",
            None,
            logs.text_of(turn.message or turn.reasoning_content),
        )
    results = {result.source_call_id: result for result in _results(turn)}
    for call in turn.tool_calls or ():
        result = results.get(call.tool_call_id) or results.get(None) or _Result()
        output = logs.text_of(result.content)
        failed = any((result.extra or turn.extra or {}).get(mark) for mark in _ERROR_MARKS)
        yield Step(
            "tool", call.function_name, call.arguments, output, (output or "error") if failed else None
        )


def _own_step(turn: _Step, file: File) -> Step:
    extra = turn.extra or {}
    call = turn.tool_calls[0] if turn.tool_calls else None
    output = next((result.content for result in _results(turn)), None) if call else turn.message
    fields = {"input": call.arguments if call else None, "output": output or None, **extra}
    try:
        return msgspec.convert(fields, Step)
    except msgspec.ValidationError as error:
        raise TrialbookError(f"{file.name}: a step's 'extra' is damaged: {error}. Export it again.") from None


def to_atif(trial: Trial, row: dict[str, Any]) -> dict[str, Any]:
    """The trial as a trajectory. What ATIF has no field for goes into `extra`."""
    steps = [{"source": "user", "message": trial.prompt or ""}]
    steps += [_turn(step, number) for number, step in enumerate(trial.steps, 1)]
    if trial.answer is not None and not (trial.steps and trial.steps[-1].output == trial.answer):
        steps.append({"source": "agent", "message": trial.answer})
    if trial.started is not None:
        steps[0]["timestamp"] = datetime.fromtimestamp(trial.started, UTC).isoformat()
    totals = {
        "total_prompt_tokens": trial.input_tokens,
        "total_completion_tokens": trial.output_tokens,
        "total_cached_tokens": trial.cached_tokens,
        "total_cost_usd": trial.cost_usd,
        "total_steps": len(steps),
    }
    facts = _known(msgspec.to_builtins(dataclasses.replace(trial, steps=[], prompt=None)))
    flat = {name: row[name] for name in ("criteria_met", "criteria_total", "gate")}
    return {
        "schema_version": _VERSION,
        "session_id": f"{trial.system}/{trial.task}/{trial.trial}",
        "agent": _known(
            {"name": trial.harness or trial.system, "version": "unknown", "model_name": trial.model}
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": _known(totals),
        "extra": {"trialbook": {"trial": facts, **_known(flat)}},
    }


def _turn(step: Step, number: int) -> dict[str, Any]:
    extra = _known({"kind": step.kind, "name": step.name, "error": step.error, "seconds": step.seconds})
    text = step.output if isinstance(step.output, str | None) else msgspec.json.encode(step.output).decode()
    if (text or None) != step.output:
        extra["output"] = step.output
    if step.kind == "model" or not isinstance(step.input, dict):
        extra["input"] = step.input
    if step.kind == "model":
        return {"source": "agent", "model_name": step.name, "message": text or "", "extra": extra}
    arguments = step.input if isinstance(step.input, dict) else _known({"input": step.input})
    return {
        "source": "agent",
        "message": "",
        "tool_calls": [
            {"tool_call_id": f"call-{number}", "function_name": step.name, "arguments": arguments}
        ],
        "observation": {"results": [_known({"source_call_id": f"call-{number}", "content": text})]},
        "extra": extra,
    }


def _known(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value != []}
