"""Runs the `run` command in a child process, and resumes it if a user's code brings that process down.

The parent also ends a child whose interpreter is stuck, and limits what users' code writes to descriptors
1 and 2. It forks before anything large is imported or any thread starts, so it costs next to nothing.
"""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from trialbook.isolation import supervised

_STRAY_MIB = 8
_PASSED_ON = (signal.SIGINT, signal.SIGTERM)
_TICK = 0.25
#: How long the clean-up after a child may take.
_LAST_WAIT = 3.0
_STOPPED_EARLY = 3


def supervise() -> None:
    """Returns only in a child. After a crash that is a new one, with `--resume` added to `sys.argv`."""
    _open_closed_streams()
    while True:
        (news, telling), (strays, straying) = os.pipe(), os.pipe()
        parent = os.getpid()
        signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)  # Until each side has its handlers.
        if not (pid := os.fork()):
            os.close(news)
            os.close(strays)
            supervised.begin(parent, telling, straying)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)
            return
        os.close(telling)
        os.close(straying)
        child = _Child(pid, news, strays)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)
        code = child.wait()
        if not child.run or child.interrupted:
            _exit_as(code)
        _prepare_resume(child, code)


def _open_closed_streams() -> None:
    """Or a pipe or the book would get a standard stream's descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def _prepare_resume(child: "_Child", code: int) -> None:
    from trialbook.isolation.flights import cause_of_exit, cause_of_silence, note_ending, read_crash_report

    time.sleep(_TICK)  # Whoever killed the child from outside may be about to kill its parent.
    if child.interrupted:
        _exit_as(130)
    record, book = Path(child.run["record"]), child.run["book"]
    cause = cause_of_silence(child.run["patience"]) if child.stuck else cause_of_exit(code)
    note_ending(record, cause)
    crash = read_crash_report(record)
    if not (crash and crash.flights and crash.cause):
        _write(
            f"error: trialbook's process {cause}. The finished trials are in {book}. Go on with --resume.\n"
        )
        _exit_as(_STOPPED_EARLY)
    _write(f"note: trialbook's process {cause}. The run goes on in a new one.\n")
    sys.argv[2:2] = ["--resume", "--book", book]


class _Child:
    def __init__(self, pid: int, news: int, strays: int) -> None:
        self._pid, self._news, self._strays = pid, news, strays
        self._open = [news, strays]
        self._unread = b""
        self._stray_bytes = 0
        self._silence = 0.0
        self._ended = False
        #: What it told of the trials that it is running. Empty before and after them.
        self.run: dict[str, Any] = {}
        self.interrupted = self.stuck = False
        for number in _PASSED_ON:
            signal.signal(number, self._pass_on)

    def _pass_on(self, number: int, frame: object) -> None:
        self.interrupted = True
        if not self._ended:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def wait(self) -> int:
        while not (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            # A closed pipe means that the end is near.
            self._listen(_TICK if self._news in self._open else 0.002)
            # After Ctrl-C, nobody wants to wait long for a process that cannot hear it.
            if self.run and self._silence > (_LAST_WAIT if self.interrupted else self.run["patience"]):
                self.stuck = not self.interrupted
                os.kill(self._pid, signal.SIGKILL)
        self._ended = True
        deadline = time.monotonic() + _LAST_WAIT
        while self._open and time.monotonic() < deadline:
            self._listen(_TICK)
        for descriptor in self._open:
            os.close(descriptor)
        code = os.waitstatus_to_exitcode(ended[1])
        return 130 if self.interrupted and code == -signal.SIGKILL else code

    def _listen(self, seconds: float) -> None:
        began = time.monotonic()
        ready, _, _ = select.select(self._open, [], [], seconds)
        # Time in which both were suspended, as by Ctrl-Z, is no silence of the child's.
        self._silence += min(time.monotonic() - began, 2 * _TICK)
        for descriptor in ready:
            if not (data := os.read(descriptor, 2**16)):
                self._open.remove(descriptor)
                os.close(descriptor)
            elif descriptor == self._strays:
                self._show(data)
            else:
                self._silence = 0.0
                *lines, self._unread = (self._unread + data).split(b"\n")
                for line in filter(None, lines):
                    self.run = json.loads(line)

    def _show(self, data: bytes) -> None:
        room = _STRAY_MIB * 2**20 - self._stray_bytes
        self._stray_bytes += len(data)
        if room < 0:
            time.sleep(0.001)  # Or a flood would take a whole core from the trials.
            self._silence += 0.001
            return
        _write(data[:room])
        if len(data) > room:
            _write(f"\nnote: The suite's code has written {_STRAY_MIB} MiB here. The rest is not shown.\n")


def _write(text: str | bytes) -> None:
    data = os.fsencode(text)
    with suppress(OSError):
        while data:
            data = data[os.write(2, data) :]


def _exit_as(code: int) -> NoReturn:
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)
