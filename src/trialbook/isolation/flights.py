"""A file that always tells which trials are in flight, so that a crash can be laid to one of them.

It is mapped into memory, so keeping it takes no system call. It holds the number of slots, the slots, a line
of JSON, and then whatever the dying interpreter and its supervisor add.
"""

import faulthandler
import json
import mmap
import re
import signal
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.isolation.forks import kept_from_forks

#: Starts the cause of a process that was ended for its silence.
STUCK = "was stuck"

_COUNT = struct.Struct("Q")
_SLOT = struct.Struct("QQ??6x")
_CRASHED_THREAD = re.compile(r"^Current thread (0x[0-9a-f]+).*\n((?:  .*\n)*)", re.MULTILINE)


@dataclass(slots=True)
class Flight:
    """One trial's slot."""

    #: Names the trial. 0 marks a free slot.
    ticket: int
    #: The thread of the user's function that it is in, or 0.
    thread: int = 0
    #: That function is the agent, or a tool that the agent called by itself.
    acting: bool = False
    #: No other trial runs beside it.
    alone: bool = False
    #: It ran out of time behind another trial's async function, which blocked their loop.
    held_up: bool = False
    slots: mmap.mmap | None = None
    offset: int = 0

    def note(self, thread: int = 0, acting: bool = False) -> None:
        if self.slots:
            _SLOT.pack_into(self.slots, self.offset, self.ticket, thread, acting, self.alone)


current_flight: ContextVar[Flight | None] = ContextVar("current_flight", default=None)


class Flights:
    def __init__(self, slots: mmap.mmap | None = None, count: int = 0) -> None:
        self._slots = slots
        self._free = [_COUNT.size + at * _SLOT.size for at in range(count)]

    def start(self, ticket: int, alone: bool) -> Flight:
        flight = Flight(ticket, alone=alone)
        if self._free:
            flight.slots, flight.offset = self._slots, self._free.pop()
            flight.note()
        return flight

    def end(self, flight: Flight) -> None:
        if flight.slots:
            flight.ticket = 0
            flight.note()
            flight.slots = None
            self._free.append(flight.offset)


@dataclass(frozen=True, slots=True)
class CrashReport:
    """The file of a process that never removed it."""

    flights: list[Flight]
    notes: dict[str, Any]
    #: How it ended. Empty where it was killed from outside, or where nobody saw it.
    cause: str
    #: The thread that crashed, where that is known, and its calls.
    thread: int | None = None
    stack: str | None = None


@contextmanager
def recording_flights(path: Path, count: int, notes: dict[str, Any]) -> Iterator[Flights]:
    """A full disk costs only the record. The book will have its own error to tell."""
    with ExitStack() as stack:
        flights = Flights()
        with suppress(OSError):
            size = _COUNT.size + count * _SLOT.size
            path.unlink(missing_ok=True)
            file = stack.enter_context(path.open("a+b", buffering=0))
            stack.callback(path.unlink, missing_ok=True)
            # Written out, since a hole in the file would end the process once the disk is full.
            content = _COUNT.pack(count).ljust(size, b"\0") + json.dumps(notes).encode() + b"\n"
            if file.write(content) == len(content):
                flights = Flights(stack.enter_context(mmap.mmap(file.fileno(), size)), count)
                stack.enter_context(kept_from_forks(file.fileno()))
                if not faulthandler.is_enabled():
                    faulthandler.enable(file)
                    stack.callback(faulthandler.disable)
        yield flights


def cause_of_exit(code: int) -> str:
    return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def cause_of_silence(seconds: float) -> str:
    return f"{STUCK} for {seconds:g} s in a call that never lets other threads run"


def note_ending(path: Path, cause: str) -> None:
    with suppress(OSError), path.open("a", encoding="utf-8") as file:
        file.write(f"\nEnding: {cause}\n")


def read_crash_report(path: Path) -> CrashReport | None:
    try:
        content = path.read_bytes()
        size = _COUNT.size + _COUNT.unpack_from(content)[0] * _SLOT.size
        flights = [Flight(*slot) for slot in _SLOT.iter_unpack(content[_COUNT.size : size]) if slot[0]]
        line, _, account = content[size:].decode(errors="replace").partition("\n")
        notes = json.loads(line)
    except (OSError, ValueError, struct.error):
        return None
    ending = re.findall(r"^Ending: (.*)", account, re.MULTILINE)
    fatal = [f"crashed ({said})" for said in re.findall(r"^Fatal Python error: (.*)", account, re.MULTILINE)]
    crashed = _CRASHED_THREAD.search(account)
    thread, stack = (int(crashed[1], 16), crashed[2]) if crashed else (None, None)
    return CrashReport(flights, notes, [*ending, *fatal, ""][0], thread, stack)
