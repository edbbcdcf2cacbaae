"""How a system and its agent are written."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from trialbook.records.errors import suggest
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.endpoints import EndpointSpec, HeaderName, Headers, Url, Variable
from trialbook.suite.json_paths import JsonPath
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.values import Json, JsonObject, Name, Reference, Seconds, Spec


class PythonAgentSpec(Spec):
    python: Reference
    """A plain or async function from the prompt, and optionally the trial's handle, to the answer."""
    key_env: Variable | None = None
    """A variable that must be set before the run. Its value is kept out of the book."""


class HttpAgentSpec(Spec):
    http: Url
    """The agent's base URL."""
    key_env: Variable | None = None
    """The variable that holds the key, which is sent as a Bearer token."""
    key_header: HeaderName | None = None
    """Send the bare key in this header instead."""
    headers: Headers = Field(default_factory=dict)
    path: str | None = None
    """Added to the URL. By default /agent/execute, or /agent/cot-execute with `steps`."""
    body: Json = None
    """The request, with {prompt}, {context}, {tools}, {task}, {trial}, {model} and {effort} filled in."""
    answer: JsonPath | None = None
    """Where the reply holds the answer. By default result, output, answer or response."""
    steps: bool = False
    """Record the reply's `steps`."""
    tries: Annotated[int, Field(ge=1)] = 3
    backoff: Annotated[float, Field(ge=0)] = 0.5
    """Seconds before the second try. Each later wait doubles."""
    request_timeout: Seconds | None = None
    """Seconds for one request. By default, all the time that the trial has left."""
    retry_timeouts: bool = False
    """Try again after `request_timeout`. A second start can repeat the agent's side effects."""

    @model_validator(mode="after")
    def _settings_have_effect(self) -> Self:
        if self.retry_timeouts and self.request_timeout is None:
            raise ValueError("retry_timeouts leaves no time to try again. Set request_timeout too.")
        if self.key_header and not self.key_env:
            raise ValueError("key_header has no key to send. Set key_env too.")
        return self


class PluginAgentSpec(Spec):
    plugin: Name
    """A kind of agent that an installed package provides."""
    key_env: Variable | None = None
    args: JsonObject = Field(default_factory=dict)
    """Keyword arguments for the plugin."""


AGENT_KINDS = ("python", "http", "command", "harness", "openai", "anthropic", "plugin")


def _kind(value: Any) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    kind = next((kind for kind in AGENT_KINDS if kind in keys), None)
    return kind and ("<openai>" if kind == "anthropic" else f"<{kind}>")


# The tags are in angle brackets so that they can be told from keys in an error's location.
AgentSpec = Annotated[
    Annotated[PythonAgentSpec, Tag("<python>")]
    | Annotated[HttpAgentSpec, Tag("<http>")]
    | Annotated[CommandAgentSpec, Tag("<command>")]
    | Annotated[HarnessAgentSpec, Tag("<harness>")]
    | Annotated[LoopAgentSpec, Tag("<openai>")]
    | Annotated[PluginAgentSpec, Tag("<plugin>")],
    Discriminator(_kind),
]


def explain_unknown_kind(value: Any) -> str:
    if isinstance(value, dict) and value:
        first = str(next(iter(value)))
        return f"'{first}' is not a kind of agent. {suggest(first, AGENT_KINDS)}"
    return f'an agent is a mapping such as {{python: "my_agent:solve"}}. Kinds: {", ".join(AGENT_KINDS)}.'


class SystemSpec(Spec):
    """What is measured: a model, in a harness, at an effort level."""

    name: Name
    agent: AgentSpec
    model: Name | None = None
    harness: Name | None = None
    effort: Name | None = None
    endpoint: EndpointSpec | None = None
    """The model's endpoint, for an agent with its own client. The agent reaches it through the gateway."""
