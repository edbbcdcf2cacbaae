"""Fills placeholders such as {prompt} in a command's arguments or a request's body."""

import re
from collections.abc import Mapping
from typing import Any

from trialbook.agents.state import Attempt
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.suite.systems import SystemSpec

_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_NAMES = (
    "prompt",
    "context",
    "tools",
    "task",
    "trial",
    "model",
    "effort",
    "workdir",
    "base_url",
    "mcp_url",
    "mcp_config",
)


class Template:
    """A JSON value with placeholders.

    Other braces are left alone, since scripts and JSON are full of them.
    """

    def __init__(self, shape: Any, system: SystemSpec) -> None:
        self._shape = shape
        self._system = system
        self.names = set(_PLACEHOLDER.findall(as_text(shape))) & set(_NAMES)
        for name in sorted(self.names & {"model", "effort"}):
            if getattr(system, name) is None:
                raise TrialbookError(f"{{{name}}} has no value. Give system '{system.name}' a `{name}`.")
        if "base_url" in self.names and system.endpoint is None:
            raise TrialbookError(f"{{base_url}} has no value. Give system '{system.name}' an `endpoint`.")
        for word in shape.values() if isinstance(shape, dict) else shape if isinstance(shape, list) else ():
            alone = _PLACEHOLDER.fullmatch(word) if isinstance(word, str) else None
            if alone and alone[1] not in _NAMES:
                raise TrialbookError(f"{word} is not a placeholder. {suggest(alone[1], _NAMES)}")

    def fill(self, attempt: Attempt) -> Any:
        values: dict[str, Any] = {
            "prompt": attempt.prompt,
            "context": attempt.context,
            "tools": list(attempt.tools),
            "task": attempt.task,
            "trial": attempt.trial,
            "model": self._system.model,
            "effort": self._system.effort,
        }
        values["mcp_url"] = attempt.mcp.url if attempt.mcp else ""
        values["mcp_config"] = attempt.mcp.config if attempt.mcp else {"mcpServers": {}}
        if attempt.gateway:
            values["base_url"] = attempt.gateway.base_url
        if "workdir" in self.names:
            values["workdir"] = str(attempt.folder.path)
        return _fill(self._shape, values)


def _fill(shape: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(shape, dict):
        return {key: _fill(item, values) for key, item in shape.items()}
    if isinstance(shape, list):
        return [_fill(item, values) for item in shape]
    if not isinstance(shape, str):
        return shape
    if shape[:1] + shape[-1:] == "{}" and shape[1:-1] in values:
        return values[shape[1:-1]]
    # All placeholders are filled in one pass, so that braces in a prompt stay text.
    return _PLACEHOLDER.sub(lambda found: as_text(values.get(found[1], found[0])), shape)
