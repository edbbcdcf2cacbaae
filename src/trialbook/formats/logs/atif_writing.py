"""Writes a trial as an ATIF trajectory."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

import msgspec

from trialbook.records.trial import Step, Trial

_VERSION = "ATIF-v1.7"


def document(trial: Trial, row: dict[str, Any]) -> dict[str, Any]:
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
