"""How one trial's agent reaches its model and its tools through the gateway."""

from dataclasses import dataclass
from pathlib import Path

from trialbook.suite.endpoints import Vendor

#: The name under which an agent sees the trial's MCP server.
MCP_SERVER = "trialbook"

#: The variables in which each vendor's own client looks for its URL and its key.
VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
}


@dataclass(frozen=True, slots=True)
class GatewayAccess:
    vendor: Vendor
    #: The gateway listens on this port of 127.0.0.1, and on this Unix socket for sandboxes with no network.
    port: int
    socket: Path
    #: The agent uses this in place of the key. It is valid for this trial alone.
    token: str

    @property
    def base_url(self) -> str:
        """The gateway's URL, in the form that the vendor's own client takes."""
        return f"http://127.0.0.1:{self.port}{'/v1' if self.vendor == 'openai' else ''}"

    def environment(self) -> dict[str, str]:
        """Returns the variables that point the vendor's own client at the gateway."""
        url, key = VARIABLES[self.vendor]
        return {url: self.base_url, key: self.token}


@dataclass(frozen=True, slots=True)
class ToolAccess:
    """How an agent reaches its trial's MCP server."""

    port: int
    socket: Path
    token: str
    #: The tools' names, as the server lists them.
    names: tuple[str, ...]

    @property
    def url(self) -> str:
        """The server's URL. The token is in its path, so that a client needs nothing else."""
        return f"http://127.0.0.1:{self.port}/mcp/{self.token}"

    @property
    def config(self) -> dict[str, object]:
        """The server as an `mcpServers` document, which many agents read."""
        return {"mcpServers": {MCP_SERVER: {"type": "http", "url": self.url}}}
