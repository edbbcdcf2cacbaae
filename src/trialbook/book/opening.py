"""Opens a book for reading, and refuses what is not one."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from trialbook.book.layout import APPLICATION_ID, FORMAT_VERSION, Header
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Status, Trial, TrialKey

#: Each stored trial's status, and whether it passed. It is `ok` where only a judge failed: the book can
#: mend that, so it is no reason to run the agent again.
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
    """Keys that a later version added are left alone."""
    known = {field.name for field in dataclasses.fields(Header)}
    rows = db.execute("SELECT key, value FROM header")
    try:
        return Header(**{key: json.loads(value) for key, value in rows if key in known})
    except TypeError as error:
        raise ValueError("its header is damaged") from error


def systems_in(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    return {name: json.loads(spec) for name, spec in db.execute("SELECT name, spec FROM systems")}


def id_of(db: sqlite3.Connection, trial: Trial) -> int:
    query = "SELECT id FROM trials WHERE (system, task, trial) = (?, ?, ?) AND NOT replaced"
    return int(db.execute(query, (trial.system, trial.task, trial.trial)).fetchone()[0])


def finished_in(db: sqlite3.Connection) -> Finished:
    rows = db.execute(
        """SELECT system, task, trial,
                  iif(waiting OR status = 'grader_error' AND (
                      SELECT min(judge NOT NULL) FROM criteria WHERE trial_id = trials.id AND met IS NULL),
                      'ok', status),
                  status = 'ok' AND NOT waiting AND NOT EXISTS (
                      SELECT 1 FROM criteria WHERE trial_id = trials.id
                      AND CASE WHEN weight < 0 THEN met ELSE (gate OR weight > 0) AND NOT met END)
           FROM trials WHERE NOT replaced"""
    )
    return {(system, task, trial): (status, bool(passed)) for system, task, trial, status, passed in rows}
