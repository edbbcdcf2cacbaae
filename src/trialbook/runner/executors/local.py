"""Runs trials in this process."""

import resource
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from trialbook.isolation.functions import shared_loop
from trialbook.isolation.output import route_prints
from trialbook.isolation.pauses import pauses
from trialbook.records.messages import Notice
from trialbook.records.trial import Trial
from trialbook.runner.context import ReadySystem, RunContext
from trialbook.runner.crashes import run_guarded
from trialbook.runner.executors.base import LOOP_BLOCKED, RUN_SUSPENDED, Facts, SystemFacts


class LocalExecutor:
    def __init__(self, context: RunContext) -> None:
        self.facts = Facts(
            {name: _facts_of(system) for name, system in context.systems.items()}, dict(context.code)
        )
        self._rig = context
        self._blocked_before = shared_loop.times_blocked
        self._paused_before = pauses.count

    @asynccontextmanager
    async def opened(self, concurrency: int) -> AsyncIterator["LocalExecutor"]:
        _allow_open_files(8 * concurrency + 256)
        try:
            with route_prints():
                async with self._rig.meters.opened():
                    yield self
        finally:
            for system in self._rig.systems.values():
                if system.faults is None:  # A twin shares its agent.
                    await system.agent.close()

    async def run_trial(self, system: str, task: str, number: int) -> Trial:
        return await run_guarded(self._rig, system, task, number)

    def notices(self) -> Sequence[Notice]:
        return ()

    def doubts(self) -> Sequence[Notice]:
        happened = {
            LOOP_BLOCKED: shared_loop.times_blocked > self._blocked_before,
            RUN_SUSPENDED: pauses.count > self._paused_before,
        }
        return [notice for notice in happened if happened[notice]]


def _facts_of(system: ReadySystem) -> SystemFacts:
    found = {
        "faults_of": system.spec.name if system.faults else None,
        "harness_version": system.agent.version,
        "stepless": not system.agent.records_steps,
    }
    return SystemFacts(system.spec.name, system.metered, {key: text for key, text in found.items() if text})


def _allow_open_files(count: int) -> None:
    """Running out of them would look like the agent's broken connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
