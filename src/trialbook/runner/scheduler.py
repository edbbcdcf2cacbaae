"""Runs a number of trials at once until all are done, and commits finished trials to the book in batches."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from trialbook.book.writing import BookWriter
from trialbook.models.account import BudgetSpent
from trialbook.records.recording import SystemStopped
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.context import RunContext
from trialbook.runner.executors.base import Executor, ExecutorClosed

#: Called with each finished trial. The next trial in its place starts once this has returned.
OnFinished = Callable[[Trial], Awaitable[None] | None]

#: A trial, whether it replaces an earlier attempt, and the future for its id in the book.
_Entry = tuple[Trial, bool, asyncio.Future[int]]

#: A commit of this many trials shows that they are finishing fast.
_LARGE_BATCH = 8
#: After a large batch, the next commit waits this long to gather more trials.
_GATHER_SECONDS = 0.002


async def run_trials(
    context: RunContext,
    executor: Executor,
    keys: Iterable[TrialKey | None],
    concurrency: int,
    finished: OnFinished,
) -> dict[str, str]:
    """Returns the systems that were stopped, each with the reason. An error from `finished` ends the run.

    A key of None means that no trial may start yet. `keys` is asked again once a running trial has finished.
    If none is running, the run is over.
    """
    waiting = iter(keys)
    stopped: dict[str, str] = {}
    idle = 0

    async def work() -> None:
        nonlocal idle
        for key in waiting:
            if key is None:
                idle += 1
                return
            if context.meters.budget.used_up or context.judge_runner.stopped:
                return
            if idle:
                idle -= 1
                group.create_task(work())
            try:
                if key[0] not in stopped:
                    await _run_one(context, executor, key, finished)
            except SystemStopped as stop:
                stopped.setdefault(key[0], str(stop))
            except (BudgetSpent, ExecutorClosed):
                return

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return stopped


async def _run_one(context: RunContext, executor: Executor, key: TrialKey, finished: OnFinished) -> None:
    if storing := finished(trial := await executor.run_trial(*key)):
        await storing
    unknown = trial.status == "ok" and trial.cost_usd is None and not executor.facts.systems[key[0]].metered
    if unknown and context.meters.budget.limit is not None:
        raise SystemStopped("it reports no cost, so the budget cannot hold. Give it an `endpoint` to meter.")


class CommitQueue:
    """Stores the trials that finish at the same moment in one transaction, because commits are slow.

    No trial waits for another to finish. A commit takes whatever is in the queue.
    """

    def __init__(self, book: BookWriter) -> None:
        self._book = book
        self._loop = asyncio.get_running_loop()
        self._entries: list[_Entry] = []
        self._busy = False

    async def add(self, trial: Trial, *, replace: bool = False) -> int:
        """The trial's id, once it is committed. It is stored even if the caller is cancelled meanwhile."""
        if not self._entries:
            self._loop.call_later(_GATHER_SECONDS if self._busy else 0, self._commit_all)
        stored: asyncio.Future[int] = self._loop.create_future()
        self._entries.append((trial, replace, stored))
        try:
            return await stored
        except asyncio.CancelledError:
            self._commit_all()  # The book is about to close.
            raise

    def _commit_all(self) -> None:
        entries, self._entries = self._entries, []
        self._busy = len(entries) >= _LARGE_BATCH
        if entries:
            self._commit(entries)

    def _commit(self, entries: list[_Entry]) -> None:
        try:
            ids = self._book.add_all((trial, replace) for trial, replace, _ in entries)
        except Exception as error:
            if len(entries) > 1:  # A trial that the book refuses must not lose the others.
                for entry in entries:
                    self._commit([entry])
            elif not (stored := entries[0][2]).cancelled():
                stored.set_exception(error)
            return
        for (_, _, stored), trial_id in zip(entries, ids, strict=True):
            if not stored.cancelled():
                stored.set_result(trial_id)
