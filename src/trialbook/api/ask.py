"""`diagnose --ask`: has a judge answer questions about transcripts, and reads the stored answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trialbook.analysis.diagnosis.answers import MOST_EXAMPLES, Question, Readable, asked_in, questions_in
from trialbook.api.counting import matching
from trialbook.api.load import Data, ReadOptions, StrPath, paths_in, stream_in_full
from trialbook.book.annotations import annotating
from trialbook.book.reading import read_header
from trialbook.formats.homes import may_have_annotations
from trialbook.formats.trial_rows import TrialSpool
from trialbook.records.annotation import Annotation, Draw, in_drawn_order, standing
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.plain import as_text
from trialbook.records.secrets import Scrubber
from trialbook.records.table import TrialTable
from trialbook.records.text import shorten
from trialbook.records.timeline import Entry, timeline
from trialbook.records.trial import Trial

if TYPE_CHECKING:
    from trialbook.api.grade import JudgeChoice
    from trialbook.runner.questions import Due

_QUOTE_SIZE = 300
#: A trial, whether it passed, and whatever else the caller streams with it.
_Streamed = TypeVar("_Streamed", bound=tuple[Trial, bool, *tuple[object, ...]])


@dataclass(frozen=True, slots=True)
class Asking:
    """The keywords of `diagnose` that concern a judge."""

    questions: Sequence[str] = ()
    judge: "JudgeChoice | None" = None
    sample: int | None = None
    seed: int = 0
    budget: float | None = None
    concurrency: int = 8
    max_pause: float | None = None
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        if not self.questions and (self.judge or self.sample is not None or self.budget is not None):
            raise TrialbookError("A judge's flags, --sample and --budget go with --ask QUESTION.")
        if not all(self.questions):
            raise TrialbookError('--ask needs a question, such as "Did the agent invent a policy?".')
        if self.concurrency < 1 or (self.sample is not None and self.sample < 1):
            raise TrialbookError("--sample and --concurrency must be 1 or more.")
        if not all(limit is None or limit >= 0 for limit in (self.budget, self.max_pause)):
            raise TrialbookError("--budget and --max-pause must be 0 or more.")
        if not 0 <= self.seed <= 2**62:
            raise TrialbookError(f"--seed must be from 0 to 2^62, not {self.seed}.")


def questions_of(ask: str | Iterable[str] | None) -> list[str]:
    """Each question once, as it is stored: with single spaces, and without keys."""
    given = [ask] if isinstance(ask, str) else ask or ()
    return list(dict.fromkeys(Scrubber().text(" ".join(question.split())) for question in given))


def with_saved(data: Data, save: StrPath | None, create: bool) -> Data:
    """The paths with this book of annotations."""
    if save is None:
        return data
    if (paths := paths_in(data)) is None:
        raise TrialbookError("--save keeps the answers about logs and tables, so give their paths.")
    return [*paths, annotation_book(save, create)]


def annotation_book(save: StrPath, create: bool) -> Path:
    """The book that `--save` names. With `create`, it is made if it does not exist."""
    if not (path := Path(save).expanduser()).exists() and create:
        with annotating(path, is_own=False):
            pass
    elif not read_header(path).only_annotates:
        raise TrialbookError(f"--save: {path} is the book of a run. Name a new file.")
    return path


class Answers:
    """Gathers the stored answers while trials are streamed, and then asks for those that are lacking."""

    def __init__(self, asking: Asking | None = None) -> None:
        self._asking = asking or Asking()
        self._trials: list[Readable] = []
        self._own_books: set[str] = set()
        self._spool = TrialSpool()
        self._quoted: Counter[object] = Counter()
        #: False if a budget or the judge's endpoint stopped the asking.
        self.finished = True
        self._notices: list[Notice] = []

    def noting(self, trials: Iterable[_Streamed]) -> Iterator[_Streamed]:
        for each in trials:
            self.note(each[0], each[1])
            yield each

    def note_ungraded(self, trial: Trial) -> None:
        """For a trial that counts in no score. One without any outcome, as of a trace, can still be read."""
        if trial.status == "ok" and trial.passed is None and trial.reward is None and not trial.verdicts:
            self.note(trial, None)

    def note(self, trial: Trial, passed: bool | None) -> None:
        has_transcript = bool(trial.messages or trial.steps)
        if (home := trial.home) is None or not (has_transcript or trial.exchange[1]):
            return
        key = trial.system, trial.task, trial.trial, trial.cluster
        kept = Readable(*key, passed, home.book, home.place, has_transcript, trial.annotations)
        self._trials.append(kept)
        for annotation in trial.annotations:
            self._quote(kept, trial, annotation)
        if home.key:
            self._own_books.add(home.book)
        if self._asking.questions:
            self._spool.add(trial)

    def questions(self) -> tuple[list[Question], list[Notice]]:
        found = questions_in(self._trials)
        return found, [*self._notices, *(notice for each in found for notice in each.notices)]

    def ask(self, table: TrialTable, reading: ReadOptions) -> None:
        """Call it once the stream is closed, since a book that is being read cannot be left as one file."""
        if self._asking.questions:
            with closing(self._spool):
                self._ask(table, reading)

    def _ask(self, table: TrialTable, reading: ReadOptions) -> None:
        from trialbook.api.judging import judge_of
        from trialbook.api.pricing import given_prices
        from trialbook.grading.judges.questions import QuestionJudge
        from trialbook.grading.judges.runner import JudgeRunner
        from trialbook.isolation.blocking import run_blocking
        from trialbook.models.account import Budget
        from trialbook.models.upstream import ModelPool
        from trialbook.runner.context import Meters
        from trialbook.runner.questions import Questioning

        asking = self._asking
        if not self._trials:
            raise TrialbookError(
                "These trials hold no transcripts or answers for a judge to read. Give the paths of books "
                "that keep their content, of logs, or of tables with a column 'answer'."
            )
        spec, prices = judge_of(table, asking.judge)
        if not (due := self._due((spec.called, spec.model, spec.effort))):
            return
        meters = Meters(ModelPool(prices | given_prices(reading.get("prices"))), Budget(asking.budget))
        judge = QuestionJudge(spec, meters.pool)
        if asking.budget is not None and not meters.pool.prices.can_tell(spec.url, spec.model):
            raise TrialbookError(
                f"The model '{spec.model}' has no price, so --budget cannot hold. Give --prices FILE, with "
                f"the line `{spec.model}: {{input: USD, output: USD}}` for a million tokens."
            )
        runner = JudgeRunner([judge], meters.budget, Scrubber(meters.pool.keys), in_run=False)
        runner.max_pause = runner.max_pause if asking.max_pause is None else asking.max_pause
        books = {trial.book: trial.book in self._own_books for trial in due}
        questioning = Questioning(judge, runner, meters, Draw(asking.seed, len(self._trials)))
        run_blocking(questioning.all(books, [*due.values()], asking.concurrency, asking.progress))
        work = runner.work.get(spec.called)
        if (work.verdicts + work.undecided if work else 0) < sum(
            len(each.questions) for each in due.values()
        ):
            self.finished = False
            self._notices.append(_stopped(spec.called, runner.stopped.get(spec.called), meters.budget.spent))

    def _due(self, author: tuple[str, str, str | None]) -> "dict[Readable, Due]":
        """In a random order, so that a budget leaves a random sample, and a larger sample holds a smaller."""
        from trialbook.runner.questions import Due

        asking, due = self._asking, {}
        drawn = in_drawn_order(list(enumerate(self._trials)), asking.seed, lambda each: each[1].place)
        for at, trial in drawn[: asking.sample]:
            answered = {
                asked_in(it) for it in trial.annotations if it.kind == "answer" and it.met is not None
            }
            if lacking := [each for each in asking.questions if (each, *author) not in answered]:
                due[trial] = Due(partial(self._spool.__getitem__, at), lacking, partial(self._add, trial))
        return due

    def _add(self, kept: Readable, trial: Trial, answer: Annotation) -> None:
        kept.annotations = standing([*kept.annotations, answer])
        self._quote(kept, trial, answer)

    def _quote(self, kept: Readable, trial: Trial, answer: Annotation) -> None:
        """Keeps the cited texts of a system's first few answers of yes, from which the examples are taken."""
        kind = asked_in(answer), trial.system, bool(answer.entries)
        if answer.kind == "answer" and answer.met and self._quoted[kind] < MOST_EXAMPLES:
            self._quoted[kind] += 1
            cited = {it.number: _text_of(it) for it in timeline(trial) if it.number in answer.entries}
            kept.quotes = (kept.quotes or {}) | cited


