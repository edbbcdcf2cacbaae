"""A book's random sample of trials, and what a person is asked about each."""

import hashlib
import random
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialbook.book.database import header_of, reading
from trialbook.book.reading import trials_in
from trialbook.book.verdicts import given_verdicts
from trialbook.book.writing import writing
from trialbook.grading.identity import Question
from trialbook.grading.judges.evidence import evidence
from trialbook.grading.judges.panel import latest_of
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Verdict

USUAL_SIZE = 30

_JUDGED = "SELECT 1 FROM criteria WHERE judge NOT NULL"
# A trial whose agent failed has no criteria: it is worth 0 whoever looks at it.
_POPULATION = f"""
    SELECT t.id FROM trials t WHERE NOT replaced AND t.id IN (
        SELECT trial_id FROM criteria WHERE judge NOT NULL OR NOT EXISTS ({_JUDGED}))
    ORDER BY system, task, trial
"""


@dataclass(frozen=True, slots=True)
class Ask:
    """One criterion of one sampled trial."""

    #: Names the book, the trial, the criterion and its wording, and gives none of them away.
    key: str
    statement: str
    trial_id: int
    #: The person's own verdict so far. It holds nothing of any other grader's.
    label: Verdict
    #: Code's verdict stands where the person gives none.
    by_code: bool


@dataclass(frozen=True, slots=True)
class Item:
    """A sampled trial, without its system."""

    number: int
    shown: dict[str, Any]
    asks: list[Ask]

    @property
    def is_labelled(self) -> bool:
        needed = [ask for ask in self.asks if not ask.by_code] or self.asks
        return all(ask.label.met is not None for ask in needed)

    @property
    def open_asks(self) -> list[Ask]:
        return [ask for ask in self.asks if ask.label.met is None]


def draw(path: Path, size: int | None, seed: int | None) -> tuple[int, int]:
    """Grows the sample to this size, without replacement. Returns its size, and the population's."""
    with writing(path) as book:
        population = [trial_id for (trial_id,) in book.db.execute(_POPULATION)]
        if not population:
            raise TrialbookError(f"{path}: no agent has finished a trial here, so there is nothing to label.")
        taken = {trial_id for (trial_id,) in book.db.execute("SELECT trial_id FROM sampled")}
        rest = [trial_id for trial_id in population if trial_id not in taken]
        had = len(population) - len(rest)
        size = min(size or had or USUAL_SIZE, len(population))
        if size > had:
            seed = secrets.randbelow(10**9) if seed is None else seed
            book.add_sample(seed, len(population), random.Random(seed).sample(rest, size - had))
        return size, len(population)


def sampled_ids(path: Path) -> list[int]:
    """In the order of the draw, so that any first part is a random sample too."""
    with reading(path) as db:
        query = f"SELECT trial_id FROM sampled WHERE trial_id IN ({_POPULATION}) ORDER BY item"
        return [trial_id for (trial_id,) in db.execute(query)]


def items(path: Path, person: str, judged_only: bool, size: int | None = None) -> Iterator[Item]:
    """`judged_only` leaves out the criteria that code decides."""
    with reading(path) as db:
        book_id = header_of(db).id
        if judged_only and not db.execute(_JUDGED).fetchone():
            raise TrialbookError(f"--judged-only: code decides every criterion in {path}. Drop the flag.")
    for number, trial_id in enumerate(sampled_ids(path)[:size], 1):
        # Opened for each, since a person takes minutes and their labels are written in between.
        with reading(path) as db:
            (trial,) = trials_in(db, id=trial_id)
            latest = latest_of(given_verdicts(db, trial_id))
        asked = [verdict for verdict in trial.verdicts if verdict.judge or not judged_only]
        asks = [
            Ask(
                _key(book_id, trial_id, verdict),
                Question.of(verdict).statement,
                trial_id,
                latest.get((verdict.criterion, verdict.wording, person))
                or replace(verdict, met=None, judge=person, reason=None),
                verdict.judge is None,
            )
            for verdict in asked
        ]
        yield Item(number, evidence(trial, map(Question.of, asked)), asks)


def _key(book_id: str, trial_id: int, verdict: Verdict) -> str:
    named = repr((book_id, trial_id, verdict.criterion, verdict.wording))
    # The letter keeps a spreadsheet from taking it for a number.
    return f"k{hashlib.sha256(named.encode()).hexdigest()[:16]}"
