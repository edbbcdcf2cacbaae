"""Takes a file's lock, which a process that was just killed may hold for a moment longer."""

import fcntl
import time
from contextlib import suppress
from typing import IO, Any


def take_lock(file: IO[Any]) -> None:
    """Raises BlockingIOError if another still holds it after half a second."""
    for _ in range(25):
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
