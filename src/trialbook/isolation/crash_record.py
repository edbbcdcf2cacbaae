"""A file that always tells which trials are running, so that a crash can be traced to one of them.

It is mapped into memory, so updating it takes no system call. It holds the number of slots, the slots, a line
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

from trialbook.isolation.guards import kept_from_forks
from trialbook.records.messages import Message

_COUNT = struct.Struct("Q")
_SLOT = struct.Struct("QQ??6x")
_NOTED_ENDING = re.compile(r"^Ending: (\{.*\})$", re.MULTILINE)
_FATAL_ERROR = re.compile(r"^Fatal Python error: (.*)", re.MULTILINE)
_CRASHED_THREAD = re.compile(r"^Current thread (0x[0-9a-f]+).*\n((?:  .*\n)*)", re.MULTILINE)


@dataclass(slots=True)
class TrialSlot:
    """What the record holds about one running trial."""

    #: A number that stands for the trial. 0 marks a free slot.
    ticket: int
    #: The thread on which one of the user's functions is running for the trial, or 0.
    thread: int = 0
    #: Whether that function is the agent, or a tool that the agent called by itself.
    acting: bool = False
    #: Whether the trial is the only one in its process.
    alone: bool = False
    #: Whether it ran out of time because another trial's async function blocked the shared loop.
    held_up: bool = False
    memory: mmap.mmap | None = None
    offset: int = 0

    def write(self, thread: int = 0, acting: bool = False) -> None:
        if self.memory:
            _SLOT.pack_into(self.memory, self.offset, self.ticket, thread, acting, self.alone)


current_slot: ContextVar[TrialSlot | None] = ContextVar("current_slot", default=None)


class CrashRecord:
    """Hands out the slots of the file. Without `memory`, nothing is recorded."""

    def __init__(self, memory: mmap.mmap | None = None, count: int = 0) -> None:
        self._memory = memory
        self._free = [_COUNT.size + at * _SLOT.size for at in range(count)]

    def start(self, ticket: int, alone: bool) -> TrialSlot:
        slot = TrialSlot(ticket, alone=alone)
        if self._free:
            slot.memory, slot.offset = self._memory, self._free.pop()
            slot.write()
        return slot

    def end(self, slot: TrialSlot) -> None:
        if slot.memory:
            slot.ticket = 0
            slot.write()
            slot.memory = None
            self._free.append(slot.offset)


@dataclass(frozen=True, slots=True)
class CrashReport:
    """The contents of a record that a dead process left behind."""

    #: The trials that were running.
    slots: list[TrialSlot]
    notes: dict[str, Any]
    #: How the process ended. It is empty if the process was killed from outside, or if nobody saw its end.
    cause: str
    #: The thread that crashed, where that is known, and its stack.
    thread: int | None = None
    stack: str | None = None

    @property
    def frozen(self) -> bool:
        """Whether the process was killed for its silence, as told by `cause_of_silence`."""
        return isinstance(self.cause, Message) and "seconds" in self.cause.params


@contextmanager
def keep_crash_record(path: Path, count: int, notes: dict[str, Any]) -> Iterator[CrashRecord]:
    """Keeps a record with `count` slots during the block. On a full disk, the trials run without one."""
    with ExitStack() as stack:
        record = CrashRecord()
        with suppress(OSError):
            size = _COUNT.size + count * _SLOT.size
            path.unlink(missing_ok=True)
            file = stack.enter_context(path.open("a+b", buffering=0))
            stack.callback(path.unlink, missing_ok=True)
            # The slots are written out, since a hole in the file would end the process once the disk is full.
            content = _COUNT.pack(count).ljust(size, b"\0") + json.dumps(notes).encode() + b"\n"
            if file.write(content) == len(content):
                record = CrashRecord(stack.enter_context(mmap.mmap(file.fileno(), size)), count)
                stack.enter_context(kept_from_forks(file.fileno()))
                if not faulthandler.is_enabled():
                    faulthandler.enable(file)
                    stack.callback(faulthandler.disable)
        yield record


def cause_of_exit(code: int) -> Message:
    if code < 0:
        return _crashed_by(str(signal.strsignal(-code)))
    return Message("exited with code {code}", code=code)


def cause_of_silence(seconds: float) -> Message:
    return Message("was stuck for {seconds:g} s in a call that never lets other threads run", seconds=seconds)


def note_ending(path: Path, code: int, silence: float | None) -> None:
    """Adds how the process ended: with this exit code, or killed after so many seconds of `silence`."""
    with suppress(OSError), path.open("a", encoding="utf-8") as file:
        file.write(f"\nEnding: {json.dumps({'code': code, 'silence': silence})}\n")


def read_crash_report(path: Path) -> CrashReport | None:
    try:
        content = path.read_bytes()
        size = _COUNT.size + _COUNT.unpack_from(content)[0] * _SLOT.size
        slots = [TrialSlot(*slot) for slot in _SLOT.iter_unpack(content[_COUNT.size : size]) if slot[0]]
        line, _, appended = content[size:].decode(errors="replace").partition("\n")
        notes = json.loads(line)
    except (OSError, ValueError, struct.error):
        return None
    cause = ""
    if noted := _NOTED_ENDING.search(appended):
        ending = json.loads(noted[1])
        cause = cause_of_silence(ending["silence"]) if ending["silence"] else cause_of_exit(ending["code"])
    elif fatal := _FATAL_ERROR.search(appended):
        cause = _crashed_by(fatal[1])
    crashed = _CRASHED_THREAD.search(appended)
    thread, stack = (int(crashed[1], 16), crashed[2]) if crashed else (None, None)
    return CrashReport(slots, notes, cause, thread, stack)


def _crashed_by(reason: str) -> Message:
    return Message("crashed ({reason})", reason=reason)
