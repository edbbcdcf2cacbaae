"""The preset for mini-swe-agent."""

import json
from typing import Any

from trialbook.agents.harnesses.base import (
    QUIET_LITELLM,
    EventSummary,
    Launch,
    LaunchOptions,
    Preset,
    text_in,
)
from trialbook.records.trial import Step

_TRAJECTORY = "trajectory.json"
_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def _launch(options: LaunchOptions) -> Launch:
    kwargs: dict[str, Any] = {"api_base": options.versioned_url}
    if options.effort and options.protocol == "responses":
        kwargs["reasoning"] = {"effort": options.effort}
    elif options.effort:
        kwargs["reasoning_effort"] = options.effort
    if options.effort and options.protocol == "chat":
        # LiteLLM would drop the effort, without a word, for a model that it does not know.
        kwargs["allowed_openai_params"] = ["reasoning_effort"]
    args = [
        # Its own limit of $3 a task is off, since the suite's caps and budget hold for every harness.
        *("--yolo", "--exit-immediately", "--cost-limit=0", f"--output={options.state / _TRAJECTORY}"),
        *("--config=mini.yaml", f"--config=model.model_kwargs={json.dumps(kwargs)}"),
        *(["--model-class=litellm_response"] if options.protocol == "responses" else []),
        *(f"--model={options.litellm_model}", f"--task={options.prompt}"),
    ]
    env = {"MSWEA_GLOBAL_CONFIG_DIR": str(options.state / "mini"), "MSWEA_COST_TRACKING": "ignore_errors"}
    return Launch(args, env)


def _read(trajectory: dict[str, Any], summary: EventSummary) -> None:
    extras = [message.get("extra") or {} for message in trajectory["messages"]]
    status = trajectory["info"]["exit_status"]
    replies = 0
    for at, (message, extra) in enumerate(zip(trajectory["messages"], extras, strict=True)):
        if "actions" in extra or "response" in extra:
            replies += 1
            _count(message.get("usage") or _usage_in(extra.get("response")), summary)
        if "actions" in extra:
            summary.answer = _said(message) or summary.answer
        for offset, action in enumerate(extra.get("actions") or (), 1):
            result = extras[at + offset] if at + offset < len(extras) else {}
            # The command that submits is listed as if it had not run.
            submits = (
                status == "Submitted" and _SUBMIT in action["command"] and result.get("returncode", -1) == -1
            )
            failed = not submits and result.get("returncode") != 0
            output = result.get("raw_output") or (result.get("exception_info") if failed else "")
            step = Step("tool", "bash", {"command": action["command"]}, call_id=action.get("tool_call_id"))
            # The first command starts when the reply has come. The start of a later one is not known.
            step.started = extra.get("timestamp") if offset == 1 else None
            summary.insert(replies, step, output, failed)
    summary.ended = bool(status)
    if status == "Submitted":
        summary.answer = trajectory["info"]["submission"] or summary.answer
    elif status:
        summary.error = ": ".join(filter(None, (status, extras[-1].get("exception_str"))))


def _said(reply: dict[str, Any]) -> str:
    parts = [item for item in reply.get("output") or () if item.get("type") == "message"] or [reply]
    return "".join(text_in(part.get("content")) for part in parts)


def _usage_in(response: Any) -> dict[str, Any]:
    return (response.get("usage") or {}) if isinstance(response, dict) else {}


def _count(usage: dict[str, Any], summary: EventSummary) -> None:
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    summary.count(
        input_tokens=usage.get("prompt_tokens", usage.get("input_tokens")),
        output_tokens=usage.get("completion_tokens", usage.get("output_tokens")),
        cached_tokens=details.get("cached_tokens"),
    )


PRESET = Preset(
    "mini",
    "pip install mini-swe-agent",
    _launch,
    _read,
    protocols=("chat", "responses", "anthropic", "gemini"),
    quiet={"MSWEA_CONFIGURED": "true", **QUIET_LITELLM},
    version_flag="--help",
    trajectory=_TRAJECTORY,
    resumes=False,
)
