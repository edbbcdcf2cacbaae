"""How an agent that is a program is written: any command, or a known harness."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from trialbook.records.errors import suggest
from trialbook.suite.endpoints import EndpointSpec, Environment, Variable
from trialbook.suite.values import Command, Spec, Text

Protocol = Literal["chat", "responses", "anthropic", "gemini"]

PROTOCOL_NAMES: dict[Protocol, str] = {
    "chat": "OpenAI chat completions",
    "responses": "OpenAI responses",
    "anthropic": "Anthropic messages",
    "gemini": "Gemini",
}
#: What each harness speaks, with its first choice first.
HARNESSES: dict[str, tuple[Protocol, ...]] = {
    "claude-code": ("anthropic",),
    "codex": ("responses",),
    "gemini-cli": ("gemini",),
    "mini-swe-agent": ("chat", "responses", "anthropic", "gemini"),
    "openhands": ("chat", "anthropic", "gemini"),
    "pi": ("chat", "responses", "anthropic", "gemini"),
}


class CommandAgentSpec(Spec):
    command: Command
    """The program and its arguments. Without {prompt} among them, the prompt comes on standard input."""
    key_env: Variable | None = None
    """A variable that must be set before the run. The command gets it, and the book does not."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the command's environment."""


def known_harness(name: str) -> str:
    if name not in HARNESSES:
        raise ValueError(f"'{name}' is not a harness preset. {suggest(name, HARNESSES)}")
    return name


class HarnessAgentSpec(Spec):
    harness: Annotated[str, AfterValidator(known_harness), Field(json_schema_extra={"enum": [*HARNESSES]})]
    """The system needs a `model` and an `endpoint`."""
    program: Text | None = None
    """Its executable, where that is not on PATH by the usual name."""
    args: list[Text] = Field(default_factory=list)
    """More arguments for the harness."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to its environment."""
    key_env: Variable | None = None
    """A key that its tools need. The model's key belongs to the `endpoint`."""


def served_by(endpoint: EndpointSpec) -> tuple[Protocol, ...]:
    if endpoint.vendor != "openai":
        return (endpoint.vendor,)
    return (endpoint.api,) if endpoint.api else ("chat", "responses")


def shared_protocol(spoken: tuple[Protocol, ...], endpoint: EndpointSpec) -> Protocol | None:
    return next((protocol for protocol in spoken if protocol in served_by(endpoint)), None)


def mismatch(harness: str, spoken: tuple[Protocol, ...], model: str, endpoints: list[EndpointSpec]) -> str:
    served = dict.fromkeys(protocol for endpoint in endpoints for protocol in served_by(endpoint))
    ours, theirs = (" or ".join(PROTOCOL_NAMES[protocol] for protocol in side) for side in (spoken, served))
    return f"{harness} speaks {ours}, but the endpoint of '{model}' speaks {theirs}."
