"""Answers MCP requests with one trial's tools.

Stateless, with plain JSON replies, which is all that tools need. The SDK's own server wants an ASGI host, and
the sandbox has one door, which is the gateway's.
"""

import asyncio
from typing import Any

from trialbook.agents.base import Attempt
from trialbook.agents.offered import OfferedTools
from trialbook.isolation.functions import UserCodeError
from trialbook.models.access import MCP_SERVER
from trialbook.models.wire import ToolCall
from trialbook.records.recording import AgentFailed
from trialbook.records.version import __version__

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")


class McpServer:
    def __init__(self, attempt: Attempt) -> None:
        self.tools = OfferedTools(attempt)
        self._account = attempt.account
        # Tools share the trial's state, and are not written to run side by side.
        self._one_at_a_time = asyncio.Lock()

    async def reply_to(self, message: Any) -> dict[str, Any] | None:
        """None for a notification."""
        if not isinstance(message, dict) or not isinstance(params := message.get("params") or {}, dict):
            return _error(None, -32600, "This is not one JSON-RPC request.")
        if "id" not in message or "method" not in message:
            return None
        result = await self._result(message["method"], params)
        if result is None:
            return _error(message["id"], -32601, "Method not found")
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    async def _result(self, method: Any, params: dict[str, Any]) -> dict[str, Any] | None:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                return {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": MCP_SERVER, "version": __version__},
                }
            case "ping":
                return {}
            case "tools/list":
                offers = self.tools.offers
                return {
                    "tools": [
                        {"name": o.name, "description": o.description, "inputSchema": o.parameters}
                        for o in offers
                    ]
                }
            case "tools/call":
                text, failed = await self._call(str(params.get("name")), params.get("arguments") or {})
                return {"content": [{"type": "text", "text": text}], "isError": failed}
        return None

    async def _call(self, name: str, arguments: Any) -> tuple[str, bool]:
        usable = isinstance(arguments, dict)
        call = ToolCall("", name, arguments if usable else {}, flaw=None if usable else "are not an object.")
        try:
            async with self._one_at_a_time:
                return await self.tools.run(call)
        except UserCodeError as error:
            failure = AgentFailed(f"the tool '{name}': {error.raised}", "infra_error")
        except AgentFailed as error:
            failure = error
        self._account.end(failure)
        return str(failure), True


def _error(request: Any, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request, "error": {"code": code, "message": message}}
