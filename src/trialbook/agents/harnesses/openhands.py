"""OpenHands CLI."""

import json
from typing import Any

from trialbook.agents.harnesses.base import QUIET_LITELLM, Launch, Preset, Setting, Transcript, text_in


def _launch(setting: Setting) -> Launch:
    env = {
        "OPENHANDS_PERSISTENCE_DIR": str(setting.state / "openhands"),
        "LLM_MODEL": setting.litellm_model,
        "LLM_BASE_URL": setting.versioned_url,
        "LLM_API_KEY": setting.token,
        # So that its events come in turn with the model's calls, and are not lost at a time-out.
        "PYTHONUNBUFFERED": "1",
    }
    files = {"openhands/mcp.json": json.dumps(setting.mcp.config)} if setting.mcp else {}
    if setting.effort:
        # No flag or variable sets the effort. Stored settings do, and must then name the usual condenser.
        llm = {"model": setting.litellm_model, "reasoning_effort": setting.effort}
        condenser = {"kind": "LLMSummarizingCondenser", "llm": {**llm, "usage_id": "condenser"}}
        agent = {"kind": "Agent", "llm": {**llm, "usage_id": "agent"}, "condenser": condenser}
        files["openhands/agent_settings.json"] = json.dumps(agent)
    args = ["--headless", "--json", "--override-with-envs", f"--task={setting.prompt}"]
    return Launch(args, env, files=files)


def _read(event: dict[str, Any], transcript: Transcript) -> None:
    match event.get("kind"):
        case "ActionEvent" if event["tool_name"] == "finish" and event.get("action"):
            transcript.ended, transcript.answer = True, event["action"]["message"]
        case "ActionEvent":
            action = event.get("action") or {}
            arguments = {key: value for key, value in action.items() if key != "kind" and value is not None}
            transcript.begin(event["tool_call_id"], event["tool_name"], arguments)
            transcript.ended = False
        case "ObservationEvent":
            seen = event["observation"]
            # -1 stands for a command that is still running.
            failed = bool(seen.get("is_error")) or (seen.get("exit_code") or 0) > 0
            transcript.end(event["tool_call_id"], text_in(seen.get("content")), failed)
        case "AgentErrorEvent":
            transcript.end(event["tool_call_id"], event["error"], True)
        case "MessageEvent" if event["source"] == "agent":
            transcript.ended, transcript.answer = True, text_in(event["llm_message"]["content"])
        case "ConversationErrorEvent":
            transcript.ended, transcript.error = True, f"{event['code']}: {event['detail']}"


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
