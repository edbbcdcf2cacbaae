"""Checks a suite and a run's settings, and works out which trials the run needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.analysis.schemes import Scheme, named
from trialbook.book.opening import Finished
from trialbook.book.reading import read_header, read_plan
from trialbook.models.account import Budget
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.trial import ERROR_STATUSES, Status, TrialKey
from trialbook.runner import books
from trialbook.runner.context import RunContext, build_context
from trialbook.runner.executors.cluster.settings import ClusterSettings
from trialbook.runner.fault_twins import with_twins
from trialbook.runner.identity import Identity, identify
from trialbook.runner.resume import never_begun
from trialbook.runner.selection import Pair, Selection
from trialbook.runner.until import UntilFlags
from trialbook.suite.loading import Suite

if TYPE_CHECKING:
    from trialbook.runner.stopping import Stopper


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
    stopper: "Stopper | None" = None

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
        resumed = settings.book or books.latest_path(suite.name)
        header = read_header(resumed)
        books.check_same_run(resumed, header, identity, settings.selection)
        pairs, trials = read_plan(resumed), header.trials
    else:
        pairs = with_twins(suite, settings.selection.pairs(suite.spec))
        trials = settings.selection.trials or suite.spec.trials
    if until := settings.until.rule(header):
        from trialbook.runner.stopping import Stopper

        stopper = Stopper(until, scheme or named("pass@1"), suite.spec.tasks, pairs, trials)
    if settings.cluster:
        from trialbook.runner.executors.cluster.opening import build_coordinators_context

        context = build_coordinators_context(suite, identity, pairs, Budget(settings.budget))
    else:
        context = build_context(suite, pairs, settings.max_reply_mib, Budget(settings.budget))
    return Prepared(suite, settings, identity, context, pairs, trials, resumed, stopper)
