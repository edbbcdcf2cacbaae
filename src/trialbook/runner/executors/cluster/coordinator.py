"""Gives each trial to a worker, and to another if that one is lost. Only one result is ever taken."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.text import counted
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.crashes import Findings, findings_from, unfinished_trial
from trialbook.runner.executors.base import ExecutorClosed, Facts
from trialbook.runner.executors.cluster.crew import Crew
from trialbook.runner.executors.cluster.lines import Crashed, Lost
from trialbook.runner.executors.cluster.link import Link
from trialbook.suite.tasks import TaskSpec

#: A trial that this many workers were lost with may well be the cause, as by using up their memory.
_MOST_LOSSES = 4
#: Processes that each hold a single trial, at one time.
_MOST_ALONE = 4


@dataclass(slots=True)
class Coordinator:
    crew: Crew
    facts: Facts
    tasks: dict[str, TaskSpec]
    _tickets: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    _doubts: set[Notice] = field(default_factory=set)
    _moved: set[TrialKey] = field(default_factory=set)
    #: The processes that crashed, and those of them for which a trial was found to be the cause.
    _crashed: dict[Link, Findings] = field(default_factory=dict)
    _explained: set[Link] = field(default_factory=set)
    _deserted: bool = False
    _alone: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_ALONE))

    async def run_trial(self, system: str, task: str, number: int) -> Trial:
        key, ticket, losses = (system, task, number), next(self._tickets), 0
        suspect_of: Link | None = None
        while losses < _MOST_LOSSES:
            try:
                if suspect_of:
                    async with self._alone:
                        if suspect_of not in self._explained:
                            return await self._run_alone(key, ticket, suspect_of)
                    suspect_of = None  # Another trial has proved to be the cause meanwhile.
                _, link = await self._idlest()
                return await self._run_on(link, key, ticket)
            except Crashed as crash:
                found = self._findings(link, crash)
                if found.blamed and found.blamed[0][0] == ticket:
                    self._explained.add(link)
                    return unfinished_trial(key, self.tasks[task], *found.blamed[0][1:])
                # With no record to go by, any trial may be the cause.
                if ticket in found.suspects or not (found.blamed or found.suspects):
                    suspect_of = link
            except (Lost, TrialbookError):
                self._moved.add(key)
                losses += 1
        error = f"{losses} workers were lost while they had this trial"
        return unfinished_trial(key, self.tasks[task], "infra_error", error)

    def _findings(self, link: Link, crash: Crashed) -> Findings:
        if link not in self._crashed:
            self._crashed[link] = findings_from(crash.crash, True, Findings())
        return self._crashed[link]

    async def _run_on(self, link: Link, key: TrialKey, ticket: int, alone: bool = False) -> Trial:
        trial = await link.run(key, ticket, alone)
        self._doubts.update(link.doubts)
        return trial

    async def _run_alone(self, key: TrialKey, ticket: int, suspect_of: Link) -> Trial:
        """In a process of its own, a trial shows whether it is the cause."""
        async with self.crew.process_on((await self._idlest())[0]) as link:
            try:
                return await self._run_on(link, key, ticket, alone=True)
            except Crashed as crash:
                self._explained.add(suspect_of)
                if blamed := findings_from(crash.crash, True, Findings()).blamed:
                    return unfinished_trial(key, self.tasks[key[1]], *blamed[0][1:])
                error = f"the process {crash.crash.cause}"
                return unfinished_trial(key, self.tasks[key[1]], "infra_error", error)

    async def _idlest(self) -> tuple[str, Link]:
        links = self.crew.links
        if not links and not self._deserted:
            await self.crew.wait_for_one()
            links = self.crew.links
        if not links:
            self._deserted = True
            raise ExecutorClosed
        return min(links.items(), key=lambda named: named[1].in_flight)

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
            *([Notice("worker-crashed", message)] if self._crashed.keys() - self._explained else []),
        ]
