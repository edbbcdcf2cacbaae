"""The child's side of `supervisor`. In any other process, all but `interrupt` does nothing."""

import atexit
import ctypes
import faulthandler
import io
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

_PR_SET_PDEATHSIG = 1
#: A terminal's Ctrl-C comes twice: directly, and passed on by the supervisor.
_SAME_INTERRUPT = 0.3

_telling: int | None = None
_interrupted = -_SAME_INTERRUPT


def begin(parent: int, telling: int, straying: int) -> None:
    global _telling
    _end_with(parent)
    _telling = telling
    os.set_blocking(telling, False)
    os.register_at_fork(after_in_child=_leave)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _exit_at_once)
    faulthandler.disable()  # The record of flights needs it.
    sys.stdout, sys.stderr = _Results(sys.stdout), _Own(sys.stderr)
    os.dup2(straying, 1)
    os.dup2(straying, 2)
    os.close(straying)


def _exit_at_once(number: int, frame: object) -> None:
    """While there is nothing to clean up. An exception could get lost in an import."""
    os._exit(130)


def is_supervised() -> bool:
    return _telling is not None


def interrupt(number: int, frame: object) -> None:
    """A signal handler that raises KeyboardInterrupt once for each Ctrl-C."""
    global _interrupted
    if time.monotonic() - _interrupted >= _SAME_INTERRUPT:
        _interrupted = time.monotonic()
        raise KeyboardInterrupt


@contextmanager
def running_trials(book: Path, record: Path, patience: float) -> Iterator[None]:
    """An end within the block is a crash. So is a time of `patience` seconds with no `beat`."""
    _tell(json.dumps({"book": str(book), "record": str(record), "patience": patience}))
    if is_supervised():
        # A trial's prompt goes to its log, so nobody would know that it waits for an answer.
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
    try:
        yield
    finally:
        _tell("{}")
        if is_supervised():
            atexit.register(end_multiprocessing)  # The latest runs first.


def beat() -> None:
    _tell("")


def _tell(line: str) -> None:
    if _telling is not None:
        with suppress(OSError):
            os.write(_telling, f"{line}\n".encode())


def _leave() -> None:
    global _telling
    if _telling is not None:
        with suppress(OSError):
            os.close(_telling)
        _telling = None


def end_multiprocessing() -> None:
    """Python would wait at exit for these, which a trial may have left running."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for process in multiprocessing.active_children():
            if not process.daemon:
                process.kill()


def _end_with(parent: int) -> None:
    """So that `kill -9` on the id that the user knows ends the run."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if sys.platform != "linux" or ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)):
        threading.Thread(target=watch, name="trialbook-watch", daemon=True).start()
    elif os.getppid() != parent:
        os._exit(1)


class _Own(io.TextIOWrapper):
    """A standard stream on a descriptor of its own, where users' code can neither flood nor close it."""

    def __init__(self, stream: TextIO | Any) -> None:
        own = os.fdopen(os.dup(stream.fileno()), "wb")
        super().__init__(own, stream.encoding, stream.errors, line_buffering=True)
        self.for_strays = os.fdopen(
            2, "w", buffering=1, encoding=stream.encoding, errors="backslashreplace", closefd=False
        )


class _Results(_Own):
    """Threads that a trial left behind may still print when the results do."""

    def write(self, text: str) -> int:
        if threading.current_thread() is threading.main_thread() and is_supervised():
            return super().write(text)
        return self.for_strays.write(text)
