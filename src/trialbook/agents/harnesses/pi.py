"""Pi."""

import json
from typing import Any

from trialbook.agents.harnesses.preset import Launch, Preset, Setting
from trialbook.agents.harnesses.transcript import Transcript, text_in

_APIS = {
    "chat": "openai-completions",
    "responses": "openai-responses",
    "anthropic": "anthropic-messages",
    "gemini": "google-generative-ai",
}


def _launch(setting: Setting) -> Launch:
    model: dict[str, Any] = {"id": setting.model, "reasoning": setting.effort is not None}
    if setting.effort in ("xhigh", "max"):  # Otherwise these become `high`.
        model["thinkingLevelMap"] = {setting.effort: setting.effort}
    provider = {
        "baseUrl": setting.versioned_url,
        "api": _APIS[setting.protocol],
        "apiKey": setting.token,
        "models": [model],
    }
    args = [
        *("--print", "--mode", "json", "--no-session", "--provider", "trialbook", "--model", setting.model),
        *setting.effort_as("--thinking"),
    ]
    files = {"pi/models.json": json.dumps({"providers": {"trialbook": provider}})}
    return Launch(args, {"PI_CODING_AGENT_DIR": str(setting.state / "pi")}, setting.prompt, files)


def _read(event: dict[str, Any], transcript: Transcript) -> None:
    match event.get("type"):
        case "tool_execution_start":
            transcript.begin(event["toolCallId"], event["toolName"], event.get("args"))
        case "tool_execution_end":
            transcript.end(
                event["toolCallId"], text_in(event["result"].get("content")), bool(event.get("isError"))
            )
        # `turn_end` and `agent_end` repeat the messages.
        case "message_end" if event["message"]["role"] == "assistant":
            message = event["message"]
            transcript.answer = text_in(message["content"])
            # It exits with 0 after a model's error. A later reply means that a retry worked.
            failed = message.get("stopReason") in ("error", "aborted")
            transcript.error = (message.get("errorMessage") or message["stopReason"]) if failed else None
            if usage := message.get("usage"):
                transcript.count(
                    input_tokens=usage["input"] + usage["cacheRead"] + usage["cacheWrite"],
                    output_tokens=usage["output"],
                    cached_tokens=usage["cacheRead"],
                )
        case "agent_end":
            transcript.ended = True


PRESET = Preset(
    "pi",
    "npm install -g @earendil-works/pi-coding-agent",
    _launch,
    _read,
    quiet={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    efforts=("off", "minimal", "low", "medium", "high", "xhigh", "max"),
)
