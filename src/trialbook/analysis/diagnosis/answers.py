"""How often a judge answers yes to a question, how far people agree, and the rate by their labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.counting import codes
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.intervals import Floats, Ints, StudentT, padded_t, pool
from trialbook.analysis.judges.agreement import Agreement, agreement, error_rates
from trialbook.analysis.judges.correction import Sample, figure_of
from trialbook.analysis.judges.verdicts import Bools, Column, Verdicts, find_reference, units_of
from trialbook.records.annotation import Annotation, Draw, in_drawn_order
from trialbook.records.messages import Message, Notice, Plural

MOST_EXAMPLES = 10

#: A question, with a judge's name, model and effort.
Asked = tuple[str, str | None, str | None, str | None]


@dataclass(slots=True, eq=False)
class Readable:
    """What is kept of a trial that has something for a judge to read."""

    system: str
    task: str
    trial: int | None
    cluster: str | None
    #: None where outcomes are not looked at.
    passed: bool | None
    #: These two are those of its `Home`.
    book: str
    place: str
    #: Whether it has messages or steps, and not only an answer.
    has_transcript: bool
    annotations: list[Annotation]
    #: The text of the entries that its answers cite, by their numbers. Only possible examples have any.
    quotes: dict[int, str] | None = None


def asked_in(answer: Annotation) -> Asked:
    return answer.name or "", *answer.author


@dataclass(frozen=True, slots=True)
class Rate:
    """The share of yes among some trials."""

    judged: Figure
    #: What people would say of them all. None if none of the trials is in their sample.
    corrected: Figure | None
    labelled: int

    def to_dict(self) -> dict[str, Any]:
        return self.judged.to_dict() | stated(corrected=self.corrected, labelled=self.labelled or None)


@dataclass(frozen=True, slots=True)
class Rates:
    #: None for all systems together.
    system: str | None
    in_all: Rate | None
    in_failed: Rate | None
    in_passed: Rate | None

    def to_dict(self) -> dict[str, Any]:
        rates = {name: getattr(self, name) for name in ("in_all", "in_failed", "in_passed")}
        return stated(system=self.system, **rates)


@dataclass(frozen=True, slots=True)
class Answer:
    trial: Readable
    said: Annotation

    @property
    def book(self) -> str:
        return self.said.book or self.trial.book

    @property
    def quotes(self) -> list[tuple[int, str]]:
        known = self.trial.quotes or {}
        return [(number, known[number]) for number in self.said.entries if number in known]

    def to_dict(self) -> dict[str, Any]:
        key = {name: getattr(self.trial, name) for name in ("system", "task", "trial")}
        return key | {"met": self.said.met, "reason": self.said.reason, "entries": self.said.entries}


@dataclass(frozen=True, slots=True)
class Question:
    """One judge's answers to one question."""

    question: str
    judge: str
    model: str | None
    effort: str | None
    #: How many trials could be asked about.
    trials: int
    #: The answers that the rates rest on, with those that are unknown.
    answers: list[Answer]
    rates: Rates
    systems: list[Rates]
    examples: list[Answer]
    #: Of all stored answers and their tries. None where a part of it is unknown.
    cost_usd: float | None
    #: The books that hold the answers.
    books: list[str]
    #: With the majority of the people, on their random sample.
    agreement: Agreement | None = None
    false_yes: Figure | None = None
    false_no: Figure | None = None
    #: How many trials have a label that was given outside the sample, and so is in no figure.
    hand_picked: int = 0
    notices: list[Notice] = field(default_factory=list)

    def count(self, met: bool | None) -> int:
        return sum(answer.said.met is met for answer in self.answers)

    def to_dict(self) -> dict[str, Any]:
        examples = [
            each.to_dict() | {"cited": [{"entry": number, "text": text} for number, text in each.quotes]}
            for each in self.examples
        ]
        return {
            **stated(question=self.question, judge=self.judge, model=self.model, effort=self.effort),
            "trials": self.trials,
            "asked": len(self.answers),
            "cost_usd": self.cost_usd,
            "yes": self.count(True),
            "no": self.count(False),
            "unknown": self.count(None),
            **self.rates.to_dict(),
            **(self.agreement.to_dict() if self.agreement else {"labels": 0}),
            **stated(false_yes=self.false_yes, false_no=self.false_no, hand_picked=self.hand_picked or None),
            **stated(systems=self.systems, books=self.books),
            "examples": examples,
            "answers": [answer.to_dict() for answer in self.answers],
        }


