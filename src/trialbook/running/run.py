"""A whole run: check the suite, open the book, and run the trials that it lacks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.book.reading import read_header, read_plan
from trialbook.book.writing import BookWriteError, BookWriter, Contents, TrialKey, writing
from trialbook.host.lane import shared_loop
from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.trial import ERROR_STATUSES, Trial
from trialbook.running import books
from trialbook.running.blocking import run_blocking
from trialbook.running.identity import identify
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

    def __post_init__(self) -> None:
        if self.retry_errors and not self.resume:
            raise TrialbookError("--retry-errors runs a book's failed trials again. Add --resume.")
        if self.concurrency is not None and self.concurrency < 1:
            raise TrialbookError(f"--concurrency must be 1 or more, not {self.concurrency}.")


@dataclass(frozen=True, slots=True)
class Ending:
    book: Path
    done: int
    planned: int
    notices: tuple[Notice, ...]


class RunInterrupted(KeyboardInterrupt):
    def __init__(self, book: Path) -> None:
        super().__init__(f"the finished trials are in {book}, and the run can be resumed")
        self.book = book


def run_suite(suite: Suite, settings: RunSettings, progress: Progress | None = None) -> Ending:
    identity = identify(suite)
    if settings.resume:
        path = settings.book or books.latest_path(suite.name)
        books.check_same_run(path, read_header(path), identity, settings.selection)
        pairs = read_plan(path)
    else:
        pairs = settings.selection.pairs(suite.spec)
    rig = build_rig(suite, pairs, settings.max_reply_mib)
    new = None
    if not settings.resume:
        path = settings.book or books.new_path(suite.name)
        new = books.new_contents(suite, identity, rig, settings.selection, pairs)
    run = _Run(rig, pairs, settings.concurrency or suite.spec.concurrency, settings.retry_errors, progress)
    try:
        return run_blocking(run.fill(path, new))
    except KeyboardInterrupt:
        raise RunInterrupted(path) from None


@dataclass(slots=True)
class _Run:
    rig: Rig
    pairs: list[Pair]
    concurrency: int
    retry_errors: bool
    progress: Progress | None

    async def fill(self, path: Path, new: Contents | None) -> Ending:
        with writing(path, new) as book:
            tally = Tally(planned=book.header.trials * len(self.pairs))
            try:
                notices = await self._run_missing(book, tally)
            except BookWriteError as error:
                notices = [Notice("book-unwritable", f"{error} The run stopped; its stored trials are safe.")]
        return Ending(path, tally.done, tally.planned, (*tally.notices(), *notices))

    async def _run_missing(self, book: BookWriter, tally: Tally) -> list[Notice]:
        stored = book.finished()
        again = {key for key, (status, _) in stored.items() if self.retry_errors and status in ERROR_STATUSES}
        tally.done = len(stored) - len(again)
        tally.passed = sum(passed for _, passed in stored.values())
        if tally.done < tally.planned and stored:
            books.note_changed_code(book.header, self.rig)
            book.save_header()

        def store(trial: Trial) -> None:
            book.add(trial, replace=(trial.system, trial.task, trial.trial) in again)
            tally.add(trial)
            self._report(tally)

        def wanted(key: TrialKey) -> bool:
            return key not in stored or key in again

        # Round by round, so that a run that stops early has tried its tasks equally often.
        keys = ((*pair, number) for number in range(1, book.header.trials + 1) for pair in self.pairs)
        blocked_before = shared_loop.times_blocked
        self._report(tally)
        concurrency = min(self.concurrency, tally.planned - tally.done)
        stopped = await run_trials(self.rig, filter(wanted, keys), concurrency, store)
        if shared_loop.times_blocked > blocked_before:
            book.header.notices["loop-blocked"] = (
                "An async function blocked its event loop past a time-out, so other async trials may have "
                "timed out through no fault of their own. Await slow calls, or use a plain def."
            )
            book.save_header()
        return [
            Notice(
                "system-stopped", f"System '{system}' was stopped: {reason} Its trials are left for --resume."
            )
            for system, reason in stopped.items()
        ]

    def _report(self, tally: Tally) -> None:
        if self.progress:
            self.progress(tally.done, tally.passed, tally.planned)
