"""Runs a suite into a book.

`prepare` checks the suite and the options, and works out which trials are needed. `run_prepared` opens an
executor and the book, has the scheduler run the trials that the book lacks, and stores each as it finishes.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from trialbook.analysis.schemes import Scheme, named
from trialbook.book.reading import read_header, read_plan
from trialbook.book.verdicts import Finished
from trialbook.book.writing import BookWriteError, BookWriter, Contents, writing
from trialbook.grading.identity import has_revised_own_checks, remember_code
from trialbook.isolation.blocking import run_blocking
from trialbook.isolation.supervisor import hide_keys
from trialbook.models.account import Budget
from trialbook.records.drawing import Baseline
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice, Plural
from trialbook.records.recording import UNREAD
from trialbook.records.secrets import Scrubber, named_keys
from trialbook.records.text import shorten
from trialbook.records.trial import Status, Trial, TrialKey, verdicts_pass
from trialbook.runner import imported_code, resume
from trialbook.runner.context import Prepared, build_context
from trialbook.runner.executors.base import Executor
from trialbook.runner.executors.local import LocalExecutor
from trialbook.runner.options import RunOptions
from trialbook.runner.outages import OutageWatch, book_notices, watch_systems
from trialbook.runner.scheduler import CommitQueue, run_trials
from trialbook.runner.selection import Selection, sampled, seed_of, select
from trialbook.runner.stopping import Stopper, stopping_rule
from trialbook.runner.trial import TEARDOWN_FAILED
from trialbook.suite.loading import Suite

#: Called with the trials done, passed and planned: once at the start, and then after each trial.
Progress = Callable[[int, int, int], None]

_UNREAD_CALLS = "calls-not-understood"


@dataclass(frozen=True, slots=True)
class RunSummary:
    book: Path
    done: int
    #: Equal to `done` if the run is finished, also where it has stopped by its `--until` rule.
    planned: int
    notices: tuple[Notice, ...]
    spent_usd: float


class RunInterrupted(KeyboardInterrupt):
    def __init__(self, book: Path) -> None:
        super().__init__(f"the finished trials are in {book}, and the run can be resumed")
        self.book = book


def prepare(
    suite: Suite,
    options: RunOptions,
    scheme: Scheme | None = None,
    isolated: bool = False,
    with_earlier: Callable[[Selection], Selection] | None = None,
) -> Prepared:
    """Makes every check, and writes nothing. `scheme` is the suite's own, which `--until` counts by.

    `with_earlier` reads `--baseline` and `--prior` into a new run's selection.
    """
    scheme, chosen = scheme or named("pass@1"), None
    book = None if options.book is None else Path(options.book)
    if options.resume and book and not book.exists():
        suite = replace(suite, notices=(*suite.notices, resume.missing_book_notice(book, suite.name)))
        options = replace(options, resume=False, retry_errors=False)
    identity, resumed, header, stopper = resume.identify(suite), None, None, None
    if options.resume:
        resumed = book or resume.latest_path(suite.name)
        header = read_header(resumed)
        resume.check_same_run(resumed, header, suite, identity, options)
        pairs, trials = read_plan(resumed), header.trials
        until = stopping_rule(options, header)
        baseline = Baseline(**header.baseline) if header.baseline else None
    else:
        options = replace(options, draw_seed=seed_of(options)) if options.sample else options
        until, chosen = stopping_rule(options, None), select(suite, options)
        chosen = with_earlier(chosen) if with_earlier else chosen
        if options.sample:
            chosen = sampled(
                chosen, suite.spec, options.sample, seed_of(options), scheme.weighting == "domain"
            )
        pairs, trials, baseline = chosen.pairs, options.trials or suite.spec.trials, chosen.baseline
    if until:
        stopper = Stopper(until, scheme, suite.spec.tasks, pairs, trials, baseline)
    _check_one_receiver(suite, options, {system for system, _ in pairs})
    # A module may start a program as it is imported, and workers write where this process does.
    hide_keys(Scrubber(named_keys([identity.settings, identity.systems])).secrets)
    if options.uses_workers or isolated:
        from trialbook.runner.executors.coordinator import build_coordinator_context

        context = build_coordinator_context(suite, identity, pairs, options.budget)
    else:
        context = build_context(suite, pairs, options.max_reply_mib, Budget(options.budget))
    return Prepared(suite, options, identity, context, pairs, trials, resumed, stopper, isolated, chosen)


def _check_one_receiver(suite: Suite, options: RunOptions, names: set[str]) -> None:
    for system in suite.spec.systems if options.cluster is not None or (options.workers or 0) > 1 else ():
        if system.name in names and system.traces and system.traces.port:
            raise TrialbookError(
                f"system '{system.name}' takes spans on port {system.traces.port}, which several workers "
                "cannot share. Run it without --workers and --cluster, and raise --concurrency instead."
            )


def run_prepared(prepared: Prepared, progress: Progress | None = None) -> RunSummary:
    path = Path(prepared.resumed or prepared.options.book or resume.new_path(prepared.suite.name))
    prepared.context.check_sandbox(path)

    async def run() -> RunSummary:
        # The executor opens first, so that a mistake which only a worker can find leaves no book behind.
        async with _executor(prepared, path) as executor:
            return await _Run(prepared, executor, progress).fill(path)

    try:
        return run_blocking(run())
    except KeyboardInterrupt:
        if not path.exists():
            raise
        raise RunInterrupted(path) from None


def _executor(prepared: Prepared, book: Path) -> AbstractAsyncContextManager[Executor]:
    """Dask and the process pool are imported only for a run that uses them."""
    if prepared.options.cluster is not None:
        from trialbook.runner.executors.dask import DaskExecutor

        return DaskExecutor(prepared, book).opened()
    if prepared.options.workers is not None or prepared.isolated:
        from trialbook.runner.executors.processes import IsolatedExecutor, ProcessExecutor

        return (IsolatedExecutor if prepared.isolated else ProcessExecutor)(prepared, book).opened()
    return LocalExecutor(prepared.context).opened(prepared.concurrency)


class _Run:
    """Fills a book with the trials that it lacks."""

    def __init__(self, prepared: Prepared, executor: Executor, progress: Progress | None) -> None:
        self.prepared, self.executor, self.progress = prepared, executor, progress
        self.watches: dict[str, OutageWatch] = {}
        self.tally = _Tally(planned=prepared.trials * len(prepared.pairs))

    async def fill(self, path: Path) -> RunSummary:
        prepared, tally, budget = self.prepared, self.tally, self.prepared.context.meters.budget
        with writing(path, None if prepared.resumed else self._new_contents()) as book:
            book.count_as_spent(book.header.spent_usd)  # The last process may have been killed.
            budget.spent = book.spent()
            try:
                stopped = await self._run_missing(book)
                notices = [_stopped_notice(system, reason) for system, reason in stopped.items()]
            except BookWriteError as error:
                message = Message("{error} The run stopped; its stored trials are safe.", error=str(error))
                notices = [Notice("book-unwritable", message)]
        notices += [
            *filter(None, (watch.notice() for watch in self.watches.values())),
            *self.executor.notices(),
            *prepared.context.judge_runner.notices(book.header.keeps_content),
        ]
        notices += tally.budget_notices(budget)
        return RunSummary(path, tally.done, tally.planned, (*tally.notices(), *notices), budget.spent)

    def _new_contents(self) -> Contents:
        prepared, facts, scrubber = self.prepared, self.executor.facts, self.prepared.context.scrubber
        new = resume.new_contents(
            prepared.suite, prepared.options, prepared.identity, prepared.pairs, facts, scrubber
        )
        new.header.until = asdict(prepared.stopper.until) if prepared.stopper else {}
        if chosen := prepared.selection:
            new.header.notices |= {notice.code: notice.message for notice in chosen.notices}
            new.header.baseline = asdict(chosen.baseline) if chosen.baseline else {}
        return new

    async def _run_missing(self, book: BookWriter) -> dict[str, str]:
        """Returns the systems that were stopped, each with the reason."""
        prepared, tally, stopper = self.prepared, self.tally, self.prepared.stopper
        judge_runner, commits = prepared.context.judge_runner, CommitQueue(book)
        judge_runner.enrol(book)
        judge_runner.max_pause, judge_runner.trials_due = prepared.options.max_pause, tally.planned
        keeps_content, folder = book.header.keeps_content, prepared.suite.folder
        prompts = {} if keeps_content else {task.id: task.prompt for task in prepared.suite.spec.tasks}

        async def store(trial: Trial) -> None:
            if trial.called_endpoint is not None:
                called = book.header.endpoints_called
                called[trial.system] = called.get(trial.system) or trial.called_endpoint
            if (names := self.executor.new_imports()) and imported_code.remember(book.header, folder, names):
                book.save_header()
            # The trial is stored before its judges are asked, so that the agent's work is kept if they fail.
            trial_id = await commits.add(trial, replace=(trial.system, trial.task, trial.trial) in stored)
            if _UNREAD_CALLS not in book.header.notices and (notice := _unread_notice(trial)):
                book.header.notices[notice.code] = notice.message
                book.save_header()
            if trial.waiting and keeps_content:
                trial = await judge_runner.judge(book, trial_id)
            elif trial.waiting:
                trial.prompt = prepared.context.scrubber.text(prompts[trial.task])
                await judge_runner.judge_in_memory(book, trial)
            if not trial.waiting:
                tally.add(trial)
                if stopper:
                    stopper.add(trial)
                self._report_progress()

        with self._saving_header(book):
            if keeps_content:
                await judge_runner.judge_all(book, prepared.concurrency, prepared.options.retry_errors)
            else:
                book.give_up_waiting()
            stored = book.finished()
            self._count_stored(book, stored)
            concurrency = min(prepared.concurrency, tally.planned - tally.done)
            keys = self._keys(book, stored, concurrency)
            self.watches = watch_systems(prepared.pairs, stored, prepared.options.max_pause)
            with self.executor.filling(book, concurrency, prepared.options.retry_errors):
                stopped = await run_trials(
                    prepared.context, self.executor, keys, concurrency, store, self.watches
                )
            if stopper and stopper.reached:
                stopper.note_in(book)
                tally.planned = tally.done
        return stopped

    def _keys(self, book: BookWriter, stored: Finished, concurrency: int) -> Iterator[TrialKey | None]:
        if (stopper := self.prepared.stopper) is None:
            return self.prepared.keys_left(stored)
        lacking = partial(self.prepared.lacks, stored)
        stopper.catch_up(book, lacking)
        return stopper.keys(lacking, concurrency)

    def _count_stored(self, book: BookWriter, stored: Finished) -> None:
        prepared, tally = self.prepared, self.tally
        tally.done = sum(not prepared.runs_again(status) for status, _ in stored.values()) - book.waiting()
        tally.passed = sum(passed for _, passed in stored.values())
        facts, folder = self.executor.facts, prepared.suite.folder
        remember_code(book, folder, facts.code, prepared.context.tasks.values())
        if not stored:
            book.header.imported_code.clear()
        elif tally.done < tally.planned:
            resume.note_changed_code(book.header, facts, folder)
            resume.note_changed_defaults(book.header, prepared.suite)
            if has_revised_own_checks(book, prepared.context.tasks.values()):
                resume.note_revised_checks(book.header)
        named = [*facts.code, *self.executor.new_imports()]
        imported_code.remember(book.header, folder, imported_code.imported_by(folder, named))
        book.save_header()
        self._report_progress()

    @contextmanager
    def _saving_header(self, book: BookWriter) -> Iterator[None]:
        """However the run ends, stores what later readers and a resumed run must know about it."""
        header, budget = book.header, self.prepared.context.meters.budget
        try:
            with budget.saved_by(partial(book.save_spending, "spent_usd")):
                yield
        finally:
            book.count_as_spent(budget.spent)
            notices = (*self.executor.book_notices(), *book_notices(self.watches.values()))
            header.notices |= {notice.code: notice.message for notice in notices}
            book.save_header()

    def _report_progress(self) -> None:
        if self.progress:
            self.progress(self.tally.done, self.tally.passed, self.tally.planned)


def _unread_notice(trial: Trial) -> Notice | None:
    if not any(step.error and step.error.startswith(UNREAD) for step in trial.steps):
        return None
    message = Message(
        "Some model calls were passed on but not understood, as by '{system}' on task '{task}'. Their "
        "messages and tool calls may be missing from the transcripts. Each such step says why.",
        system=trial.system,
        task=trial.task,
    )
    return Notice(_UNREAD_CALLS, message)


def _stopped_notice(system: str, reason: str) -> Notice:
    message = Message(
        "System '{system}' was stopped: {reason} Its trials are left for --resume.",
        system=system,
        reason=reason,
    )
    return Notice("system-stopped", message)


@dataclass(slots=True)
class _Tally:
    """Counts trials as they finish, for the progress display and the closing notices."""

    planned: int
    done: int = 0
    passed: int = 0
    unpriced: int = 0
    _failures: Counter[tuple[str, Status]] = field(default_factory=Counter)
    #: The task and the error of the first failure of each kind.
    _examples: dict[tuple[str, Status], tuple[str, str]] = field(default_factory=dict)
    _failed_teardowns: list[str] = field(default_factory=list)

    def add(self, trial: Trial) -> None:
        self.done += 1
        self.passed += verdicts_pass(trial.verdicts)
        self.unpriced += trial.cost_usd is None
        if trial.status not in ("ok", "refused"):
            kind = trial.system, trial.status
            self._failures[kind] += 1
            self._examples.setdefault(kind, (trial.task, str(trial.error)))
        if trial.stderr and TEARDOWN_FAILED in trial.stderr:
            self._failed_teardowns.append(trial.task)

    def notices(self) -> Iterator[Notice]:
        for (system, status), count in sorted(self._failures.items()):
            task, error = self._examples[system, status]
            message = Plural(
                "{count:,} trial of '{system}' ended in {status}, as on task '{task}': {error}",
                "{count:,} trials of '{system}' ended in {status}, as on task '{task}': {error}",
                count=count,
                system=system,
                status=status,
                task=task,
                error=shorten(" ".join(error.split())),
            )
            yield Notice("failed-trials", message)
        if self._failed_teardowns:
            message = Plural(
                "Tear-down failed after {count:,} trial, as on task '{task}'. The verdicts stand; each "
                "trial's standard error has the traceback.",
                "Tear-down failed after {count:,} trials, as on task '{task}'. The verdicts stand; each "
                "trial's standard error has the traceback.",
                count=len(self._failed_teardowns),
                task=self._failed_teardowns[0],
            )
            yield Notice("teardown-failed", message)

    def budget_notices(self, budget: Budget) -> Iterator[Notice]:
        if budget.used_up and self.done < self.planned:
            message = Message(
                "The run has cost ${spent:.4g}, which is its whole budget of ${limit:g}. Resume it with a "
                "larger --budget, or with none.",
                spent=budget.spent,
                limit=budget.limit,
            )
            yield Notice("budget-spent", message)
        if budget.limit is not None and self.unpriced:
            message = Plural(
                "The cost of {count:,} trial is unknown, so the run may have spent more than it counted.",
                "The cost of {count:,} trials is unknown, so the run may have spent more than it counted.",
                count=self.unpriced,
            )
            yield Notice("budget-incomplete", message)
