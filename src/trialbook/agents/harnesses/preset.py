"""What a preset consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialbook.agents.harnesses.transcript import Transcript
from trialbook.models.access import ToolAccess
from trialbook.suite.commands import Protocol

#: LiteLLM fetches these tables at its start unless told to use its own copies.
QUIET_LITELLM = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}


@dataclass(frozen=True, slots=True)
class Setting:
    """What one trial's harness is told."""

    prompt: str
    model: str
    effort: str | None
    protocol: Protocol
    #: The gateway, in the form that the vendor's own client takes, and the token that stands in for the key.
    base_url: str
    token: str
    #: An empty folder outside the work folder, so that the user's own settings play no part.
    state: Path
    confined: bool
    #: All that the endpoint speaks, and what the preset's `catalogue` printed.
    served: tuple[Protocol, ...]
    catalogue: str
    #: The trial's MCP server, where it has one.
    mcp: ToolAccess | None = None

    @property
    def versioned_url(self) -> str:
        """For clients that want Gemini's version in the base URL."""
        return f"{self.base_url}/v1beta" if self.protocol == "gemini" else self.base_url

    @property
    def litellm_model(self) -> str:
        return f"{self.protocol if self.protocol in ('anthropic', 'gemini') else 'openai'}/{self.model}"

    def effort_as(self, flag: str) -> list[str]:
        return [flag, self.effort] if self.effort else []


@dataclass(frozen=True, slots=True)
class Launch:
    args: list[str]
    env: Mapping[str, str]
    stdin: str = ""
    #: Text to put in the state folder, by name.
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Preset:
    program: str
    #: The command that installs it.
    install: str
    launch: Callable[[Setting], Launch]
    #: Takes one event.
    read: Callable[[dict[str, Any], Transcript], None]
    #: Variables that turn off telemetry and update checks.
    quiet: Mapping[str, str] = field(default_factory=dict)
    #: The levels that it takes, where it would not refuse another by itself.
    efforts: tuple[str, ...] | None = None
    version_flag: str = "--version"
    #: Arguments and variables with which it lists the models that it knows.
    catalogue: tuple[list[str], Mapping[str, str]] | None = None
    #: A JSON file in the state folder that is read as one event, for a harness that prints none.
    trajectory: str | None = None
    #: What its events put before the name of one of the trial's tools. None where it takes no MCP server.
    mcp_prefix: str | None = None
