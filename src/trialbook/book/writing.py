"""Creates and writes a book. It has one writer at a time, and each trial is stored whole or not at all."""

import dataclasses
import json
import operator
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from trialbook.book import no_content
from trialbook.book.closing import draft_of, fold_into_one_file, remove_logs
from trialbook.book.database import (
    TRIAL_COLUMNS,
    Header,
    header_of,
    id_of,
    put_header,
    reading,
)
from trialbook.book.details import add_details, add_step_findings
from trialbook.book.lock import only_writer
from trialbook.book.migration import format_of, migrate, present_as_current
from trialbook.book.schema import FORMAT_VERSION, PAGE_SIZE, TABLES
from trialbook.book.verdicts import Finished, finished_in
from trialbook.records.book_files import APPLICATION_ID
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Trial, Verdict

_ADD_TRIAL = f"INSERT INTO trials (unkept, {', '.join(TRIAL_COLUMNS)}) VALUES (?{', ?' * len(TRIAL_COLUMNS)})"
_trial_values = operator.attrgetter(*TRIAL_COLUMNS)
#: The columns that grading again may change.
_GRADED = (
    *("status", "error", "traceback", "waiting", "spent_usd"),
    *("reward", "objective", "bound", "steps_total", "steps_correct", "step_rule"),
)
_UPDATE_TRIAL = f"UPDATE trials SET {', '.join(f'{name} = ?' for name in _GRADED)} WHERE id = ?"
#: The log is copied into the book, which waits for the disk, each time that it has grown to this size.
_LOG_BYTES = 4 << 20
#: Two sums of the same costs may differ by this much.
_ROUNDING_USD = 1e-10

# This adapter changes nothing. Without it, sqlite3 would search for one at each of a trial's many nulls.
sqlite3.register_adapter(type(None), lambda null: null)


@dataclasses.dataclass(frozen=True, slots=True)
class Contents:
    """What a book holds before its first trial. Systems and tasks are given as their JSON values."""

    header: Header
    systems: Iterable[Mapping[str, Any]]
    tasks: Iterable[Mapping[str, Any]]
    plan: Iterable[tuple[str, str]]


class BookWriteError(TrialbookError):
    """Nothing more could be written to the book. What it already holds is safe."""


