"""Keeps a number of trials in flight until all are done."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from trialbook.host.output import routing_prints
from trialbook.models.account import BudgetSpent
from trialbook.records.recording import SystemStopped
from trialbook.records.trial import Trial, TrialKey
from trialbook.running.rig import Rig
from trialbook.running.trial import run_trial


async def run_trials(
    rig: Rig,
    keys: Iterable[TrialKey | None],
    concurrency: int,
    finished: Callable[[Trial], Awaitable[None] | None],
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
            if rig.meters.budget.used_up or rig.bench.stopped:
                return
            if idle:
                idle -= 1
                group.create_task(work())
            try:
                await _run_unless_stopped(rig, key, stopped, finished)
            except BudgetSpent:
                return

    _allow_open_files(8 * concurrency + 256)
    try:
        with routing_prints():
            async with rig.meters.opened(), asyncio.TaskGroup() as group:
                for _ in range(concurrency):
                    group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        for system in rig.systems.values():
            if system.faults is None:  # A twin shares its agent.
                await system.agent.close()
    return stopped


async def _run_unless_stopped(
    rig: Rig, key: TrialKey, stopped: dict[str, str], finished: Callable[[Trial], Awaitable[None] | None]
) -> None:
    if (system := key[0]) not in stopped:
        try:
            if storing := finished(trial := await run_trial(rig, *key)):
                await storing
            _check_cost_is_known(rig, trial)
        except SystemStopped as stop:
            stopped.setdefault(system, str(stop))


def _check_cost_is_known(rig: Rig, trial: Trial) -> None:
    unknown = trial.status == "ok" and trial.cost_usd is None and not rig.systems[trial.system].metered
    if unknown and rig.meters.budget.limit is not None:
        raise SystemStopped("it reports no cost, so the budget cannot hold. Give it an `endpoint` to meter.")


def _allow_open_files(count: int) -> None:
    """Running out of them would look like the agent's broken connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
