"""A whole run: check the suite, open the book, and run the trials that it lacks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.analysis.schemes import Scheme, named
from trialbook.book.opening import Finished
from trialbook.book.reading import read_header, read_plan
from trialbook.book.writing import BookWriteError, BookWriter, Contents, writing
from trialbook.models.account import Budget
from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.trial import ERROR_STATUSES, Status, Trial, TrialKey
from trialbook.running import books
from trialbook.running.blocking import run_blocking
from trialbook.running.cluster.settings import ClusterSettings
from trialbook.running.fault_twins import with_twins
from trialbook.running.guarding import guarding
from trialbook.running.here import Here
from trialbook.running.identity import Identity, identify
from trialbook.running.resuming import never_begun
from trialbook.running.rig import Rig, build_rig
from trialbook.running.scheduler import run_trials
from trialbook.running.selection import Pair, Selection
from trialbook.running.storing import Storing
from trialbook.running.tally import Tally
from trialbook.running.until import UntilFlags
from trialbook.running.venue import Facts, Venue
from trialbook.suite.loading import Suite

if TYPE_CHECKING:
    from trialbook.running.stopping import Stopper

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
    until: UntilFlags = field(default_factory=UntilFlags)
    #: None where trials run in this process.
    cluster: ClusterSettings | None = None

    def __post_init__(self) -> None:
        if self.retry_errors and not self.resume:
            raise TrialbookError("--retry-errors runs a book's failed trials again. Add --resume.")
        if self.concurrency is not None and self.concurrency < 1:
            raise TrialbookError(f"--concurrency must be 1 or more, not {self.concurrency}.")
        if self.until.until and self.selection.only_failed:
            raise TrialbookError("--until draws from the whole suite, and --only-failed is a biased subset.")
        if self.budget is not None and not self.budget >= 0:
            raise TrialbookError(f"--budget must be an amount of USD, not {self.budget}.")


@dataclass(frozen=True, slots=True)
class Ending:
    book: Path
    done: int
    #: No more than `done` once the run has reached its rule.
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
    #: For a run with `--until`.
    stopper: "Stopper | None" = None

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*self.suite.notices, *self.rig.notices)

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency or self.suite.spec.concurrency

    def keys_left(self, stored: Finished) -> Iterator[TrialKey]:
        """Round by round, so that a run that stops early has tried its tasks equally often."""
        for number in range(1, self.trials + 1):
            for system, task in self.pairs:
                if self.lacks(stored, key := (system, task, number)):
                    yield key

    def lacks(self, stored: Finished, key: TrialKey) -> bool:
        return key not in stored or self.runs_again(stored[key][0])

    def runs_again(self, status: Status) -> bool:
        return self.settings.retry_errors and status in ERROR_STATUSES


def prepare(suite: Suite, settings: RunSettings, scheme: Scheme | None = None) -> Prepared:
    """`scheme` is the suite's own, which a rule goes by."""
    if settings.resume and settings.book and not settings.book.exists():
        suite = replace(suite, notices=(*suite.notices, never_begun(settings.book, suite.name)))
        settings = replace(settings, resume=False, retry_errors=False)
    identity, resumed, header, stopper = identify(suite), None, None, None
    if settings.resume:
        resumed = settings.book or books.latest_path(suite.name)
        header = read_header(resumed)
        books.check_same_run(resumed, header, identity, settings.selection)
        pairs, trials = read_plan(resumed), header.trials
    else:
        pairs = with_twins(suite, settings.selection.pairs(suite.spec))
        trials = settings.selection.trials or suite.spec.trials
    if until := settings.until.rule(header):
        from trialbook.running.stopping import Stopper

        stopper = Stopper(until, scheme or named("pass@1"), suite.spec.tasks, pairs, trials)
    if settings.cluster:
        from trialbook.running.cluster.opening import build_coordinators_rig

        rig = build_coordinators_rig(suite, identity, pairs, Budget(settings.budget))
    else:
        rig = build_rig(suite, pairs, settings.max_reply_mib, Budget(settings.budget))
    return Prepared(suite, settings, identity, rig, pairs, trials, resumed, stopper)


def run_prepared(prepared: Prepared, progress: Progress | None = None) -> Ending:
    path = prepared.resumed or prepared.settings.book or books.new_path(prepared.suite.name)
    prepared.rig.clear_to_start(path)

    async def sit() -> Ending:
        # The venue comes first, so that a mistake which only a worker finds leaves no book behind.
        async with _venue(prepared, path) as venue:
            return await _Run(prepared, venue, progress).fill(path)

    try:
        return run_blocking(sit())
    except KeyboardInterrupt:
        if not path.exists():
            raise
        raise RunInterrupted(path) from None


