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
        [sys.executable, "-I", "-S", __file__],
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


if __name__ == "__main__":
    _reap()