def questions_in(trials: Sequence[Readable]) -> list[Question]:
    """Each question that these trials have answers to, the one that was asked first at the front."""
    found: dict[Asked, list[Answer]] = defaultdict(list)
    for trial in trials:
        for said in trial.annotations:
            if said.kind == "answer" and said.is_on_question:
                found[asked_in(said)].append(Answer(trial, said))
    order = sorted(found, key=lambda asked: min(each.said.given or np.inf for each in found[asked]))
    return [_question(asked, found[asked], trials) for asked in order]


def _question(asked: Asked, stored: list[Answer], trials: Sequence[Readable]) -> Question:
    question, judge, model, effort = asked
    own = {each.said.draw for each in stored}
    narrow = any(draw is None or draw.population < len(trials) for draw in own)
    answers, is_random = stored, not narrow or len(stored) == len(trials)
    if not is_random and (drawn := _drawn_from_all(stored, trials, own)):
        answers, is_random = drawn, True
    verdicts, label_draws, hand_picked = _grid(question, answers)
    # People's sample is drawn from the trials that were asked about by then, which may have been one part.
    partial = narrow and any(draw.population < len(answers) for draw in label_draws)
    judged, people = verdicts.columns[""], find_reference(verdicts, None)
    truth = np.full(len(answers), np.nan)
    if people and not partial:
        truth = np.where(people.ties, 0.5, people.column.met)
    counted = _Counted(verdicts.criteria, judged.met, truth)
    costs = [each.said.cost_usd for each in stored]
    systems = verdicts.criteria["system"]
    yes = [each for each in answers if each.said.met and each.trial.quotes is not None]
    return Question(
        question,
        judge or "",
        model,
        effort,
        len(trials),
        answers,
        counted.rates(None, np.ones(len(answers), dtype=bool)),
        [counted.rates(name, (systems == name).to_numpy()) for name in systems.unique(maintain_order=True)],
        _spread(yes)[:MOST_EXAMPLES],
        None if None in costs else sum(cost or 0 for cost in costs),
        list(dict.fromkeys(each.book for each in stored)),
        agreement(verdicts, [(judged, people.column)]) if people else None,
        *(error_rates(verdicts, judged, people.column) if people else (None, None)),
        hand_picked,
        list(_caveats(question, answers, len(stored), is_random, partial and people is not None)),
    )


def _drawn_from_all(
    stored: list[Answer], trials: Sequence[Readable], draws: set[Draw | None]
) -> list[Answer]:
    """The answers that a draw from all these trials chose, without those to a call about some of them."""
    answered = {each.trial for each in stored}
    chosen: set[Readable] = set()
    for seed in {draw.seed for draw in draws if draw and draw.population >= len(trials)}:
        chosen.update(takewhile(answered.__contains__, in_drawn_order(trials, seed, lambda it: it.place)))
    return [each for each in stored if each.trial in chosen]


def _grid(question: str, answers: list[Answer]) -> tuple[Verdicts, set[Draw], int]:
    """The judge's answers under the name "", and each person's labels on their random sample.

    The draws of those labels follow, and the number of trials with other labels.
    """
    met: dict[str, Floats] = defaultdict(lambda: np.full(len(answers), np.nan))
    label_draws, hand_picked = set(), set()
    for at, each in enumerate(answers):
        met[""][at] = np.nan if each.said.met is None else each.said.met
        for label in each.trial.annotations:
            if (
                (label.kind, label.name) != ("label", question)
                or not label.is_on_question
                or label.met is None
            ):
                continue
            if label.sample is None:
                hand_picked.add(at)
            elif label.judge:
                met[label.judge][at] = label.met
                label_draws.add(label.draw or Draw(0, 0))
    types = dict.fromkeys(("system", "task", "cluster"), pl.String()) | {"passed": pl.Boolean()}
    frame = pl.DataFrame({name: [getattr(each.trial, name) for each in answers] for name in types}, types)
    frame = frame.with_columns(
        row=pl.int_range(pl.len()), unit=units_of(frame), criterion=pl.lit(question), weight=1.0, gate=False
    )
    frame = frame.with_columns(book=pl.Series([each.book for each in answers]))
    columns = {name: Column(values, np.ones(len(answers), dtype=bool)) for name, values in met.items()}
    return Verdicts(frame, columns), label_draws, len(hand_picked)


