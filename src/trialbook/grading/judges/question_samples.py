"""People's random sample of the trials that a judge was asked a question about."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.book.annotations import AnnotationWriter, all_annotations
from trialbook.book.database import Database, header_of, reading
from trialbook.book.writing import writing
from trialbook.grading.judges.samples import USUAL_SIZE, Ask, Item, key_of
from trialbook.records.annotation import Annotation, Draw, in_drawn_order, question_wording
from trialbook.records.trial import Verdict


@dataclass(slots=True)
class _Question:
    #: The ids of the trials that a judge was asked about.
    population: set[int] = field(default_factory=set)
    #: For each trial that was drawn for people, in the order of drawing, its draw.
    drawn: dict[int, int] = field(default_factory=dict)
    #: By trial and person, the latest label on that sample.
    labels: dict[tuple[int, str], Annotation] = field(default_factory=dict)


def has_questions(path: Path) -> bool:
    with reading(path) as db:
        return any(each.kind == "answer" and each.is_on_question for _, each in all_annotations(db))


def draw(path: Path, size: int | None, seed: int | None) -> dict[str, tuple[int, int]]:
    """Grows each question's sample to this size. Returns its size and its population's, by question.

    One seed orders the trials for every question, so a person reads each transcript once.
    """
    seed = secrets.randbelow(10**9) if seed is None else seed
    sizes = {}
    with writing(path) as book:
        writer = AnnotationWriter(book)
        for text, it in _questions(book.db).items():
            had = len(it.drawn)
            wanted = min(size or had or USUAL_SIZE, len(it.population))
            if wanted > had:
                sample = writer.add_draw(Draw(seed, len(it.population)))
                mark = Annotation("label", text, question_wording(text), sample=sample)
                rest = in_drawn_order(it.population - it.drawn.keys(), seed, str)
                writer.add_by_id((trial_id, mark) for trial_id in rest[: wanted - had])
            sizes[text] = wanted, len(it.population)
    return sizes


def items(path: Path, person: str, size: int | None, first: int) -> Iterator[Item]:
    """They show what the judge saw, and nothing that it said. `first` is the first one's number."""
    asks: dict[int, list[Ask]] = defaultdict(list)
    with reading(path) as db:
        book_id, questions = header_of(db).id, _questions(db)
    for text, it in questions.items():
        for trial_id, sample in list(it.drawn.items())[:size]:
            label = Verdict(text, None, judge=person, wording=question_wording(text))
            if given := it.labels.get((trial_id, person)):
                label.met, label.reason = given.met, given.reason
            asks[trial_id].append(
                Ask(key_of(book_id, trial_id, label), text, trial_id, label, False, None, sample)
            )
    for number, its_asks in enumerate(asks.values(), first):
        yield Item(number, path, its_asks, None)


def as_annotation(ask: Ask, label: Verdict) -> Annotation:
    said = label.criterion, label.wording, label.judge, label.met
    return Annotation("label", *said, reason=label.reason, sample=ask.sample)


def _questions(db: Database) -> dict[str, _Question]:
    found: dict[str, _Question] = defaultdict(_Question)
    for trial_id, each in all_annotations(db):
        if each.name is None or not each.is_on_question:
            continue
        if each.kind == "answer":
            found[each.name].population.add(trial_id)
        elif each.sample is not None and each.judge is None:
            found[each.name].drawn[trial_id] = each.sample
        elif each.sample is not None and each.judge:
            found[each.name].labels[trial_id, each.judge] = each
    return found
