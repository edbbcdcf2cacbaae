"""Splits a stream of server-sent events, keeping each one's bytes."""

import json
import re
from typing import Any

import msgspec

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
DONE: Any = object()


class EventSplitter:
    def __init__(self) -> None:
        self.rest = b""

    def split(self, chunk: bytes) -> list[bytes]:
        """Returns the events that this chunk completes, each with its closing blank line."""
        # The search resumes where the last one stopped, so that a large event is not scanned many times.
        searched, buffer = max(len(self.rest) - 3, 0), self.rest + chunk
        events, start = [], 0
        for end in _END.finditer(buffer, searched):
            events.append(buffer[start : end.end()])
            start = end.end()
        self.rest = buffer[start:]
        return events


def data_of(event: bytes) -> Any:
    """Returns the event's JSON, `DONE` for OpenAI's last event, or None for anything else."""
    data = b"\n".join([line[5:] for line in event.splitlines() if line[:5] == b"data:"]).strip()
    return DONE if data == b"[DONE]" else parse_json(data) if data else None


def parse_json(data: bytes | bytearray) -> Any:
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        pass
    try:  # The standard parser is slower, but it takes lone surrogates, bad bytes and a byte-order mark.
        return json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
