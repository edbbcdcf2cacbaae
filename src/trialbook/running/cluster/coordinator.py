"""Gives each trial to a worker, and to another if that one is lost. Only one result is ever taken."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.text import counted
from trialbook.records.trial import Status, Trial, TrialKey
from trialbook.running.cluster.crew import Crew
from trialbook.running.cluster.lines import Crashed, Froze, Lost
from trialbook.running.cluster.link import Link
from trialbook.running.venue import Facts, VenueClosed
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import PythonAgentSpec

#: A trial that this many workers were lost with may well be the cause, as by using up their memory.
_MOST_LOSSES = 4
#: Processes that each hold a single trial, at one time.
_MOST_ALONE = 4


@dataclass(slots=True)
class Coordinator:
    crew: Crew
    facts: Facts
    suite: SuiteSpec
    _doubts: set[Notice] = field(default_factory=set)
    _moved: set[TrialKey] = field(default_factory=set)
    #: The processes that crashed, and those of them that had a trial which then crashed its own too.
    _crashed: set[Link] = field(default_factory=set)
    _explained: set[Link] = field(default_factory=set)
    _deserted: bool = False
    _alone: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_ALONE))

    async def run_trial(self, system: str, task: str, number: int) -> Trial:
        key, losses, crashed = (system, task, number), 0, None
        while losses < _MOST_LOSSES:
            _, link = await self._idlest()
            try:
                return await (self._run_alone(key, crashed) if crashed else self._run_on(link, key))
            except Crashed:
                # Any trial in that process may be the cause. In one of its own, each shows whether it is.
                self._crashed.add(crashed := link)
            except (Lost, TrialbookError):
                self._moved.add(key)
                losses += 1
        return self._failed(key, "infra_error", f"{losses} workers were lost while they had this trial")

    async def _run_on(self, link: Link, key: TrialKey) -> Trial:
        trial = await link.run(key)
        self._doubts.update(link.doubts)
        return trial

    async def _run_alone(self, key: TrialKey, crashed: Link) -> Trial:
        async with self._alone, self.crew.process_on((await self._idlest())[0]) as link:
            try:
                return await self._run_on(link, key)
            except Crashed as crash:
                self._explained.add(crashed)
                return self._failed(key, self._status_of(key[0], crash), f"the process that ran it {crash}")

    async def _idlest(self) -> tuple[str, Link]:
        if not self._deserted:
            await self.crew.wait_for_one()
        if not (links := self.crew.links):
            self._deserted = True
            raise VenueClosed
        return min(links.items(), key=lambda named: named[1].in_flight)

    def _status_of(self, system: str, crash: Crashed) -> Status:
        """Other kinds of agent run outside the process, so for them a tool or a check ended it."""
        name = self.facts.systems[system].spec_name
        if not any(s.name == name and isinstance(s.agent, PythonAgentSpec) for s in self.suite.systems):
            return "infra_error"
        return "timeout" if isinstance(crash, Froze) else "agent_error"

    def _failed(self, key: TrialKey, status: Status, error: str) -> Trial:
        bound = next(task.bound for task in self.suite.tasks if task.id == key[1])
        return Trial(*key, status, bound=bound, error=error)

    def notices(self) -> Sequence[Notice]:
        notices = list(self.crew.notices)
        if self._moved:
            moved = f"{counted(len(self._moved), 'trial')} went to another worker and started again."
            notices.append(Notice("trials-moved", f"{moved} Each is in the book at most once."))
        if self._deserted:
            notices.append(Notice("no-workers", f"No worker answered for {self.crew.timeout:g} s."))
        return notices

    def doubts(self) -> Sequence[Notice]:
        message = (
            "A worker's process crashed, and the trials that it had started again. The crash did not recur, "
            "so it counts against none of them. If an agent caused it, that agent's score is too high."
        )
        return [
            *self._doubts,
            *([Notice("worker-crashed", message)] if self._crashed - self._explained else []),
        ]
