"""Opens a book for reading, and refuses what is not one."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from trialbook.book.layout import APPLICATION_ID, FORMAT_VERSION, Header
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Status, TrialKey

#: Each stored trial's status, and whether it passed.
Finished = dict[TrialKey, tuple[Status, bool]]


def is_book(head: bytes) -> bool:
    """Whether a file that starts with these 100 bytes is a book."""
    return head.startswith(b"SQLite format 3\0") and head[68:72] == APPLICATION_ID.to_bytes(4, "big")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of the book, even while a run writes it."""
    if not path.is_file():
        raise TrialbookError(f"{path}: there is no such book.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            db.execute("BEGIN")
            _check_format(db, path)
            yield db
    except (sqlite3.Error, ValueError) as error:
        raise TrialbookError(f"{path}: cannot be read as a book ({error}).") from error


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise TrialbookError(f"{path}: this is not a book. `trialbook run` writes books.")
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise TrialbookError(
            f"{path}: this book has format {version}, and this trialbook reads up to format "
            f"{FORMAT_VERSION}. Upgrade trialbook."
        )


def header_of(db: sqlite3.Connection) -> Header:
    try:
        return Header(
            **{key: json.loads(value) for key, value in db.execute("SELECT key, value FROM header")}
        )
    except TypeError as error:
        raise ValueError("its header is damaged") from error


def finished_in(db: sqlite3.Connection) -> Finished:
    rows = db.execute(
        """SELECT system, task, trial, status, status = 'ok' AND NOT EXISTS (
               SELECT 1 FROM verdicts WHERE trial_id = trials.id
               AND CASE WHEN weight < 0 THEN met ELSE (gate OR weight > 0) AND NOT met END)
           FROM trials WHERE NOT replaced"""
    )
    return {(system, task, trial): (status, bool(passed)) for system, task, trial, status, passed in rows}
