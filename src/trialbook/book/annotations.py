"""Adds and reads annotations, for the trials of any source.

A book holds those of its own trials. Those of a log or a table go into a book of annotations, which keeps a
copy of each annotated trial's transcript, and knows the trial again by `identity_of`.
"""

import dataclasses
import hashlib
import json
import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trialbook.book.database import Header, header_of, reading
from trialbook.book.details import annotation_rows, read_annotations
from trialbook.book.writing import BookWriter, Contents, as_json, writing
from trialbook.records.annotation import Annotation, Draw, Home, standing
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import plain
from trialbook.records.secrets import Scrubber
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Trial
from trialbook.records.version import __version__

_ADD = f"INSERT INTO annotations VALUES (NULL{', ?' * 15})"


def annotate(trial: Trial, *annotations: Annotation) -> Path:
    """Stores these on a trial that was read from any file, and returns the book that holds them."""
    path = Path(home_of(trial).book)
    with annotating(path, is_own=home_of(trial).key is not None) as book:
        book.add(trial, annotations)
    return path


def annotations_of(trial: Trial) -> list[Annotation]:
    """The trial's annotations as they stand in its books at this moment."""
    return Shelf().annotations_of(trial, own=None)


def home_of(trial: Trial) -> Home:
    if trial.home is None:
        raise TrialbookError("Annotations are kept beside the trials' files, so give paths or runs.")
    return trial.home


def identity_of(trial: Trial) -> str:
    """A hash of the trial's place and of what was said in it, so that a rewritten log gets no old answers."""
    said = [[m.role, m.content, [[c.name, c.arguments] for c in m.tool_calls]] for m in trial.messages]
    done = [] if said else [[step.name, step.input, step.output] for step in trial.steps]
    texts = [home_of(trial).place, trial.started, *trial.exchange, said, done]
    return hashlib.sha256(json.dumps(plain(texts)).encode()).hexdigest()[:32]


class Shelf:
    """Reads each book of annotations once, for the many trials that it may speak of."""

    def __init__(self) -> None:
        self._books: dict[str, dict[str, list[Annotation]]] = {}

    def annotations_of(self, trial: Trial, own: list[Annotation] | None) -> list[Annotation]:
        """`own` are those of the trial's own book, if they have been read."""
        home = home_of(trial)
        if own is None and home.key:
            with reading(Path(home.book)) as db:
                own = read_annotations(db, _own_id(db, home))
        books = [
            book for path in (*home.others, *([] if home.key else [home.book])) if (book := self._read(path))
        ]
        if not books:
            return own or []
        identity = identity_of(trial)
        found = [*(own or []), *(each for book in books for each in book.get(identity, ()))]
        return standing(sorted(found, key=lambda each: each.given or 0))

    def _read(self, path: str) -> dict[str, list[Annotation]]:
        if path not in self._books:
            found = self._books[path] = defaultdict(list)
            if Path(path).is_file():
                with reading(Path(path)) as db:
                    _require_annotation_book(header_of(db), Path(path))
                    names = {at: name for name, at in _identities(db).items()}
                    for at, each in all_annotations(db):
                        found[names[at]].append(dataclasses.replace(each, book=path))
        return self._books[path]


def all_annotations(db: sqlite3.Connection) -> Iterator[tuple[int, Annotation]]:
    """Every row about a trial that counts, the earliest first, with that trial's id."""
    query = "SELECT id FROM trials WHERE replaced AND id IN (SELECT trial_id FROM annotations)"
    replaced = {trial_id for (trial_id,) in db.execute(query)}
    return ((at, each) for at, each in annotation_rows(db) if at not in replaced)


def has_annotations(path: Path) -> bool:
    with reading(path) as db:
        return db.execute("SELECT 1 FROM annotations").fetchone() is not None


