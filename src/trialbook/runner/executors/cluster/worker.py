"""The process that runs trials for a coordinator. It has its own sandbox and gateway, and no book."""

import asyncio
import atexit
import os
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from trialbook.isolation.blocking import run_blocking
from trialbook.isolation.crash_record import keep_crash_record
from trialbook.isolation.supervisor import end_multiprocessing
from trialbook.models.account import Budget, BudgetSpent
from trialbook.models.upstream import Limiter, ModelPool
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.recording import SystemStopped
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.context import build_context
from trialbook.runner.crashes import run_unhindered
from trialbook.runner.executors.cluster.channel import LENGTH, Channel, framed
from trialbook.runner.executors.cluster.job import Job
from trialbook.runner.executors.cluster.lines import TICK_SECONDS, SocketLine
from trialbook.runner.executors.cluster.process import RECORD
from trialbook.runner.executors.local import LocalExecutor


class SharedLimiter(Limiter):
    """The budget and an endpoint's rate hold for the whole run, so the coordinator gives calls their turn."""

    def __init__(self, url: str, take_turn: Callable[[str, float | None], Awaitable[None]]) -> None:
        super().__init__()
        self._url, self._take_turn = url, take_turn
        self._rate: float | None = None

    def limit_to(self, requests_per_minute: float | None) -> None:
        self._rate = min(filter(None, (self._rate, requests_per_minute)), default=None)

    async def enter(self) -> int:
        ticket = await super().enter()
        try:
            await self._take_turn(self._url, self._rate)
        except BaseException:
            self.leave(ticket, None)
            raise
        return ticket


class Worker:
    _channel: Channel

    def __init__(self, job: Job, root: Path) -> None:
        suite = job.settle_in(root)
        pool = ModelPool(suite.spec.prices, lambda url: SharedLimiter(url, self._take_turn))
        #: Its `spent` is this worker's own, and its `limit` what the others have left of the run's.
        self._budget = Budget(job.budget)
        self.context = build_context(suite, job.pairs, job.max_reply_mib, self._budget, pool, judging=False)
        self.context.clear_to_start(job.book)
        self.here = LocalExecutor(self.context)
        self._record = root / RECORD

    async def serve(self, connection: socket.socket, concurrency: int) -> None:
        """Until the coordinator has gone."""
        self._channel = Channel(await SocketLine.over(connection), {"run": self._run})
        with keep_crash_record(self._record, concurrency, {}) as self._flights:
            async with self.here.opened(concurrency):
                reporting = asyncio.create_task(self._report())
                await self._channel.serve()
                reporting.cancel()

    async def _run(
        self, key: TrialKey, ticket: int, alone: bool
    ) -> tuple[Trial | Exception, float, Sequence[Notice]]:
        ending: Trial | Exception
        try:
            ending = await run_unhindered(self.context, key, self._flights, ticket, alone)
        except (SystemStopped, BudgetSpent) as stop:
            ending = stop
        return ending, self._budget.spent, self.here.doubts()

    async def _take_turn(self, url: str, rate: float | None) -> None:
        if rate or self._budget.limit is not None:
            self._budget.limit = await self._channel.call("turn", self._budget.spent, url, rate)

    async def _report(self) -> None:
        """Shows that the process lives, and keeps what it spent from being lost with it."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await self._channel.call("spent", self._budget.spent)


def main(descriptor: str, root: str) -> None:
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    with connection.makefile("rb") as stream:
        stream.read(LENGTH.size)
        job = pickle.load(stream)
    # Before any event loop runs, since a user's module may start one as it is imported.
    try:
        worker = Worker(job, Path(root))
    except TrialbookError as error:
        connection.sendall(framed(TrialbookError(str(error))))
        return
    connection.sendall(framed((worker.here.facts, worker.context.notices)))
    run_blocking(worker.serve(connection, job.concurrency))


def _leave() -> None:
    """Python would wait for the threads and processes that trials left behind."""
    end_multiprocessing()
    atexit._run_exitfuncs()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    # The run may end before this process is ready.
    with suppress(ConnectionError, EOFError, pickle.UnpicklingError):
        main(*sys.argv[1:])
    _leave()
