"""Sends what a user's function prints to its own trial's log."""

import io
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

#: How many characters of its printed output a trial keeps.
LOG_SIZE = 64_000


class Log:
    """The end of a stream of text. It keeps more than `LOG_SIZE`, so that a cut never splits a key."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0
        self._lock = threading.Lock()

    def write(self, text: str) -> None:
        with self._lock:
            self._parts.append(text)
            self._size += len(text) or 1
            if self._size > 4 * LOG_SIZE:
                self._parts = ["".join(self._parts)[-2 * LOG_SIZE :]]
                self._size = 2 * LOG_SIZE

    def text(self) -> str:
        return "".join(self._parts)


current_log: ContextVar[Log | None] = ContextVar("current_log", default=None)


class _RoutedBytes(io.RawIOBase):
    def __init__(self, text: "_Routed") -> None:
        self._text = text

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._text.write(str(data, "utf-8", "replace"))
        return len(data)

    def fileno(self) -> int:
        return self._text.fileno()

    def close(self) -> None:
        pass


class _Routed:
    """Stands in for a standard stream. All trials share it, so none may close or detach it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = getattr(stream, "shared_stream", stream)
        self.buffer = _RoutedBytes(self)

    def write(self, text: str) -> int:
        log = current_log.get()
        if log is None or not isinstance(text, str):
            return self._stream.write(text)
        log.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def fileno(self) -> int:
        return self._stream.fileno()

    def flush(self) -> None:
        if current_log.get() is None:
            self._stream.flush()

    def close(self) -> None:
        pass

    def detach(self) -> _RoutedBytes:
        return self.buffer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def route_prints() -> Iterator[None]:
    """Within the block, code that runs with a `current_log` prints there. Other code prints as before."""
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = _Routed(sys.stdout), _Routed(sys.stderr)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
