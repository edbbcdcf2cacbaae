"""Reads the calls that pass through the gateway into a trial's transcript."""

import re
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any

from trialbook.models.wire import anthropic_messages, gemini, openai_chat, openai_responses
from trialbook.models.wire.base import Json, Reader
from trialbook.models.wire.content import as_id
from trialbook.models.wire.events import data_of
from trialbook.records.recording import Recording
from trialbook.records.trial import Step

#: The reader for each path, by how the path ends. Embeddings and compaction hold no turn of a conversation.
_READERS: dict[str, Reader] = {
    "/completions": openai_chat,
    "/responses": openai_responses,
    "/messages": anthropic_messages,
    "enerateContent": gemini,
}
#: How many conversations of one trial can take turns, and still have only their new messages read.
_MOST_HISTORIES = 8
#: How a tool call starts in each API's events. A model's text cannot match, since its quotes are escaped.
_TOOL_CALL = re.compile(
    rb'"tool_calls":\s*\[\s*\{|"function(?:_call|Call)":\s*\{|"type":\s*"(?:\w*tool_use|\w+_call)"'
)


@dataclass(slots=True, eq=False)
class _History:
    """The latest request of one conversation, against which the next one is compared."""

    #: The positions of its system prompt, or of the reply that it continues.
    start: list[int]
    items: list[Any] = field(default_factory=list)
    #: The positions of the messages that the items became.
    positions: list[int] = field(default_factory=list)
    #: For each request so far, how many items and how many positions it had.
    ends: list[tuple[int, int]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Exchange:
    """A request that was recorded, and waits for its reply."""

    reader: Reader
    #: The position of the request's last message.
    parent: int | None = None
    #: The id of a conversation that the server keeps.
    conversation: str | None = None
    #: Why the request could not be read.
    problem: Exception | None = None


class Recorder:
    """Records one trial's calls. It never raises: a call that cannot be read is noted, and goes on."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._transcript = recording, recording.transcript
        self._histories: deque[_History] = deque(maxlen=_MOST_HISTORIES)
        # The Responses API lets a request refer by id to an earlier response, conversation or item.
        self._ends: dict[str | None, int] = {}
        self._items: dict[str | None, Json] = {}

    def request(self, path: str, body: Any) -> Exchange | None:
        """Records a request's new messages. Returns None for a call that is no part of a conversation."""
        reader = next((reader for end, reader in _READERS.items() if path.endswith(end)), None)
        if reader is None:
            return None
        exchange = Exchange(reader)
        try:
            self._read_request(exchange, _object(body))
        except Exception as error:
            exchange.problem = error
        return exchange

    def reply(self, exchange: Exchange, step: Step, whole: Any) -> None:
        """Records a reply, which is its JSON, or a list of a stream's events as JSON or as they came."""
        self.forget(exchange)
        if exchange.problem:
            self._recording.note_unread(step, "request", exchange.problem)
        try:
            if isinstance(whole, list):
                events = (data_of(event) if isinstance(event, bytes) else event for event in whole)
                whole = exchange.reader.gather([event for event in events if isinstance(event, dict)])
            self._read_reply(exchange, step, _object(whole))
        except Exception as error:
            self._recording.note_unread(step, "reply", error)

    def streaming(self, exchange: Exchange, events: list[bytes]) -> None:
        """Watches a growing stream, because an agent may run a tool call without waiting for the end."""
        self._recording.partial_streams[exchange] = partial(_holds_tool_call, events)

    def forget(self, exchange: Exchange | None) -> None:
        """Stops watching a stream that is whole, or that the agent has seen fail."""
        self._recording.partial_streams.pop(exchange, None)

    def _read_request(self, exchange: Exchange, body: Json) -> None:
        self._recording.tools_offered |= bool(body.get("tools") or body.get("functions"))
        system, items = exchange.reader.read_request(body)
        if not isinstance(items, list):
            raise TypeError("its messages are not a list")
        start: list[int] = []
        self._transcript.extend_path(start, system)
        if exchange.reader is openai_responses:
            kept = body.get("conversation")
            exchange.conversation = as_id(kept.get("id") if isinstance(kept, dict) else kept)
            earlier = self._ends.get(as_id(body.get("previous_response_id")) or exchange.conversation)
            start = start if earlier is None else [earlier]
            items = [self._referred_to(item) for item in items]
        history = self._continued(start, items)
        items_read, _ = history.ends[-1] if history.ends else (0, 0)
        path = start + history.positions
        self._transcript.extend_path(path, exchange.reader.read_messages(items[items_read:]))
        history.items, history.positions = items, path[len(start) :]
        if len(items) > items_read:
            history.ends.append((len(items), len(history.positions)))
        self._histories.appendleft(history)
        exchange.parent = path[-1] if path else None

    def _referred_to(self, item: Json) -> Json:
        if item.get("type") == "item_reference" or item.keys() == {"id"}:
            return self._items.get(item["id"], item)
        return item

    def _continued(self, start: list[int], items: list[Any]) -> _History:
        """Returns what is already known of this request. Comparing JSON is much quicker than reading it."""
        for earlier in self._histories:
            pairs = enumerate(zip(earlier.items, items, strict=False))
            shared = next((at for at, (old, new) in pairs if old != new), min(len(items), len(earlier.items)))
            ends = earlier.ends[: bisect_right(earlier.ends, shared, key=itemgetter(0))]
            if not ends:
                continue
            positions = earlier.positions[: ends[-1][1]]
            # Under another system prompt, only a model's message shows that this is the same conversation.
            messages = self._transcript.messages
            if earlier.start == start or any(messages[each].role == "assistant" for each in positions):
                self._histories.remove(earlier)
                return _History(start, items, positions, ends)
        return _History(start)

    def _read_reply(self, exchange: Exchange, step: Step, whole: Json) -> None:
        step.call_id = as_id(whole.get("id") or whole.get("responseId"))
        choices = exchange.reader.read_choices(whole)
        ends = [self._transcript.add_reply(choice, exchange.parent) for choice in choices]
        self._recording.call_understood = True
        if ends:
            step.message = ends[0]
        if ends and exchange.reader is openai_responses:
            self._ends.update((key, ends[0]) for key in (step.call_id, exchange.conversation) if key)
            self._items.update((as_id(item.get("id")), item) for item in whole["output"])


def _holds_tool_call(events: list[bytes]) -> bool:
    return any(map(_TOOL_CALL.search, events))


def _object(given: Any) -> Json:
    if not isinstance(given, dict):
        raise TypeError("it is not a JSON object")
    return given