def annotated_trials(
    data: Data, table: TrialTable, options: ReadOptions, system: str | Iterable[str] | None = None
) -> Iterator[Trial]:
    """Every trial in full if any may have an annotation. Else none, so that none is read in vain."""
    if (paths := paths_in(data)) and may_have_annotations([Path(path) for path in paths], table.sources):
        with stream_in_full(paths, options) as (found, trials):
            systems = found.frame["system"].unique(maintain_order=True).to_list()
            wanted = set(matching(system, systems) if system else systems)
            yield from (trial for trial in trials if trial.system in wanted)


def _text_of(entry: Entry) -> str:
    if action := entry.action:
        result = "" if entry.result is None else f" → {as_text(entry.result)}"
        text = f"{action.name}({'' if action.arguments is None else as_text(action.arguments)}){result}"
    elif message := entry.message:
        text = f"{message.role}: {message.content or message.reasoning or ''}"
    else:
        text = as_text(entry.result)
    return shorten(" ".join(text.split()), _QUOTE_SIZE)


def _stopped(judge: str, reason: str | None, spent: float) -> Notice:
    if reason:
        message = Message("The judge '{judge}' was stopped: {reason}", judge=judge, reason=reason)
        return Notice("judge-stopped", message)
    message = Message("The judges have cost ${spent:.4g}, which is the whole --budget.", spent=spent)
    return Notice("budget-spent", message)
