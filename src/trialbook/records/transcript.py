"""The transcript of a trial: everything that was said in it, with each message once.

A model call resends the whole history, and an agent may retry, rewrite its history or start a sub-agent. So
the messages form a tree. They are kept in a list in the order in which they were first seen, and each one has
the position of the message that it follows.
"""

import json
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or another file in a message."""

    #: The media type, such as `image/png`.
    type: str
    name: str | None = None
    #: None if the message only refers to the file, or if its content was not kept.
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The attachment as a JSON object, with the number of its bytes in place of them."""
        size = None if self.data is None else len(self.data)
        return {"type": self.type, "name": self.name, "bytes": size, "url": self.url}


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A model's request to call a tool."""

    #: None where the API or the log gives calls no id.
    id: str | None
    name: str
    #: A JSON value. Arguments that came as JSON text are parsed, and stay text only if they are not JSON.
    arguments: Any = None


@dataclass(slots=True)
class ChatMessage:
    """One turn of a transcript. Each tool result is a message of its own, with the role `tool`."""

    role: Role
    content: str | None = None
    reasoning: str | None = None
    attachments: tuple[Attachment, ...] = ()
    tool_calls: tuple[ToolUse, ...] = ()
    #: For a tool result: the id of its call, and whether the result is marked as an error.
    tool_call_id: str | None = None
    is_error: bool = False
    #: The position of the message that this one follows. None for the first of a conversation.
    parent: int | None = None


class Transcript:
    """Builds a trial's list of messages."""

    __slots__ = ("_known", "messages")

    def __init__(self) -> None:
        self.messages: list[ChatMessage] = []
        self._known: dict[Hashable, int] = {}

    def add(self, message: ChatMessage, parent: int | None) -> int:
        """Adds a message that is known to be new, and returns its position."""
        message.parent = parent
        self.messages.append(message)
        self._known[parent, _identity(message)] = len(self.messages) - 1
        return len(self.messages) - 1

    def append(self, message: ChatMessage) -> int:
        """Adds a message after the latest one, and returns its position."""
        return self.add(message, len(self.messages) - 1 if self.messages else None)

    def add_history(self, history: Iterable[ChatMessage], parent: int | None = None) -> int | None:
        """Adds the messages of a request that were not seen before. Returns its last one's position."""
        for message in history:
            known = self._known.get((parent, _identity(message)))
            parent = self.add(message, parent) if known is None else known
        return parent


def _identity(message: ChatMessage) -> Hashable:
    """What stays the same when a client resends a message. Many leave out its reasoning."""
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    return (
        message.role,
        message.content or "",
        json.dumps(calls, sort_keys=True) if calls else "",
        message.tool_call_id,
        message.attachments,
    )
