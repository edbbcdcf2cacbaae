"""One sitting of a run: open the book, and run the trials that it lacks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from trialbook.book.opening import Finished
from trialbook.book.writing import BookWriteError, BookWriter, Contents, writing
from trialbook.records.messages import Notice
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner import books
from trialbook.runner.blocking import run_blocking
from trialbook.runner.executors.base import Executor, Facts
from trialbook.runner.executors.local import LocalExecutor
from trialbook.runner.guarding import guarding
from trialbook.runner.preparing import Prepared
from trialbook.runner.scheduler import run_trials
from trialbook.runner.storing import Storing
from trialbook.runner.tally import Tally

#: Called with the trials done, passed and planned: once at the start, and then after each trial.
Progress = Callable[[int, int, int], None]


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


def run_prepared(prepared: Prepared, progress: Progress | None = None) -> Ending:
    path = prepared.resumed or prepared.settings.book or books.new_path(prepared.suite.name)
    prepared.context.clear_to_start(path)

    async def sit() -> Ending:
        # The venue comes first, so that a mistake which only a worker finds leaves no book behind.
        async with _executor(prepared, path) as executor:
            return await _Run(prepared, executor, progress).fill(path)

    try:
        return run_blocking(sit())
    except KeyboardInterrupt:
        if not path.exists():
            raise
        raise RunInterrupted(path) from None


def _executor(prepared: Prepared, book: Path) -> AbstractAsyncContextManager[Executor]:
    if prepared.settings.cluster is None:
        return LocalExecutor(prepared.context).opened(prepared.concurrency)
    from trialbook.runner.executors.cluster.opening import coordinating

    return coordinating(prepared, prepared.settings.cluster, book)


def _new_contents(prepared: Prepared, facts: Facts) -> Contents:
    scrubber, selection = prepared.context.scrubber, prepared.settings.selection
    new = books.new_contents(prepared.suite, prepared.identity, facts, scrubber, selection, prepared.pairs)
    new.header.until = asdict(prepared.stopper.until) if prepared.stopper else {}
    return new


@dataclass(slots=True)
class _Run:
    prepared: Prepared
    executor: Executor
    progress: Progress | None

    async def fill(self, path: Path) -> Ending:
        budget = self.prepared.context.meters.budget
        new = None if self.prepared.resumed else _new_contents(self.prepared, self.executor.facts)
        with writing(path, new) as book:
            tally = Tally(planned=self.prepared.trials * len(self.prepared.pairs))
            budget.spent = book.spent()
            try:
                notices = await self._run_missing(book, tally)
            except BookWriteError as error:
                notices = [Notice("book-unwritable", f"{error} The run stopped; its stored trials are safe.")]
        notices += [*self.executor.notices(), *self.prepared.context.judge_runner.notices()]
        notices += tally.budget_notices(budget)
        return Ending(path, tally.done, tally.planned, (*tally.notices(), *notices), budget.spent)

    async def _run_missing(self, book: BookWriter, tally: Tally) -> list[Notice]:
        prepared, judge_runner, stopper = (
            self.prepared,
            self.prepared.context.judge_runner,
            self.prepared.stopper,
        )
        storing = Storing(book)
        judge_runner.enrol(book)

        async def store(trial: Trial) -> None:
            # Before its judges, so that whatever becomes of them, the agent's work is kept.
            trial_id = await storing.add(trial, replace=(trial.system, trial.task, trial.trial) in stored)
            if trial.waiting:
                trial = await judge_runner.judge(book, trial_id)
            if not trial.waiting:
                tally.add(trial)
                if stopper:
                    stopper.add(trial)
                self._report(tally)

        with self._noting_in_header(book):
            await judge_runner.judge_all(book, prepared.concurrency, prepared.settings.retry_errors)
            stored = book.finished()
            self._count_stored(book, stored, tally)
            concurrency = min(prepared.concurrency, tally.planned - tally.done)
            keys = self._keys(book, stored, concurrency)
            guarded = guarding(book, prepared.context, concurrency, prepared.settings.retry_errors)
            with nullcontext() if prepared.settings.cluster else guarded:
                stopped = await run_trials(prepared.context, self.executor, keys, concurrency, store)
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
            books.note_changed_code(book.header, self.executor.facts)
            book.save_header()
        self._report(tally)

    @contextmanager
    def _noting_in_header(self, book: BookWriter) -> Iterator[None]:
        """What later readers and sittings must know, however this one ends."""
        header = book.header
        try:
            yield
        finally:
            header.cut_off_usd += max(self.prepared.context.meters.budget.spent - book.spent(), 0.0)
            header.notices |= {doubt.code: doubt.message for doubt in self.executor.doubts()}
            book.save_header()

    def _report(self, tally: Tally) -> None:
        if self.progress:
            self.progress(tally.done, tally.passed, tally.planned)
