"""The book as a SQLite database: its header, and how it is opened for reading."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialbook.book.migration import format_of, present_as_current
from trialbook.book.schema import FORMAT_VERSION
from trialbook.records.book_files import APPLICATION_ID
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, message_from_json, message_to_json
from trialbook.records.trial import Trial

#: An open book. Other packages only pass it to the functions of this one.
Database = sqlite3.Connection

_NO_LOG_FILES = ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY")

#: Columns of `trials` that are also columns of the trial table, and fields of `Trial`.
TABLE_COLUMNS = (
    *("system", "task", "trial", "status", "reward", "objective", "bound"),
    *("steps_total", "steps_correct", "step_rule"),
    *("faults", "agent_faults", "interventions", "seconds", "cost_usd"),
    *("input_tokens", "output_tokens", "cached_tokens", "error"),
)
TRIAL_COLUMNS = (
    *TABLE_COLUMNS,
    "started",
    "answer",
    "traceback",
    "stderr",
    "user_cost_usd",
    "spent_usd",
    "waiting",
)
#: The columns of the trial table that come from the trial's system and task.
SYSTEM_COLUMNS = ("model", "harness", "effort")
TASK_COLUMNS = ("domain", "split", "weight", "cluster", "tags")

#: Lists trials in the suite's order, whatever order they finished in. `{}` takes further conditions.
TRIALS_IN_ORDER = """
    FROM trials t JOIN systems s ON s.name = t.system JOIN tasks k ON k.id = t.task
    WHERE NOT t.replaced {} ORDER BY s.rowid, k.rowid, t.trial
"""


@dataclass(slots=True)
class Header:
    """What was run. Each field is a row of `header`, with its value as JSON."""

    id: str
    name: str
    #: Seconds since 1970, UTC.
    started: float
    trialbook_version: str
    #: The suite's own keys, without its systems and tasks.
    settings: dict[str, Any]
    #: A hash for each part of the suite that a resumed run must find unchanged.
    digests: dict[str, str]
    #: Attempts at each planned pair of system and task.
    trials: int
    #: The flags that narrowed the run.
    selection: dict[str, Any] = field(default_factory=dict)
    #: The fields of `Until`, for a run that draws its tasks at random and stops by a rule.
    until: dict[str, Any] = field(default_factory=dict)
    #: The fields of `Baseline`, for a run against stored trials.
    baseline: dict[str, Any] = field(default_factory=dict)
    #: A hash for each source file of the suite's agents, tools and graders.
    code: dict[str, str] = field(default_factory=dict)
    #: A hash for each of the user's files that this code imports, by its path from the suite's folder.
    imported_code: dict[str, str] = field(default_factory=dict)
    #: For each of those hashes of a Python file, a second one that ignores comments and layout.
    code_syntax: dict[str, str] = field(default_factory=dict)
    #: For a wording's digest that was made from the exact bytes of code, the one that ignores its comments.
    digest_aliases: dict[str, str] = field(default_factory=dict)
    #: A hash of each file or folder that tasks copy to the agent.
    given_files: dict[str, str] = field(default_factory=dict)
    #: The judges whose majority counts.
    panel: list[str] = field(default_factory=list)
    #: The cost of the trials that were cut off, and so are not in the book.
    cut_off_usd: float = 0.0
    #: All that the run has cost, with the trials in flight. It is written as the money is spent.
    spent_usd: float = 0.0
    #: What the judges have cost in a `grade` that has not come to its end.
    grading_usd: float = 0.0
    #: For each system with an `endpoint` whose agent has run, whether any of its trials called it.
    endpoints_called: dict[str, bool] = field(default_factory=dict)
    #: Whether all trials say where a check of steps had nothing to look at, which those of format 1 do not.
    notes_unseen: bool = False
    #: Whether the tool loop's first trials had the defaults for a vendor's own address, as later ones will.
    vendor_defaults: bool = False
    git_commit: str | None = None
    git_dirty: bool | None = None
    #: Warnings for every later reader, by code. The template and the parameters of each that is a `Message`
    #: are stored in the further row `notice_messages`, so that it can be translated.
    notices: dict[str, str] = field(default_factory=dict)

    @property
    def keeps_content(self) -> bool:
        return bool(self.settings.get("keep_content", True))

    @property
    def only_annotates(self) -> bool:
        """Whether this is no run, but a book of annotations on the trials of other files."""
        return bool(self.settings.get("only_annotations"))

    def require_content(self, path: Path, purpose: str) -> None:
        if not self.keeps_content:
            raise TrialbookError(
                f"{path}: its suite has `keep_content: false`, so the book holds no prompts, answers or "
                f"transcripts, and there is nothing to {purpose}. Only a new run without that key has them."
            )


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of the book, even while a run writes it."""
    if not path.is_file():
        raise TrialbookError(f"{path}: there is no such book.")
    try:
        with closing(_connect(path.resolve())) as db:
            db.execute("BEGIN")
            _check_format(db, path)
            present_as_current(db)
            yield db
    except (sqlite3.Error, ValueError) as error:
        raise TrialbookError(f"{path}: cannot be read as a book ({error}).") from error


