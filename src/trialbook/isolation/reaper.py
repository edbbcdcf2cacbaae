"""Once this process has ended, however that came, ends those that it started and removes its work folders.

A helper process does that, since a killed run cannot.
"""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: The run's own mark follows, so that a run inside another adds to the outer one's.
_VARIABLE = "TRIALBOOK_RUN_"


class _Helper:
    def __init__(self) -> None:
        self.mark = os.urandom(6).hex()
        self.variable = _VARIABLE + self.mark
        script = Path(__file__).with_name("sweeper.py")
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", script, self.mark, *{tempfile.gettempdir(), "/tmp"}],
            stdin=subprocess.PIPE,
            # It keeps standard error, so whoever reads that to its end has waited for the clean-up.
            stdout=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if not name.startswith(_VARIABLE)},
            bufsize=0,
            start_new_session=True,
        )

    def tell(self, line: bytes) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.write(line)


_helper: _Helper | None = None
_starting = threading.Lock()
_mark_is_due = False
#: A forked child's mark. /proc shows the environment that its parent began with, but its own mappings.
_mappings: list[mmap.mmap] = []


def _started() -> _Helper:
    global _helper
    with _starting:
        _helper = _helper or _Helper()
        return _helper


def mark() -> dict[str, str]:
    """For a program's environment. It finds one that starts as the run dies, or that leaves its group."""
    return {_started().variable: "1"}


def folder_prefix() -> str:
    """For a folder among the temporary files, or in /tmp."""
    return f"trialbook-{_started().mark}-"


def mark_children() -> None:
    """Whatever this process starts or forks, until the end of `marking`, ends with it."""
    global _mark_is_due
    if _mark_is_due:
        os.environ.update(mark())
        _mark_is_due = False


@contextmanager
def marking() -> Iterator[None]:
    """The time in which users' functions run. Nothing is started until one does."""
    global _mark_is_due
    _mark_is_due = True
    try:
        yield
    finally:
        _mark_is_due = False
        if _helper:
            os.environ.pop(_helper.variable, None)


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def watch(leader: int) -> None:
    _started().tell(b"+%d\n" % leader)


def forget(leader: int) -> None:
    _started().tell(b"-%d\n" % leader)


def _in_child() -> None:
    """The helper waits for every copy of its pipe to close, and must not wait for this one."""
    global _helper, _starting
    helper, _helper, _starting = _helper, None, threading.Lock()
    if helper and helper.process.stdin:
        if helper.variable in os.environ and sys.platform == "linux":
            with suppress(OSError), os.fdopen(os.memfd_create(helper.mark), "r+b") as file:
                file.truncate(1)
                _mappings.append(mmap.mmap(file.fileno(), 1))
            helper.tell(b"fork\n")
        helper.process.stdin.close()
        helper.process.returncode = 0  # It is not this process's child.


os.register_at_fork(after_in_child=_in_child)
