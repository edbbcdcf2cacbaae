"""One sitting of a run: open the book, and run the trials that it lacks."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.analysis.schemes import Scheme, named
from trialbook.book.opening import Finished
from trialbook.book.reading import read_header, read_plan
from trialbook.book.writing import BookWriteError, BookWriter, Contents, writing
from trialbook.isolation.blocking import run_blocking
from trialbook.models.account import Budget
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.text import counted, shorten
from trialbook.records.trial import ERROR_STATUSES, Status, Trial, TrialKey, verdicts_pass
from trialbook.runner import resume
from trialbook.runner.context import RunContext, build_context
from trialbook.runner.crashes import guarding
from trialbook.runner.executors.base import Executor, Facts
from trialbook.runner.executors.cluster.settings import ClusterSettings
from trialbook.runner.executors.local import LocalExecutor
from trialbook.runner.resume import Identity, identify, never_begun
from trialbook.runner.scheduler import Storing, run_trials
from trialbook.runner.selection import Pair, Selection, with_twins
from trialbook.runner.stopping import Stopper, UntilFlags
from trialbook.runner.trial import TEARDOWN_FAILED
from trialbook.suite.loading import Suite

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


def run_prepared(prepared: "Prepared", progress: Progress | None = None) -> Ending:
    path = prepared.resumed or prepared.settings.book or resume.new_path(prepared.suite.name)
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


def _executor(prepared: "Prepared", book: Path) -> AbstractAsyncContextManager[Executor]:
    if prepared.settings.cluster is None:
        return LocalExecutor(prepared.context).opened(prepared.concurrency)
    from trialbook.runner.executors.cluster.opening import coordinating

    return coordinating(prepared, prepared.settings.cluster, book)


def _new_contents(prepared: "Prepared", facts: Facts) -> Contents:
    scrubber, selection = prepared.context.scrubber, prepared.settings.selection
    new = resume.new_contents(prepared.suite, prepared.identity, facts, scrubber, selection, prepared.pairs)
    new.header.until = asdict(prepared.stopper.until) if prepared.stopper else {}
    return new


@dataclass(slots=True)
class _Run:
    prepared: "Prepared"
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

    async def _run_missing(self, book: BookWriter, tally: "Tally") -> list[Notice]:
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

    def _count_stored(self, book: BookWriter, stored: Finished, tally: "Tally") -> None:
        prepared = self.prepared
        tally.done = sum(not prepared.runs_again(status) for status, _ in stored.values()) - book.waiting()
        tally.passed = sum(passed for _, passed in stored.values())
        if tally.done < tally.planned and stored:
            resume.note_changed_code(book.header, self.executor.facts)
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

    def _report(self, tally: "Tally") -> None:
        if self.progress:
            self.progress(tally.done, tally.passed, tally.planned)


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
class Prepared:
    """A run that has passed every check, and has touched nothing yet."""

    suite: Suite
    settings: RunSettings
    identity: Identity
    context: RunContext
    pairs: list[Pair]
    trials: int
    #: The book to resume.
    resumed: Path | None
    #: For a run with `--until`.
    stopper: Stopper | None = None

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*self.suite.notices, *self.context.notices)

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
        resumed = settings.book or resume.latest_path(suite.name)
        header = read_header(resumed)
        resume.check_same_run(resumed, header, identity, settings.selection)
        pairs, trials = read_plan(resumed), header.trials
    else:
        pairs = with_twins(suite, settings.selection.pairs(suite.spec))
        trials = settings.selection.trials or suite.spec.trials
    if until := settings.until.rule(header):
        stopper = Stopper(until, scheme or named("pass@1"), suite.spec.tasks, pairs, trials)
    if settings.cluster:
        from trialbook.runner.executors.cluster.opening import build_coordinators_context

        context = build_coordinators_context(suite, identity, pairs, Budget(settings.budget))
    else:
        context = build_context(suite, pairs, settings.max_reply_mib, Budget(settings.budget))
    return Prepared(suite, settings, identity, context, pairs, trials, resumed, stopper)


@dataclass(slots=True)
class Tally:
    planned: int
    done: int = 0
    passed: int = 0
    unpriced: int = 0
    _failures: Counter[tuple[str, Status]] = field(default_factory=Counter)
    _examples: dict[tuple[str, Status], str] = field(default_factory=dict)
    _teardowns: list[str] = field(default_factory=list)

    def add(self, trial: Trial) -> None:
        self.done += 1
        self.passed += verdicts_pass(trial.verdicts)
        self.unpriced += trial.cost_usd is None
        if trial.status not in ("ok", "refused"):
            kind = trial.system, trial.status
            self._failures[kind] += 1
            self._examples.setdefault(
                kind, f"task '{trial.task}': {shorten(' '.join(str(trial.error).split()))}"
            )
        if trial.stderr and TEARDOWN_FAILED in trial.stderr:
            self._teardowns.append(trial.task)

    def notices(self) -> Iterator[Notice]:
        for (system, status), count in sorted(self._failures.items()):
            example = self._examples[system, status]
            yield Notice(
                "failed-trials", f"{counted(count, 'trial')} of '{system}' ended in {status}, as on {example}"
            )
        if self._teardowns:
            yield Notice(
                "teardown-failed",
                f"Tear-down failed after {counted(len(self._teardowns), 'trial')}, as on task "
                f"'{self._teardowns[0]}'. The verdicts stand; each trial's standard error has the traceback.",
            )

    def budget_notices(self, budget: Budget) -> Iterator[Notice]:
        if budget.used_up and self.done < self.planned:
            spent = f"The run has cost ${budget.spent:.4g}, which is its whole budget of ${budget.limit:g}."
            yield Notice("budget-spent", f"{spent} Resume it with a larger --budget, or with none.")
        if budget.limit is not None and self.unpriced:
            unknown = f"The cost of {counted(self.unpriced, 'trial')} is unknown"
            yield Notice("budget-incomplete", f"{unknown}, so the run may have spent more than it counted.")
