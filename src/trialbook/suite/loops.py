"""How an agent that runs in the built-in tool loop is written."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from trialbook.suite.endpoints import CalledEndpointSpec
from trialbook.suite.values import JsonObject, Text

_HISTORY = "The loop keeps the history."
_SET_ELSEWHERE = {
    "model": "Set `model` on the system.",
    "tools": "List them in the suite's `tools`.",
    "stream": "Set `stream` beside `params`.",
    "n": "The loop takes one reply. Set the suite's `trials` for more.",
    **dict.fromkeys(("system", "instructions"), "Set `system_prompt` beside `params`."),
    **dict.fromkeys(("messages", "input", "previous_response_id", "conversation"), _HISTORY),
}


def _left_to_the_suite(params: dict[str, Any]) -> dict[str, Any]:
    if key := next((key for key in params if key in _SET_ELSEWHERE), None):
        raise ValueError(f"'{key}' cannot be set here. {_SET_ELSEWHERE[key]}")
    return params


Count = Annotated[int, Field(ge=1)]


class LoopAgentSpec(CalledEndpointSpec):
    """A model in the built-in tool loop."""

    system_prompt: Text | None = None
    stream: bool = False
    max_steps: Count = 100
    """Model calls and tool calls in one trial."""
    max_tokens: Count | None = None
    """Output tokens in one reply. By default the endpoint's own limit, or 16,000 for Anthropic."""
    max_result_chars: Annotated[int, Field(ge=100)] = 50_000
    """Characters of a tool's result that the model is shown. A longer one loses its middle."""
    params: Annotated[JsonObject, AfterValidator(_left_to_the_suite)] = Field(default_factory=dict)
    """Added to each request, such as {temperature: 0}. A null removes a key."""