class AnnotationWriter:
    def __init__(self, book: BookWriter, scrubber: Scrubber | None = None) -> None:
        self._book, self._scrubber = book, scrubber or Scrubber()
        self._copies = _identities(book.db) if book.header.only_annotates else {}

    def add_draw(self, draw: Draw) -> int:
        """Returns the `sample` of the annotations that this draw leads to."""
        return self._book.add_sample(draw.seed, draw.population, ())

    def add(self, trial: Trial, annotations: Iterable[Annotation]) -> None:
        home = home_of(trial)
        trial_id = _own_id(self._book.db, home) if home.key else self._copy_of(trial)
        self.add_by_id((trial_id, each) for each in annotations)

    def add_by_id(self, annotations: Iterable[tuple[int, Annotation]]) -> None:
        """All are stored, or none."""
        with self._book.changing() as db:
            for trial_id, given in annotations:
                it = _scrubbed(given, self._scrubber)
                wording = None if it.wording is None else self._book.wording_id(it.wording)
                said = (it.met, it.score, as_json(it.value), it.reason, as_json(it.cited or None), it.sample)
                used = (it.cost_usd, it.input_tokens, it.output_tokens)
                db.execute(_ADD, (trial_id, it.kind, it.name, wording, it.judge, *said, *used, time.time()))

    def _copy_of(self, trial: Trial) -> int:
        if (identity := identity_of(trial)) in self._copies:
            return self._copies[identity]
        prompt, answer = trial.exchange
        # A task's prompt may differ from trial to trial, so it is kept with the trial.
        opening = trial.opening or ([ChatMessage("user", prompt)] if prompt else [])
        copy = Trial(trial.system, trial.task, trial.trial, trial.status, answer=answer, opening=opening)
        copy.messages, copy.steps, copy.context = trial.messages, trial.steps, trial.context
        copy = _scrubbed(copy, self._scrubber)
        system = _scrubbed((copy.system, trial.model, trial.harness, trial.effort), self._scrubber)
        with self._book.changing() as db:
            db.execute("INSERT OR IGNORE INTO systems VALUES (?, ?, ?, ?, '{}')", system)
            db.execute("INSERT OR IGNORE INTO tasks VALUES (?, ?)", (copy.task, as_json({"id": copy.task})))
            query = "SELECT trial FROM trials WHERE (system, task) = (?, ?) AND NOT replaced"
            taken = [number for (number,) in db.execute(query, (copy.system, copy.task))]
            if copy.trial is None or copy.trial in taken:
                copy.trial = max(taken, default=0) + 1
            trial_id = self._book.add_trial(copy, replace=False)
            db.execute("INSERT INTO stored_extras VALUES (?, 'identity', ?)", (trial_id, as_json(identity)))
        self._copies[identity] = trial_id
        return trial_id


@contextmanager
def annotating(path: Path, is_own: bool, scrubber: Scrubber | None = None) -> Iterator[AnnotationWriter]:
    """The only writer of a book. Unless it `is_own` to the trials, it is made if it does not exist."""
    new = None
    if not is_own and not path.exists():
        header = Header(
            uuid.uuid4().hex, path.name, time.time(), __version__, {"only_annotations": True}, {}, 0
        )
        new = Contents(header, (), (), ())
    with writing(path, new) as book:
        book.header.require_content(path, "annotate")
        if not is_own:
            _require_annotation_book(book.header, path)
        yield AnnotationWriter(book, scrubber)


def _require_annotation_book(header: Header, path: Path) -> None:
    if not header.only_annotates:
        raise TrialbookError(f"{path} is the book of a run, and holds no annotations of other trials.")


def _identities(db: sqlite3.Connection) -> dict[str, int]:
    rows = db.execute("SELECT value, trial_id FROM extras WHERE key = 'identity'")
    return {json.loads(identity): trial_id for identity, trial_id in rows}


def _own_id(db: sqlite3.Connection, home: Home) -> int:
    query = "SELECT id FROM trials WHERE (system, task, trial) = (?, ?, ?) AND NOT replaced"
    if (row := db.execute(query, home.key or ()).fetchone()) is None:
        raise TrialbookError(f"{home.book} has changed, and lacks the trial. Read it again.")
    return int(row[0])


def _scrubbed(value: Any, scrubber: Scrubber) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {
            each.name: _scrubbed(getattr(value, each.name), scrubber) for each in dataclasses.fields(value)
        }
        return type(value)(**fields)
    if isinstance(value, list | tuple):
        return type(value)(_scrubbed(item, scrubber) for item in value)
    return scrubber.data(value) if isinstance(value, bytes) else scrubber.json(value)
