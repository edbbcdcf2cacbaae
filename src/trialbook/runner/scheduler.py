"""Keeps a number of trials in flight until all are done."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from trialbook.models.account import BudgetSpent
from trialbook.records.recording import SystemStopped
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.context import RunContext
from trialbook.runner.executors.base import Executor, ExecutorClosed

Finished = Callable[[Trial], Awaitable[None] | None]


async def run_trials(
    context: RunContext,
    executor: Executor,
    keys: Iterable[TrialKey | None],
    concurrency: int,
    finished: Finished,
) -> dict[str, str]:
    """Returns the systems that were stopped, each with the reason. An error from `finished` ends the run.

    A key of None means "none for now": `keys` is asked again once a trial in flight has finished, and with
    none in flight the run is over.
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


async def _run_one(context: RunContext, executor: Executor, key: TrialKey, finished: Finished) -> None:
    if storing := finished(trial := await executor.run_trial(*key)):
        await storing
    unknown = trial.status == "ok" and trial.cost_usd is None and not executor.facts.systems[key[0]].metered
    if unknown and context.meters.budget.limit is not None:
        raise SystemStopped("it reports no cost, so the budget cannot hold. Give it an `endpoint` to meter.")
