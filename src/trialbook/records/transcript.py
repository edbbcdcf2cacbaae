"""The transcript of a trial: everything that was said in it, with each message once.

A model call resends the whole history, and an agent may retry, rewrite its history or start a sub-agent. So
the messages form a tree. They are kept in a list in the order in which they were first seen, and each one has
the position of the message that it follows.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

Role = Literal["system", "user", "assistant", "tool"]

#: Of many equal messages only the latest are compared, so that the work for a call does not grow with them.
_MOST_COMPARED = 64
_DEEPEST = 50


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

    __slots__ = ("_alike", "_children", "_continued", "_indexed", "_reply_starts", "messages")

    def __init__(self) -> None:
        self.messages: list[ChatMessage] = []
        #: Where a reply of several messages starts, by the position of its last one.
        self._reply_starts: dict[int, int] = {}
        # These find resent messages. They are filled on demand, since the tool loop never needs them.
        self._alike: dict[Hashable, list[int]] = {}
        self._children: dict[tuple[int | None, Hashable], list[int]] = {}
        self._continued: set[int | None] = set()
        self._indexed = 0

    def copy(self) -> "Transcript":
        """A transcript that can be added to without changing this one."""
        other = Transcript()
        other.messages, other._reply_starts = list(self.messages), dict(self._reply_starts)
        return other

    def add(self, message: ChatMessage, parent: int | None) -> int:
        """Adds a message that is known to be new, and returns its position."""
        message.parent = parent
        self.messages.append(message)
        return len(self.messages) - 1

    def append(self, message: ChatMessage) -> int:
        """Adds a message after the latest one, and returns its position."""
        return self.add(message, len(self.messages) - 1 if self.messages else None)

    def add_reply(self, reply: Sequence[ChatMessage], parent: int | None) -> int:
        """Adds a reply, and returns its last position. It is several messages if the server ran tools."""
        start = len(self.messages)
        for message in reply or [ChatMessage("assistant")]:
            parent = self.add(message, parent)
        if (last := len(self.messages) - 1) > start:
            self._reply_starts[last] = start
        return last

    def reply_ending_at(self, last: int) -> range:
        return range(self._reply_starts.get(last, last), last + 1)

    def add_history(self, history: Iterable[ChatMessage], parent: int | None = None) -> int | None:
        """Adds the messages of a request that were not seen before. Returns its last one's position."""
        path = [] if parent is None else [parent]
        self.extend_path(path, list(history))
        return path[-1] if path else None

    def extend_path(self, path: list[int], history: Sequence[ChatMessage]) -> None:
        """Adds the rest of a request whose start is at the positions in `path`, and appends its positions.

        A message was seen before if it already follows the one before it. A window that slides, a summary or
        a new system prompt puts old messages in a new place, so they are also looked for elsewhere. That
        holds only up to the model's last known message: whatever comes after that is said anew.
        """
        self._index()
        keys = [_identity(message) for message in history]
        turns = (at for at in reversed(range(len(keys))) if history[at].role == "assistant")
        last_known = next((at for at in turns if keys[at] in self._alike), -1)
        used = set(path)
        for at, (message, key) in enumerate(zip(history, keys, strict=True)):
            parent, following = path[-1] if path else None, keys[at + 1] if at + 1 < len(keys) else None
            children = self._children.get((parent, key), ())
            found = self._best(children, message, following, used)
            if at <= last_known and (found is None or (at == last_known and self._forks(found, following))):
                alike = self._alike.get((key, _call_id(message))) or self._alike.get(key) or []
                elsewhere = self._best(alike, message, following, used)
                found = found if elsewhere is None else elsewhere
            if found is None and following is not None:
                found = self._renamed(children, message)
            path.append(self.add(message, parent) if found is None else found)
            used.add(path[-1])

    def _index(self) -> None:
        for position in range(self._indexed, len(self.messages)):
            message = self.messages[position]
            key = _identity(message)
            self._alike.setdefault(key, []).append(position)
            if call_id := _call_id(message):
                self._alike.setdefault((key, call_id), []).append(position)
            self._children.setdefault((message.parent, key), []).append(position)
            self._continued.add(message.parent)
        self._indexed = len(self.messages)

    def _best(
        self, candidates: Sequence[int], message: ChatMessage, following: Hashable, used: set[int]
    ) -> int | None:
        """Picks the latest match, but prefers one that goes on as this history does, or not at all."""
        unused = (at for at in reversed(candidates) if at not in used)
        fitting = [at for at in islice(unused, _MOST_COMPARED) if _same(self.messages[at], message)]
        if len(fitting) > 1:
            fitting.sort(key=lambda at: ((at, following) not in self._children, at in self._continued))
        return fitting[0] if fitting else None

    def _forks(self, position: int, following: Hashable) -> bool:
        return position in self._continued and (position, following) not in self._children

    def _renamed(self, children: Sequence[int], message: ChatMessage) -> int | None:
        """Finds a message whose calls the client has given ids of its own."""
        return next((at for at in reversed(children) if _same_text(self.messages[at], message)), None)


def _identity(message: ChatMessage) -> Hashable:
    """What stays the same when a client resends a message. It may drop reasoning, ids or a comment."""
    if message.tool_calls:
        return tuple((call.name, _frozen(call.arguments)) for call in message.tool_calls)
    files = () if message.role == "assistant" else message.attachments
    return message.role, hash(_text(message)), *((hash(file.data), file.url) for file in files)


def _call_id(message: ChatMessage) -> str | None:
    return message.tool_calls[0].id if message.tool_calls else message.tool_call_id


def _same(known: ChatMessage, resent: ChatMessage) -> bool:
    """Whether two messages with one identity are the same message."""
    pairs = [(a.id, b.id) for a, b in zip(known.tool_calls, resent.tool_calls, strict=True) if a.id and b.id]
    if known.tool_call_id and resent.tool_call_id:
        pairs.append((known.tool_call_id, resent.tool_call_id))
    return all(a == b for a, b in pairs) if pairs else _same_text(known, resent)


def _same_text(known: ChatMessage, resent: ChatMessage) -> bool:
    return not known.tool_calls or _text(resent) in ("", _text(known))


def _text(message: ChatMessage) -> str:
    """Line breaks are left out, because clients split a text into parts and join them in different ways."""
    return (message.content or "").replace("\n", "").strip()


def _frozen(value: Any, depth: int = 0) -> Hashable:
    """A JSON value in a form in which the order of keys does not count, and 1 equals 1.0."""
    if depth > _DEEPEST:
        return None
    if isinstance(value, dict):
        return frozenset((key, _frozen(item, depth + 1)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(_frozen(item, depth + 1) for item in value)
    return value if isinstance(value, str | int | float) else str(value)
