"""Fills placeholders such as {prompt} in a command's arguments or a request's body."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from trialbook.agents.state import Attempt
from trialbook.agents.turns import Turn, as_chat_json, as_one_text
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.suite.systems import SystemSpec

_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_TRIAL_NAMES = (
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
#: Each of these carries the earlier messages.
HISTORY_NAMES = ("messages", "history", "conversation")
TURN_NAMES = (*HISTORY_NAMES, "system_prompt", "conversation_id", "turn")


class Template:
    """A JSON value with placeholders.

    Other braces are left alone, since scripts and JSON are full of them.
    """

    def __init__(
        self, shape: Any, system: SystemSpec, more: Collection[str] = (), *, for_program: bool = False
    ) -> None:
        """`more` names the placeholders whose values the caller gives to `fill`.

        With `for_program`, the shape is a program's arguments or variables, in which no list is spread.
        """
        self._shape = shape
        self._system = system
        self._for_program = for_program
        self._known = known = (*_TRIAL_NAMES, *more)
        self.names = {
            name for text in _texts(shape) for name in _PLACEHOLDER.findall(text) if name in self._in(text)
        }
        for name in sorted(self.names & {"model", "effort"}):
            if getattr(system, name) is None:
                raise TrialbookError(f"{{{name}}} has no value. Give system '{system.name}' a `{name}`.")
        if "base_url" in self.names and system.endpoint is None:
            raise TrialbookError(f"{{base_url}} has no value. Give system '{system.name}' an `endpoint`.")
        for word in shape.values() if isinstance(shape, dict) else shape if isinstance(shape, list) else ():
            alone = _PLACEHOLDER.fullmatch(word) if isinstance(word, str) else None
            if alone and alone[1] not in known:
                raise TrialbookError(f"{word} is not a placeholder. {suggest(alone[1], known)}")

    def fill(self, attempt: Attempt, more: Mapping[str, Any]) -> Any:
        values: dict[str, Any] = {
            "prompt": attempt.prompt,
            "context": attempt.context,
            "tools": list(attempt.tools),
            "task": attempt.task,
            "trial": attempt.trial,
            "model": self._system.model,
            "effort": self._system.effort,
            **more,
        }
        values["mcp_url"] = attempt.mcp.url if attempt.mcp else ""
        values["mcp_config"] = attempt.mcp.config if attempt.mcp else {"mcpServers": {}}
        if attempt.gateway:
            values["base_url"] = attempt.gateway.base_url
        if "workdir" in self.names:
            values["workdir"] = str(attempt.folder.path)
        return self._fill(self._shape, values)

    def _in(self, text: str) -> Collection[str]:
        """Text with a space may be a script or a template, with its own `${turn}` or `{history}`."""
        return _TRIAL_NAMES if len(text.split(maxsplit=1)) > 1 else self._known

    def _fill(self, shape: Any, values: Mapping[str, Any]) -> Any:
        if isinstance(shape, dict):
            # A service that has not handed out a session's id yet expects the key to be missing.
            unset = "{session_id}" if values.get("session_id", "") is None else ()
            return {key: self._fill(item, values) for key, item in shape.items() if item != unset}
        if isinstance(shape, list):
            items: list[Any] = []
            for item in shape:
                spreads = not self._for_program and item in ("{messages}", "{history}")
                items += self._fill(item, values) if spreads else [self._fill(item, values)]
            return items
        if not isinstance(shape, str):
            return shape
        names = self._in(shape)
        if shape[:1] + shape[-1:] == "{}" and shape[1:-1] in names:
            return values[shape[1:-1]]

        def filled(found: re.Match[str]) -> str:
            value = values[found[1]] if found[1] in names else found[0]
            return "" if value is None else as_text(value)

        # All placeholders are filled in one pass, so that braces in a prompt stay text.
        return _PLACEHOLDER.sub(filled, shape)


def turn_values(turn: Turn, used: Collection[str], remembers: bool) -> dict[str, Any]:
    """Returns the values of `{prompt}` and of the `TURN_NAMES` that are `used`.

    `{prompt}` holds whatever the agent neither remembers nor gets in another way, so nothing is dropped.
    """
    values: dict[str, Any] = {"conversation_id": turn.conversation_id, "turn": turn.number}
    if "system_prompt" in used:
        values["system_prompt"], turn = turn.system_prompt, turn.without_system_prompt()
    if "messages" in used or "history" in used:
        values["messages"] = messages = as_chat_json(turn.messages)
        values["history"] = messages[:-1]
    if "conversation" in used:
        values["conversation"] = as_one_text(turn.messages)
    if any(name in used for name in HISTORY_NAMES):
        values["prompt"] = as_one_text(turn.messages[-1:])
    else:
        values["prompt"] = as_one_text(turn.new_messages if remembers else turn.messages)
    return values


def _texts(shape: Any) -> Iterator[str]:
    if isinstance(shape, str):
        yield shape
    elif isinstance(shape, dict | list):
        for item in shape.values() if isinstance(shape, dict) else shape:
            yield from _texts(item)