def _connect(path: Path) -> sqlite3.Connection:
    """SQLite reads a log through a `-shm` file, which it cannot make in a read-only folder.

    Every writer makes that file, so where it is missing, nobody is writing and no lock is needed.
    """
    address = f"{path.as_uri()}?mode=ro"
    db = sqlite3.connect(address, uri=True, timeout=30)
    try:
        db.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        db.close()
        if error.sqlite_errorname == "SQLITE_READONLY_ROLLBACK":
            # A kill while the book was being opened or closed left a journal, which only a writer can undo.
            with closing(sqlite3.connect(path, timeout=30)) as writer:
                writer.execute("PRAGMA schema_version")
            return sqlite3.connect(address, uri=True, timeout=30)
        if error.sqlite_errorname not in _NO_LOG_FILES or Path(f"{path}-shm").exists():
            raise
        logged = Path(f"{path}-wal").exists()
        db = sqlite3.connect(f"{address}&{'vfs=unix-none' if logged else 'immutable=1'}", uri=True)
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then kept in memory.
    return db


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise TrialbookError(f"{path}: this is not a book. `trialbook run` writes books.")
    version = format_of(db)
    if version > FORMAT_VERSION:
        raise TrialbookError(
            f"{path}: this book has format {version}, and this trialbook reads up to format "
            f"{FORMAT_VERSION}. Upgrade trialbook."
        )


def header_of(db: sqlite3.Connection) -> Header:
    """Keys that a later version added are left alone."""
    known = {field.name for field in dataclasses.fields(Header)}
    rows = dict(db.execute("SELECT key, value FROM header"))
    try:
        header = Header(**{key: json.loads(value) for key, value in rows.items() if key in known})
        messages = json.loads(rows.get("notice_messages", "{}"))
        header.notices = {
            code: message_from_json(messages.get(code), text) for code, text in header.notices.items()
        }
        return header
    except (TypeError, AttributeError) as error:
        raise ValueError("its header is damaged") from error


def put_header(db: sqlite3.Connection, header: Header) -> None:
    messages = {code: message_to_json(m) for code, m in header.notices.items() if isinstance(m, Message)}
    values = {**{name: getattr(header, name) for name in header.__slots__}, "notice_messages": messages}
    rows = [(key, json.dumps(value)) for key, value in values.items()]
    db.executemany("INSERT OR REPLACE INTO header VALUES (?, ?)", rows)


def systems_in(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    return {name: json.loads(spec) for name, spec in db.execute("SELECT name, spec FROM systems")}


def planned_tasks(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    """The stored spec of each task that the run set out to try."""
    rows = db.execute("SELECT id, spec FROM tasks WHERE id IN (SELECT task FROM plan)")
    return {task: json.loads(spec) for task, spec in rows}


def id_of(db: sqlite3.Connection, trial: Trial) -> int:
    query = "SELECT id FROM trials WHERE (system, task, trial) = (?, ?, ?) AND NOT replaced"
    return int(db.execute(query, (trial.system, trial.task, trial.trial)).fetchone()[0])
