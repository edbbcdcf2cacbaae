"""Keeps a second writer out of a book."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialbook.records.errors import TrialbookError

#: A writer that was just killed may hold its lock for a moment longer.
_WAIT_SECONDS = 0.5


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Holds a lock that ends with this process. It is on a file beside the book, as SQLite locks the book."""
    import filelock  # Commands that only read a book need not import it.

    lock_path = path.absolute().with_name(path.name + ".lock")
    lock = filelock.FileLock(lock_path, thread_local=False)
    try:
        lock.acquire(timeout=_WAIT_SECONDS)
    except filelock.Timeout:
        raise TrialbookError(
            f"{path}: another run is writing this book. Wait for it, or stop it first."
        ) from None
    try:
        yield
    finally:
        lock_path.unlink(missing_ok=True)
        lock.release()
