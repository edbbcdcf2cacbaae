"""Ends the process groups of a run that was killed, and so could not end them itself.

This file also runs as that helper process. It reads `+PID` and `-PID` lines, and acts when its input closes.
"""

import atexit
import functools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_MARK = "TRIALBOOK_RUN"
_RUN = os.urandom(12).hex()


def mark() -> dict[str, str]:
    """For a program's environment. It finds one that starts as the run dies, or that leaves its group."""
    _helper()
    return {_MARK: _RUN}


def end_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def watch(leader: int) -> None:
    _tell(b"+%d\n" % leader)


def forget(leader: int) -> None:
    _tell(b"-%d\n" % leader)


def _tell(line: bytes) -> None:
    pipe = _helper().stdin
    if pipe:
        with suppress(BrokenPipeError):
            pipe.write(line)


@functools.cache
def _helper() -> "subprocess.Popen[bytes]":
    helper = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, _RUN],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(lambda: helper.stdin and helper.stdin.close())
    return helper


def _reap() -> None:
    leaders: set[int] = set()
    for line in sys.stdin.buffer:
        (leaders.add if line.startswith(b"+") else leaders.discard)(int(line[1:]))
    for leader in leaders:
        end_group(leader)
    marked = f"{_MARK}={sys.argv[1]}".encode()
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if marked in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)


if __name__ == "__main__":
    _reap()
