"""Keeps one process going on each worker, as workers come and go."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.runner.context import Meters
from trialbook.runner.executors.base import Facts
from trialbook.runner.executors.cluster.lines import GRACE_SECONDS, TICK_SECONDS, Crashed, Lost
from trialbook.runner.executors.cluster.link import Link
from trialbook.runner.executors.cluster.workers import Workers


@dataclass(slots=True)
class Crew:
    workers: Workers
    job: bytes
    meters: Meters
    #: Seconds to wait for a worker, and for a word from a process that may have frozen.
    timeout: float
    patience: float

    notices: list[Notice] = field(default_factory=list)
    #: What the first worker found, which all the others must find too.
    _facts: Facts | None = None
    _links: dict[str, Link] = field(default_factory=dict)
    _keepers: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _unfit: dict[str, str] = field(default_factory=dict)
    _preparing: int = 0

    @property
    def links(self) -> dict[str, Link]:
        """The processes that are ready, by worker."""
        return {name: link for name, link in self._links.items() if not link.channel.ended}

    @asynccontextmanager
    async def gathered(self) -> AsyncIterator[Facts]:
        """Waits for the workers that are there, so that a mistake on any of them precedes the first trial."""
        recruiting = asyncio.create_task(self._recruit())
        try:
            await self._wait_until(lambda: bool(self._unfit) or 0 < len(self.links) == len(self._keepers))
            for name, reason in self._unfit.items():
                raise TrialbookError(f"Worker {name} cannot run the suite: {reason}")
            if self._facts is None:
                raise TrialbookError(
                    f"No worker answered within {self.timeout:g} s. Start one with `dask worker ADDRESS`, "
                    "or wait longer with --worker-timeout."
                )
            yield self._facts
        finally:
            tasks = [recruiting, *self._keepers.values()]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def wait_for_one(self) -> None:
        await self._wait_until(lambda: bool(self.links))

    async def _wait_until(self, ready: Callable[[], bool]) -> None:
        """Or until the time-out, which does not run out on a process that is loading the suite."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self.timeout
        while not ready() and (self._preparing or clock() < deadline):
            await asyncio.sleep(0.01)

    @asynccontextmanager
    async def process_on(self, name: str) -> AsyncIterator[Link]:
        """A new process that is ready for trials."""
        line = await self.workers.start(name, self.patience)
        link = Link(line, self.meters)
        try:
            await self._prepare(link)
            serving = asyncio.create_task(link.channel.serve())
            try:
                yield link
            finally:
                serving.cancel()
        finally:
            await line.close(0 if link.channel.ended else GRACE_SECONDS)

    async def _prepare(self, link: Link) -> None:
        self._preparing += 1
        try:
            facts, notices = await link.prepare(self.job)
        except Crashed as crash:
            cause = crash.crash.cause
            raise TrialbookError(f"its process {cause} as it loaded the suite. See its output.") from None
        finally:
            self._preparing -= 1
        self._facts = self._facts or facts
        if difference := self._facts.difference_from(facts):
            raise TrialbookError(
                f"{difference} differs from the other workers', and one run must not mix two."
            )
        self.notices += [notice for notice in notices if notice not in self.notices]

    async def _recruit(self) -> None:
        while True:
            for name in await self.workers.names():
                if name not in self._keepers and name not in self._unfit:
                    self._keepers[name] = asyncio.create_task(self._keep(name))
            await asyncio.sleep(TICK_SECONDS)

    async def _keep(self, name: str) -> None:
        try:
            with suppress(Lost):
                async with self.process_on(name) as link:
                    self._links[name] = link
                    if isinstance(ending := await link.channel.ending(), Lost):
                        self.notices.append(Notice("worker-lost", f"Worker {name} was lost: {ending}."))
        except TrialbookError as error:
            self._unfit[name] = str(error)
            self.notices.append(Notice("worker-unfit", f"Worker {name} was left out: {error}"))
        finally:
            del self._keepers[name]
