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
from trialbook.book.verdicts import (
    counted_verdicts,
    given_verdicts,
    has_judged_criteria,
    has_population,
    population_ids,
    sample_ids,
)
from trialbook.book.writing import writing
from trialbook.grading.identity import Question
from trialbook.grading.judges.evidence import evidence, whole_record
from trialbook.grading.judges.panel import latest_of
from trialbook.grading.scores import Scale
from trialbook.records.errors import TrialbookError
from trialbook.records.timeline import timeline
from trialbook.records.trial import Trial, Verdict

USUAL_SIZE = 30


@dataclass(frozen=True, slots=True)
class Ask:
    """One criterion or question that a person is asked about one trial."""

    #: A hash of the book, the trial, the criterion and its wording, which reveals none of them.
    key: str
    statement: str
    trial_id: int
    #: The person's own verdict so far. It holds nothing of any other grader's.
    label: Verdict
    #: Whether a check decided the criterion. Its verdict stands if the person gives none.
    by_code: bool
    #: None where the person says yes or no.
    scale: Scale | None = None
    #: For a question of `diagnose --ask`, the draw that chose the trial. The label is then an annotation.
    sample: int | None = None


@dataclass(frozen=True, slots=True)
class Item:
    """A sampled trial, without its system."""

    number: int
    book: Path
    asks: list[Ask]
    #: The criteria, which say how much of the trial is shown. None for questions, which get all of it.
    criteria: list[Question] | None

    def read(self) -> tuple[Trial, dict[str, Any]]:
        """The trial in full, and as a JSON value what a person is shown of it."""
        with reading(self.book) as db:
            (trial,) = trials_in(db, id=self.asks[0].trial_id)
        if self.criteria is None:
            return trial, whole_record(trial, timeline(trial))
        return trial, evidence(trial, self.criteria)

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
        book.header.require_content(path, "label")
        population = population_ids(book.db)
        if not population:
            raise TrialbookError(f"{path}: no agent has finished a trial here, so there is nothing to label.")
        taken = set(sample_ids(book.db))
        rest = [trial_id for trial_id in population if trial_id not in taken]
        had = len(population) - len(rest)
        size = min(size or had or USUAL_SIZE, len(population))
        if size > had:
            seed = secrets.randbelow(10**9) if seed is None else seed
            book.add_sample(seed, len(population), random.Random(seed).sample(rest, size - had))
        return size, len(population)


def has_criteria(path: Path, judged_only: bool) -> bool:
    """Whether a sample can be drawn for labels on criteria."""
    with reading(path) as db:
        return has_judged_criteria(db) if judged_only else has_population(db)


def items(path: Path, person: str, judged_only: bool, size: int | None = None) -> Iterator[Item]:
    """`judged_only` leaves out the criteria that code decides."""
    with reading(path) as db:
        header = header_of(db)
        header.require_content(path, "label")
        if judged_only and not has_judged_criteria(db):
            raise TrialbookError(f"--judged-only: code decides every criterion in {path}. Drop the flag.")
        # All is read before the first item is given, since an open reader would hold up the labels.
        sampled = [
            (at, counted_verdicts(db, at, None), latest_of(given_verdicts(db, at)))
            for at in sample_ids(db)[:size]
        ]
    for number, (trial_id, verdicts, latest) in enumerate(sampled, 1):
        asked = [verdict for verdict in verdicts if verdict.judge or not judged_only]
        questions = [Question.of(verdict) for verdict in asked]
        asks = [
            Ask(
                key_of(header.id, trial_id, verdict),
                as_asked(question),
                trial_id,
                latest.get((verdict.criterion, verdict.wording, person))
                or replace(verdict, met=None, score=None, judge=person, reason=None),
                verdict.judge is None,
                question.scale,
            )
            for verdict, question in zip(asked, questions, strict=True)
        ]
        yield Item(number, path, asks, questions)


def as_asked(question: Question) -> str:
    """A person needs all that the model judge was told, or the two would answer different questions."""
    told = {"The reference answer": question.reference, "The judge's prompt": question.prompt}
    more = (f"{title}: {text.strip()}" for title, text in told.items() if text is not None)
    return "\n".join([question.statement, *more])


def key_of(book_id: str, trial_id: int, verdict: Verdict) -> str:
    named = repr((book_id, trial_id, verdict.criterion, verdict.wording))
    # The letter keeps a spreadsheet from taking it for a number.
    return f"k{hashlib.sha256(named.encode()).hexdigest()[:16]}"
