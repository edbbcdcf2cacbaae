"""A whole run: check the suite, open the book, and run the trials that it lacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.book.opening import Finished
from trialbook.book.reading import read_header, read_plan
from trialbook.book.writing import BookWriteError, BookWriter, Contents, writing
from trialbook.host.lane import shared_loop
from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.trial import ERROR_STATUSES, Status, Trial, TrialKey
from trialbook.running import books
from trialbook.running.blocking import run_blocking
from trialbook.running.fault_twins import with_twins
from trialbook.running.identity import Identity, identify
from trialbook.running.rig import Rig, build_rig
from trialbook.running.scheduler import run_trials
from trialbook.running.selection import Pair, Selection
from trialbook.running.tally import Tally
from trialbook.suite.loading import Suite

#: Called with the trials done, passed and planned: once at the start, and then after each trial.
Progress = Callable[[int, int, int], None]


@dataclass(frozen=True, slots=True)
class RunSettings:
    book: Path | None = None
    resume: bool = False
    retry_errors: bool = False
    selection: Selection = field(default_factory=Selection)
    concurrency: int | None = None
    max_reply_mib: float = MAX_REPLY_MIB
    #: USD for the whole run, earlier sittings included.
    budget: float | None = None

    def __post_init__(self) -> None:
        if self.retry_errors and not self.resume:
            raise TrialbookError("--retry-errors runs a book's failed trials again. Add --resume.")
        if self.concurrency is not None and self.concurrency < 1:
            raise TrialbookError(f"--concurrency must be 1 or more, not {self.concurrency}.")
        if self.budget is not None and not self.budget >= 0:
            raise TrialbookError(f"--budget must be an amount of USD, not {self.budget}.")


@dataclass(frozen=True, slots=True)
class Ending:
    book: Path
    done: int
    planned: int
    notices: tuple[Notice, ...]
    spent_usd: float


class RunInterrupted(KeyboardInterrupt):
    def __init__(self, book: Path) -> None:
        super().__init__(f"the finished trials are in {book}, and the run can be resumed")
        self.book = book


@dataclass(frozen=True, slots=True)
class Prepared:
    """A run that has passed every check, and has touched nothing yet."""

    suite: Suite
    settings: RunSettings
    identity: Identity
    rig: Rig
    pairs: list[Pair]
    trials: int
    #: The book to resume.
    resumed: Path | None

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*self.suite.notices, *self.rig.notices)

    def keys_left(self, stored: Finished) -> Iterator[TrialKey]:
        """Round by round, so that a run that stops early has tried its tasks equally often."""
        for number in range(1, self.trials + 1):
            for system, task in self.pairs:
                if (key := (system, task, number)) not in stored or self.runs_again(stored[key][0]):
                    yield key

    def runs_again(self, status: Status) -> bool:
        return self.settings.retry_errors and status in ERROR_STATUSES


def prepare(suite: Suite, settings: RunSettings) -> Prepared:
    identity, resumed = identify(suite), None
    if settings.resume:
        resumed = settings.book or books.latest_path(suite.name)
        header = read_header(resumed)
        books.check_same_run(resumed, header, identity, settings.selection)
        pairs, trials = read_plan(resumed), header.trials
    else:
        pairs = with_twins(suite, settings.selection.pairs(suite.spec))
        trials = settings.selection.trials or suite.spec.trials
    rig = build_rig(suite, pairs, settings.max_reply_mib, settings.budget)
    return Prepared(suite, settings, identity, rig, pairs, trials, resumed)


def run_prepared(prepared: Prepared, progress: Progress | None = None) -> Ending:
    suite, settings, new = prepared.suite, prepared.settings, None
    path = prepared.resumed or settings.book or books.new_path(suite.name)
    if prepared.rig.sandbox:
        prepared.rig.sandbox.hide_book(path)
    if not prepared.resumed:
        new = books.new_contents(suite, prepared.identity, prepared.rig, settings.selection, prepared.pairs)
    try:
        return run_blocking(_Run(prepared, progress).fill(path, new))
    except KeyboardInterrupt:
        raise RunInterrupted(path) from None


@dataclass(slots=True)
class _Run:
    prepared: Prepared
    progress: Progress | None

    async def fill(self, path: Path, new: Contents | None) -> Ending:
        budget = self.prepared.rig.meters.budget
        with writing(path, new) as book:
            tally = Tally(planned=self.prepared.trials * len(self.prepared.pairs))
            budget.spent = book.spent()
            try:
                notices = await self._run_missing(book, tally)
            except BookWriteError as error:
                notices = [Notice("book-unwritable", f"{error} The run stopped; its stored trials are safe.")]
        notices += self.prepared.rig.bench.notices()
        if budget.used_up and tally.done < tally.planned:
            spent = f"The run has cost ${budget.spent:.4g}, which is its whole budget of ${budget.limit:g}."
            notices.append(Notice("budget-spent", f"{spent} Resume it with a larger --budget, or with none."))
        return Ending(path, tally.done, tally.planned, (*tally.notices(), *notices), budget.spent)

    async def _run_missing(self, book: BookWriter, tally: Tally) -> list[Notice]:
        prepared, bench = self.prepared, self.prepared.rig.bench
        wanted = prepared.settings.concurrency or prepared.suite.spec.concurrency
        bench.enrol(book)

        async def store(trial: Trial) -> None:
            # Before its judges, so that whatever becomes of them, the agent's work is kept.
            trial_id = book.add(trial, replace=(trial.system, trial.task, trial.trial) in stored)
            if trial.waiting:
                trial = await bench.judge(book, trial_id)
            if not trial.waiting:
                tally.add(trial)
                self._report(tally)

        with self._noting_in_header(book):
            try:
                await bench.judge_all(book, wanted, prepared.settings.retry_errors)
            finally:
                await prepared.rig.meters.pool.close()
            stored = book.finished()
            self._count_stored(book, stored, tally)
            concurrency = min(wanted, tally.planned - tally.done)
            stopped = await run_trials(prepared.rig, prepared.keys_left(stored), concurrency, store)
        return [
            Notice(
                "system-stopped", f"System '{system}' was stopped: {reason} Its trials are left for --resume."
            )
            for system, reason in stopped.items()
        ]

    def _count_stored(self, book: BookWriter, stored: Finished, tally: Tally) -> None:
        prepared = self.prepared
        tally.done = sum(not prepared.runs_again(status) for status, _ in stored.values()) - book.waiting()
        tally.passed = sum(passed for _, passed in stored.values())
        if tally.done < tally.planned and stored:
            books.note_changed_code(book.header, prepared.rig)
            book.save_header()
        self._report(tally)

    @contextmanager
    def _noting_in_header(self, book: BookWriter) -> Iterator[None]:
        """What later readers and sittings must know, however this one ends."""
        header, blocked_before = book.header, shared_loop.times_blocked
        try:
            yield
        finally:
            header.cut_off_usd += max(self.prepared.rig.meters.budget.spent - book.spent(), 0.0)
            if shared_loop.times_blocked > blocked_before:
                header.notices["loop-blocked"] = (
                    "An async function blocked its event loop past a time-out, so other async trials may "
                    "have timed out through no fault of their own. Await slow calls, or use a plain def."
                )
            book.save_header()

    def _report(self, tally: Tally) -> None:
        if self.progress:
            self.progress(tally.done, tally.passed, tally.planned)