class BookWriter:
    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path = path
        self.header = header_of(db)
        #: For the reading functions of this package. Every change goes through a method.
        self.db = db
        self._wordings: dict[str, int] = {}
        self._bare = not self.header.keeps_content
        self._outdated = format_of(db) < FORMAT_VERSION

    def finished(self) -> Finished:
        return finished_in(self.db)

    def waiting(self) -> int:
        """How many of the stored trials await a judge."""
        return int(self.db.execute("SELECT total(waiting) FROM trials WHERE NOT replaced").fetchone()[0])

    def add_all(self, trials: Iterable[tuple[Trial, bool]]) -> list[int]:
        """Stores all of the trials or none, and returns their ids.

        Each comes with whether it replaces an earlier attempt, which then stays, uncounted.
        """
        with self.changing():
            return [self.add_trial(trial, replace) for trial, replace in trials]

    def regrade(self, trial: Trial, given: Iterable[Verdict] = ()) -> None:
        """Stores which verdicts now count in the trial, and adds those just given to all the earlier ones."""
        if self._bare:
            trial, given = no_content.bare_trial(trial), map(no_content.bare_verdict, given)
        with self.changing() as db:
            trial_id = id_of(db, trial)
            db.execute(_UPDATE_TRIAL, (*(getattr(trial, name) for name in _GRADED), trial_id))
            db.execute("DELETE FROM criteria WHERE trial_id = ?", (trial_id,))
            self._add_criteria(trial_id, trial.verdicts)
            self._append_verdicts(trial_id, given)

    def give_up_waiting(self) -> None:
        """Sets aside the trials that await a judge, so that they run again. What they cost still counts."""
        with self.changing() as db:
            db.execute("UPDATE trials SET replaced = 1 WHERE waiting")

    def revise_step_findings(self, trial_id: int, trial: Trial) -> None:
        """Stores the trial's `unseen` and `missed_gates` under a corrected rubric."""
        with self.changing() as db:
            add_step_findings(db, trial_id, trial)

    def add_labels(self, labels: Iterable[tuple[int, Verdict]]) -> None:
        """People's verdicts, each with its trial's id. All are stored, or none."""
        with self.changing():
            for trial_id, verdict in labels:
                self._append_verdicts(trial_id, [verdict])

    def add_judges(self, specs: Mapping[str, Mapping[str, Any]]) -> None:
        if self._bare:
            specs = {name: no_content.only(no_content.JUDGE_KEYS, spec) for name, spec in specs.items()}
        with self.changing() as db:
            rows = [(name, spec["model"], as_json(spec)) for name, spec in specs.items()]
            db.executemany("INSERT OR REPLACE INTO judges VALUES (?, ?, ?)", rows)

    def add_sample(self, seed: int, population: int, trial_ids: Iterable[int]) -> int:
        with self.changing() as db:
            row = ("random", seed, population, time.time())
            sample = db.execute("INSERT INTO samples VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            db.executemany("INSERT INTO sampled VALUES (NULL, ?, ?)", ((sample, at) for at in trial_ids))
        return int(sample or 0)

    def correct_tasks(self, tasks: Iterable[Mapping[str, Any]]) -> None:
        """Stores the tasks' new specs and the header in one transaction."""
        with self.changing() as db:
            db.executemany("UPDATE tasks SET spec = ? WHERE id = ?", ((as_json(t), t["id"]) for t in tasks))
            put_header(db, self.header)

    def spent(self) -> float:
        """All that the run is known to have cost, including before it was resumed."""
        stored: float = self.db.execute("SELECT total(spent_usd) FROM trials").fetchone()[0]
        return stored + self.header.cut_off_usd

    def count_as_spent(self, usd: float) -> None:
        """Counts the part of this total that no stored trial accounts for as the cost of cut-off trials."""
        if (missing := usd - self.spent()) > _ROUNDING_USD:
            self.header.cut_off_usd += missing

    def save_spending(self, key: Literal["spent_usd", "grading_usd"], usd: float) -> None:
        """Writes this one key of the header. A book that cannot be written says so at its next trial."""
        if usd != getattr(self.header, key):
            setattr(self.header, key, usd)
            with suppress(BookWriteError), self.changing() as db:
                db.execute("REPLACE INTO header VALUES (?, ?)", (key, json.dumps(usd)))

    def save_header(self) -> None:
        with self.changing() as db:
            put_header(db, self.header)

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. It, `add_trial` and `wording_id` are for the writers of this package."""
        try:
            with self.db:
                # The migration waits for the first change, so that a refused command leaves the format alone.
                if self._outdated:
                    migrate(self.db)
                    self._outdated = False
                yield self.db
        except Exception as error:
            self._wordings.clear()  # Some may just have been rolled back.
            if isinstance(error, sqlite3.Error):
                raise _unwritable(self.path, error) from error
            raise

    def add_trial(self, trial: Trial, replace: bool) -> int:
        if self._bare:
            trial = no_content.bare_trial(trial)
        if replace:
            self.db.execute("UPDATE trials SET replaced = 1 WHERE id = ?", (id_of(self.db, trial),))
        added = self.db.execute(_ADD_TRIAL, (as_json(trial.unkept or None), *_trial_values(trial)))
        trial_id = int(added.lastrowid or 0)
        self._add_criteria(trial_id, trial.verdicts)
        self._add_verdicts(trial_id, 0, [v for v in trial.verdicts if v.judge is None or v.met is not None])
        add_details(self.db, trial_id, trial)
        return trial_id

    def wording_id(self, text: str) -> int:
        if text not in self._wordings:
            added = self.db.execute("INSERT OR IGNORE INTO wordings VALUES (NULL, ?)", (text,))
            known = "SELECT id FROM wordings WHERE text = ?"
            (self._wordings[text],) = (
                (added.lastrowid or 0,) if added.rowcount else self.db.execute(known, (text,)).fetchone()
            )
        return self._wordings[text]

    def _verdict_values(self, v: Verdict) -> tuple[Any, ...]:
        met = None if v.met is None else int(v.met)  # sqlite3 is slow to bind a bool.
        return v.criterion, self.wording_id(v.wording), met, v.weight, int(v.gate), v.judge, v.reason

    def _add_criteria(self, trial_id: int, verdicts: Iterable[Verdict]) -> None:
        for position, verdict in enumerate(verdicts):
            row = (trial_id, position, *self._verdict_values(verdict), verdict.score)
            self.db.execute("INSERT INTO criteria VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _append_verdicts(self, trial_id: int, verdicts: Iterable[Verdict]) -> None:
        (count,) = self.db.execute("SELECT count(*) FROM verdicts WHERE trial_id = ?", (trial_id,)).fetchone()
        self._add_verdicts(trial_id, count, verdicts)

    def _add_verdicts(self, trial_id: int, first: int, verdicts: Iterable[Verdict]) -> None:
        for position, v in enumerate(verdicts, first):
            used = (v.cost_usd, v.input_tokens, v.output_tokens)
            row = (trial_id, position, *self._verdict_values(v), *used, time.time(), v.score)
            self.db.execute("INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


@contextmanager
def writing(path: Path, new: Contents | None = None) -> Iterator[BookWriter]:
    """The book's only writer. With `new` it creates the book, and otherwise it continues one."""
    with ExitStack() as stack:
        try:
            if new:
                path.parent.mkdir(parents=True, exist_ok=True)
            elif not path.is_file():
                raise TrialbookError(f"{path}: there is no such book.")
            stack.enter_context(only_writer(path))
            if new:
                create(path, new)
            else:
                with reading(path) as checked:
                    header_of(checked)
            db = stack.enter_context(closing(sqlite3.connect(path, timeout=30)))
            db.execute("PRAGMA journal_mode = WAL")
            # A commit then survives the death of this process without waiting for the disk.
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // PAGE_SIZE}")
            present_as_current(db)
        except (OSError, sqlite3.Error) as error:
            raise _unwritable(path, error) from error
        stack.callback(fold_into_one_file, db, path.resolve())
        yield BookWriter(path, db)


def _unwritable(path: Path, error: Exception) -> BookWriteError:
    cause = error.strerror if isinstance(error, OSError) else error
    return BookWriteError(f"{path}: cannot write the book ({cause}). Check the folder and its free space.")


def create(path: Path, contents: Contents) -> None:
    if path.exists():
        raise TrialbookError(
            f"{path} exists, and a book is never overwritten. Name another file, or finish it with --resume."
        )
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as db:
            db.executescript(
                f"""PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = OFF;
                    PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
                    BEGIN; {TABLES}"""
            )
            _fill(db, contents)
            db.commit()
        # SQLite would replay the log of a deleted book of the same name into this one.
        remove_logs(path)
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _fill(db: sqlite3.Connection, contents: Contents) -> None:
    if not contents.header.keeps_content:
        contents = Contents(
            no_content.bare_header(contents.header),
            (no_content.only(no_content.SYSTEM_KEYS, system) for system in contents.systems),
            (no_content.only(no_content.TASK_KEYS, task) for task in contents.tasks),
            contents.plan,
        )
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


def as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value)
