"""How a system and its agent are written."""

import re
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from trialbook.records.errors import suggest
from trialbook.records.secrets import names_a_secret
from trialbook.suite.json_paths import JsonPath
from trialbook.suite.values import Command, Json, JsonObject, Name, Reference, Seconds, Spec, Text

_USE_KEY_ENV = "a key must not stand in a suite. Put it in an environment variable, and name that in key_env."


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.password or any(names_a_secret(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError(_USE_KEY_ENV)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{text}' is not a URL. Write it like http://127.0.0.1:8000/v1")
    return text


def _variable(text: str) -> str:
    # The value is not repeated, because it is likely the key itself.
    if not re.fullmatch(r"[A-Za-z_]\w*", text):
        raise ValueError("this is the name of an environment variable, such as AGENT_KEY, and not the key.")
    return text


def _without_keys(values: dict[str, str]) -> dict[str, str]:
    if secret := next(filter(names_a_secret, values), None):
        raise ValueError(f"'{secret}': {_USE_KEY_ENV}")
    return values


def _header(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a header cannot hold a line break or a control character. Remove it.")
    return text


Variable = Annotated[str, AfterValidator(_variable)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class PythonAgentSpec(Spec):
    python: Reference
    """A plain or async function from the prompt, and optionally the trial's handle, to the answer."""
    key_env: Variable | None = None
    """A variable that must be set before the run. Its value is kept out of the book."""


class HttpAgentSpec(Spec):
    http: Annotated[str, AfterValidator(_url)]
    """The agent's base URL."""
    key_env: Variable | None = None
    """The variable that holds the key, which is sent as a Bearer token."""
    key_header: HeaderName | None = None
    """Send the bare key in this header instead."""
    headers: Annotated[
        dict[HeaderName, Annotated[Text, AfterValidator(_header)]], AfterValidator(_without_keys)
    ] = Field(default_factory=dict)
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


class CommandAgentSpec(Spec):
    command: Command
    """The program and its arguments. Without {prompt} among them, the prompt comes on standard input."""
    key_env: Variable | None = None
    """A variable that must be set before the run. Its value is kept out of the book."""
    env: Annotated[dict[Variable, Text], AfterValidator(_without_keys)] = Field(default_factory=dict)
    """Variables to add to the command's environment."""


class PluginAgentSpec(Spec):
    plugin: Name
    """A kind of agent that an installed package provides."""
    key_env: Variable | None = None
    args: JsonObject = Field(default_factory=dict)
    """Keyword arguments for the plugin."""


AGENT_KINDS = ("python", "http", "command", "plugin")


def _kind(value: Any) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    return next((f"<{kind}>" for kind in AGENT_KINDS if kind in keys), None)


# The tags are in angle brackets so that they can be told from keys in an error's location.
AgentSpec = Annotated[
    Annotated[PythonAgentSpec, Tag("<python>")]
    | Annotated[HttpAgentSpec, Tag("<http>")]
    | Annotated[CommandAgentSpec, Tag("<command>")]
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
