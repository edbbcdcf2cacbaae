"""Keeps a second writer out of a book."""

import fcntl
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

    lock_path = _lock_file(path)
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


def is_being_written(path: Path) -> bool:
    """Whether some process holds the book's lock. A killed run leaves the file, but not the lock.

    The look takes a shared lock for an instant, which a starting run waits out. It makes no file.
    """
    try:
        with _lock_file(path).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _lock_file(path: Path) -> Path:
    return path.absolute().with_name(path.name + ".lock")