def _venue(prepared: Prepared, book: Path) -> AbstractAsyncContextManager[Venue]:
    if prepared.settings.cluster is None:
        return Here(prepared.rig).opened(prepared.concurrency)
    from trialbook.running.cluster.opening import coordinating

    return coordinating(prepared, prepared.settings.cluster, book)


def _new_contents(prepared: Prepared, facts: Facts) -> Contents:
    scrubber, selection = prepared.rig.scrubber, prepared.settings.selection
    new = books.new_contents(prepared.suite, prepared.identity, facts, scrubber, selection, prepared.pairs)
    new.header.until = asdict(prepared.stopper.until) if prepared.stopper else {}
    return new


@dataclass(slots=True)
class _Run:
    prepared: Prepared
    venue: Venue
    progress: Progress | None

    async def fill(self, path: Path) -> Ending:
        budget = self.prepared.rig.meters.budget
        new = None if self.prepared.resumed else _new_contents(self.prepared, self.venue.facts)
        with writing(path, new) as book:
            tally = Tally(planned=self.prepared.trials * len(self.prepared.pairs))
            budget.spent = book.spent()
            try:
                notices = await self._run_missing(book, tally)
            except BookWriteError as error:
                notices = [Notice("book-unwritable", f"{error} The run stopped; its stored trials are safe.")]
        notices += [*self.venue.notices(), *self.prepared.rig.bench.notices()]
        notices += tally.budget_notices(budget)
        return Ending(path, tally.done, tally.planned, (*tally.notices(), *notices), budget.spent)

    async def _run_missing(self, book: BookWriter, tally: Tally) -> list[Notice]:
        prepared, bench, stopper = self.prepared, self.prepared.rig.bench, self.prepared.stopper
        storing = Storing(book)
        bench.enrol(book)

        async def store(trial: Trial) -> None:
            # Before its judges, so that whatever becomes of them, the agent's work is kept.
            trial_id = await storing.add(trial, replace=(trial.system, trial.task, trial.trial) in stored)
            if trial.waiting:
                trial = await bench.judge(book, trial_id)
            if not trial.waiting:
                tally.add(trial)
                if stopper:
                    stopper.add(trial)
                self._report(tally)

        with self._noting_in_header(book):
            await bench.judge_all(book, prepared.concurrency, prepared.settings.retry_errors)
            stored = book.finished()
            self._count_stored(book, stored, tally)
            concurrency = min(prepared.concurrency, tally.planned - tally.done)
            keys = self._keys(book, stored, concurrency)
            guarded = guarding(book, prepared.rig, concurrency, prepared.settings.retry_errors)
            with nullcontext() if prepared.settings.cluster else guarded:
                stopped = await run_trials(prepared.rig, self.venue, keys, concurrency, store)
            if stopper and stopper.reached:
                stopper.note_in(book)
                tally.planned = tally.done
        return [
            Notice(
                "system-stopped", f"System '{system}' was stopped: {reason} Its trials are left for --resume."
            )
            for system, reason in stopped.items()
        ]

    def _keys(self, book: BookWriter, stored: Finished, concurrency: int) -> Iterator[TrialKey | None]:
        if (stopper := self.prepared.stopper) is None:
            return self.prepared.keys_left(stored)
        lacking = partial(self.prepared.lacks, stored)
        stopper.catch_up(book, lacking)
        return stopper.keys(lacking, concurrency)

    def _count_stored(self, book: BookWriter, stored: Finished, tally: Tally) -> None:
        prepared = self.prepared
        tally.done = sum(not prepared.runs_again(status) for status, _ in stored.values()) - book.waiting()
        tally.passed = sum(passed for _, passed in stored.values())
        if tally.done < tally.planned and stored:
            books.note_changed_code(book.header, self.venue.facts)
            book.save_header()
        self._report(tally)

    @contextmanager
    def _noting_in_header(self, book: BookWriter) -> Iterator[None]:
        """What later readers and sittings must know, however this one ends."""
        header = book.header
        try:
            yield
        finally:
            header.cut_off_usd += max(self.prepared.rig.meters.budget.spent - book.spent(), 0.0)
            header.notices |= {doubt.code: doubt.message for doubt in self.venue.doubts()}
            book.save_header()

    def _report(self, tally: Tally) -> None:
        if self.progress:
            self.progress(tally.done, tally.passed, tally.planned)
