"""Keeps a second writer out of a book."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialbook.isolation.forks import kept_from_forks
from trialbook.isolation.locks import take_lock
from trialbook.records.errors import TrialbookError


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """A lock that ends with this process. It is not on the book itself, where SQLite keeps its own."""
    lock_path = path.absolute().with_name(path.name + ".lock")
    with lock_path.open("a") as lock, kept_from_forks(lock.fileno()):
        try:
            take_lock(lock)
            # A writer that just left may have removed the file between our opening and locking it.
            held = os.path.samestat(os.fstat(lock.fileno()), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise TrialbookError(f"{path}: another run is writing this book. Wait for it, or stop it first.")
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)
