"""Ends the processes that a run started and removes its work folders, however the run itself ends.

A killed run cannot clean up, so a helper process does: see `cleanup_process`. It knows the run's processes
and folders by a random mark in their environments and names.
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

#: The mark is part of the variable's name, so that a run inside another run keeps the outer one's mark too.
_VARIABLE = "TRIALBOOK_RUN_"


class _Helper:
    def __init__(self) -> None:
        self.mark = os.urandom(6).hex()
        self.variable = _VARIABLE + self.mark
        module = "trialbook.isolation.cleanup_process"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, self.mark, *{tempfile.gettempdir(), "/tmp"}],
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
#: A memory mapping marks a forked child, as /proc shows only the environment that its parent began with.
_mappings: list[mmap.mmap] = []


def _started() -> _Helper:
    global _helper
    with _starting:
        _helper = _helper or _Helper()
        return _helper


def mark() -> dict[str, str]:
    """Returns the variable by which the helper finds a program, even one that leaves its process group."""
    return {_started().variable: "1"}


def folder_prefix() -> str:
    """Returns the prefix of the temporary folders that the helper removes."""
    return f"trialbook-{_started().mark}-"


def mark_children() -> None:
    """Whatever this process starts or forks, until the end of `marking`, ends with it."""
    global _mark_is_due
    if _mark_is_due:
        os.environ.update(mark())
        _mark_is_due = False


@contextmanager
def marking() -> Iterator[None]:
    """Surrounds the time in which users' functions run. The helper starts only when the first one does."""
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


def _after_fork_in_child() -> None:
    """Marks a forked child, and closes its copy of the pipe, as the helper waits for all to close."""
    global _helper, _starting
    helper, _helper, _starting = _helper, None, threading.Lock()
    if helper and helper.process.stdin:
        if helper.variable in os.environ and sys.platform == "linux":
            with suppress(OSError), os.fdopen(os.memfd_create(helper.mark), "r+b") as file:
                file.truncate(1)
                _mappings.append(mmap.mmap(file.fileno(), 1))
            helper.tell(b"fork\n")
        helper.process.stdin.close()
        helper.process.returncode = 0  # The helper is not this process's child, so it cannot be waited for.


os.register_at_fork(after_in_child=_after_fork_in_child)