class _Counted:
    """Trials are pooled, and the intervals take tasks, or their clusters, as the independent units."""

    def __init__(self, trials: pl.DataFrame, judged: Floats, truth: Floats) -> None:
        self._judged, self._truth = judged, truth
        self._unit: Ints = trials["unit"].to_numpy()
        self._task, self._book = codes(trials["task"]), codes(trials["book"])
        self._failed, self._passed = (trials["passed"].eq_missing(it).to_numpy() for it in (False, True))

    def rates(self, system: str | None, among: Bools) -> Rates:
        return Rates(system, *map(self._rate, (among, among & self._failed, among & self._passed)))

    def _rate(self, among: Bools) -> Rate | None:
        if not (known := among & ~np.isnan(self._judged)).any():
            return None
        fit = padded_t(*pool(np.stack([self._judged[known], np.ones(known.sum())]), self._unit[known]))
        labelled = int((among & ~np.isnan(self._truth)).sum())
        return Rate(figure_of(fit, self._task[known]), self._corrected(among, float(fit.value)), labelled)

    def _corrected(self, among: Bools, mean: float) -> Figure | None:
        """Each book has a sample of its own, so each is corrected alone and weighs as much as its trials."""
        parts = [among & (self._book == book) for book in np.unique(self._book[among])]
        if any(np.isnan(self._truth[part]).all() for part in parts):
            return None
        # A judge's failure says nothing of what people would answer. The trial stays in, with no prediction.
        judged = np.where(np.isnan(self._judged), mean, self._judged)
        ones, none = np.ones(len(among)), np.zeros(len(among), dtype=bool)
        fits = [
            Sample(judged[it], self._truth[it], ones[it], self._unit[it], none[it]).corrected()
            for it in parts
        ]
        shares = np.array([part.sum() for part in parts]) / among.sum()
        # Books may share their tasks, so their errors are added as if they all pointed one way.
        sums = shares @ np.array([[fit.value, fit.centre, fit.error] for fit in fits])
        freedom = np.asarray(np.min([fit.freedom for fit in fits]))
        return figure_of(StudentT(sums[0], sums[1], sums[2], freedom), self._task[among])


def _spread(answers: list[Answer]) -> list[Answer]:
    """Takes one from each system in turn. Within a system, those that cite something come first."""
    seen: dict[str, int] = defaultdict(int)

    def turn(answer: Answer) -> int:
        seen[answer.trial.system] += 1
        return seen[answer.trial.system]

    return sorted(sorted(answers, key=lambda each: not each.quotes), key=turn)


def _caveats(
    question: str, answers: list[Answer], stored: int, is_random: bool, partial: bool
) -> Iterator[Notice]:
    message: Message
    if unknown := [each for each in answers if each.said.met is None]:
        message = Plural(
            "The judge gave no answer to '{question}' on {count:,} trial, which its rates leave out. The "
            "same --ask asks again. As on task '{task}': {reason}",
            "The judge gave no answer to '{question}' on {count:,} trials, which its rates leave out. The "
            "same --ask asks again. As on task '{task}': {reason}",
            count=len(unknown),
            question=question,
            task=unknown[0].trial.task,
            reason=" ".join((unknown[0].said.reason or "").split())[:300],
        )
        yield Notice("answers-unknown", message)
    if invented := sum(bool(each.said.fact("invented")) for each in answers):
        message = Plural(
            "{count:,} answer to '{question}' cites a message that its transcript does not have. Such "
            "citations are not shown, and are a reason to doubt the judge.",
            "{count:,} answers to '{question}' cite messages that their transcripts do not have. Such "
            "citations are not shown, and are a reason to doubt the judge.",
            count=invented,
            question=question,
        )
        yield Notice("citations-invented", message)
    if cut := sum(bool(each.said.fact("seems_cut")) for each in answers):
        message = Plural(
            "For '{question}', the endpoint counted far too few tokens for {count:,} transcript. It may have "
            "cut it without saying so, and a no then means little. Take a judge with a larger context.",
            "For '{question}', the endpoint counted far too few tokens for {count:,} transcripts. It may "
            "have cut them without saying so, and a no then means little. Take a judge with a larger "
            "context.",
            count=cut,
            question=question,
        )
        yield Notice("transcripts-cut", message)
    if bare := sum(not each.trial.has_transcript for each in answers):
        message = Plural(
            "For '{question}', the judge saw only the task and the answer of {count:,} trial, which has no "
            "transcript.",
            "For '{question}', the judge saw only the task and the answer of {count:,} trials, which have no "
            "transcripts.",
            count=bare,
            question=question,
        )
        yield Notice("answers-without-transcripts", message)
    if not is_random:
        message = Message(
            "'{question}' was asked about a part of these trials, so its answers are no random sample of "
            "them all. Ask again with the same paths and filters as here.",
            question=question,
        )
        yield Notice("answers-not-random", message)
    if len(answers) < stored:
        message = Plural(
            "The rates of '{question}' leave out {count:,} answer that is outside the random sample of "
            "these trials.",
            "The rates of '{question}' leave out {count:,} answers that are outside the random sample of "
            "these trials.",
            count=stored - len(answers),
            question=question,
        )
        yield Notice("answers-left-out", message)
    if partial:
        message = Message(
            "People's labels on '{question}' were drawn from a part of these trials, and correct no rate.",
            question=question,
        )
        yield Notice("labels-not-random", message)
