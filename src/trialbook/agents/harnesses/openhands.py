"""The preset for OpenHands CLI."""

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


def _launch(options: LaunchOptions) -> Launch:
    env = {
        "OPENHANDS_PERSISTENCE_DIR": str(options.state / "openhands"),
        "LLM_MODEL": options.litellm_model,
        "LLM_BASE_URL": options.versioned_url,
        "LLM_API_KEY": options.token,
        # This keeps its events in order with the model's calls, and saves them at a time-out.
        "PYTHONUNBUFFERED": "1",
    }
    files = {"openhands/mcp.json": json.dumps(options.mcp.config)} if options.mcp else {}
    if options.effort:
        # Only stored settings can set the effort, and they must then name the usual condenser too.
        llm = {"model": options.litellm_model, "reasoning_effort": options.effort}
        condenser = {"kind": "LLMSummarizingCondenser", "llm": {**llm, "usage_id": "condenser"}}
        agent = {"kind": "Agent", "llm": {**llm, "usage_id": "agent"}, "condenser": condenser}
        files["openhands/agent_settings.json"] = json.dumps(agent)
    args = ["--headless", "--json", "--override-with-envs", f"--task={options.prompt}"]
    args += ["--resume", "--last"] if options.resumes else []
    return Launch(args, env, files=files)


def _read(event: dict[str, Any], summary: EventSummary) -> None:
    match event.get("kind"):
        case "ActionEvent" if event["tool_name"] == "finish" and event.get("action"):
            summary.ended, summary.answer = True, event["action"]["message"]
        case "ActionEvent":
            action = event.get("action") or {}
            arguments = {key: value for key, value in action.items() if key != "kind" and value is not None}
            summary.begin(event["tool_call_id"], event["tool_name"], arguments)
            summary.ended = False
        case "ObservationEvent":
            seen = event["observation"]
            # -1 stands for a command that is still running.
            failed = bool(seen.get("is_error")) or (seen.get("exit_code") or 0) > 0
            summary.end(event["tool_call_id"], text_in(seen.get("content")), failed)
        case "AgentErrorEvent":
            summary.end(event["tool_call_id"], event["error"], True)
        case "MessageEvent" if event["source"] == "agent":
            summary.ended, summary.answer = True, text_in(event["llm_message"]["content"])
        case "ConversationErrorEvent":
            summary.ended, summary.error = True, f"{event['code']}: {event['detail']}"


PRESET = Preset(
    "openhands",
    "uv tool install --python 3.12 openhands",
    _launch,
    _read,
    protocols=("chat", "anthropic", "gemini"),
    quiet={"OPENHANDS_SUPPRESS_BANNER": "1", **QUIET_LITELLM, "DO_NOT_TRACK": "1"},
    efforts=("none", "low", "medium", "high", "xhigh"),
    mcp_prefix="",
)
