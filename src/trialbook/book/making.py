"""Makes a new book, whole or not at all."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from trialbook.book.layout import APPLICATION_ID, FORMAT_VERSION, TABLES, Header
from trialbook.records.errors import TrialbookError


@dataclasses.dataclass(frozen=True, slots=True)
class Contents:
    """What a book holds before its first trial. Systems and tasks are given as their JSON values."""

    header: Header
    systems: Iterable[Mapping[str, Any]]
    tasks: Iterable[Mapping[str, Any]]
    plan: Iterable[tuple[str, str]]


def create(path: Path, contents: Contents) -> None:
    if path.exists():
        raise TrialbookError(
            f"{path} exists, and a book is never overwritten. Name another file, or finish it with --resume."
        )
    # Built aside and then moved, so that a kill never leaves half a book.
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as db:
            db.executescript(
                f"""PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION_ID};
                    PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {TABLES}"""
            )
            _fill(db, contents)
            db.commit()
        # SQLite would replay the log of a deleted book of the same name into this one.
        for ending in ("-wal", "-shm", "-journal"):
            path.with_name(path.name + ending).unlink(missing_ok=True)
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _fill(db: sqlite3.Connection, contents: Contents) -> None:
    put_header(db, contents.header)
    db.executemany(
        "INSERT INTO systems VALUES (?, ?, ?, ?, ?)",
        (
            (s["name"], s.get("model"), s.get("harness"), s.get("effort"), as_json(s))
            for s in contents.systems
        ),
    )
    db.executemany(
        "INSERT INTO tasks VALUES (?, ?)", ((task["id"], as_json(task)) for task in contents.tasks)
    )
    db.executemany("INSERT INTO plan VALUES (?, ?)", contents.plan)


def put_header(db: sqlite3.Connection, header: Header) -> None:
    rows = [(key, json.dumps(value)) for key, value in dataclasses.asdict(header).items()]
    db.executemany("INSERT OR REPLACE INTO header VALUES (?, ?)", rows)


def as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value)
