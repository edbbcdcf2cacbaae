"""Runs each trial as a task on a Dask cluster. The coordinator talks only to the scheduler.

Dask places the tasks, and starts one again if its worker is lost. Only one result of a task ever comes back,
so each trial is in the book once. `dask_plugins` has the code that runs in the scheduler and in the workers.
"""

import asyncio
import itertools
import logging
import math
import pickle
import ssl
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any, Self

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.text import shorten
from trialbook.records.trial import TrialKey
from trialbook.records.version import __version__
from trialbook.runner.context import Prepared
from trialbook.runner.crashes import Blame
from trialbook.runner.executors.base import HEARTBEAT_SECONDS, ExecutorClosed, Ledger, WorkerResult
from trialbook.runner.executors.coordinator import Coordinator, unfit_error
from trialbook.runner.options import RunOptions

try:
    from distributed import Client, KilledWorker, Security

    from trialbook.runner.executors import dask_plugins
except ModuleNotFoundError:
    raise TrialbookError("--cluster needs Dask. Install it: pip install 'trialbook[cluster]'") from None

#: A trial that was on this many workers as they were lost may well be the cause, as by using up their memory.
_MOST_LOSSES = 4
#: A system's trials share tasks once this many in a row have each taken less than `_QUICK_SECONDS`.
_QUICK_STREAK = 100
_QUICK_SECONDS = 0.25
#: How long such a trial waits for others to share its task.
_GATHER_SECONDS = 0.002
_INSTALL_HINT = "Install it on the scheduler and on every worker."

#: A trial, and the future for its result. A result of None means that no worker is left.
_Entry = tuple[TrialKey, asyncio.Future[WorkerResult | None]]


@dataclass(slots=True)
class _Submitted:
    """A Dask task that has not given its results yet."""

    entries: list[_Entry]
    fetching: asyncio.Task[None]
    losses: int


class DaskExecutor(Coordinator):
    _client: Any

    def __init__(self, prepared: Prepared, book: Path) -> None:
        super().__init__(prepared, book)
        # Dask groups tasks by the part of their name before the random digits.
        name = f"trial-{uuid.uuid4().hex}"
        self._run = dask_plugins.ClusterRun(
            name, __version__, prepared.concurrency, self.timeout, self.patience
        )
        self.budget.update_ledger = self._update_ledger
        self._own_ledger = Ledger()
        self._background: set[asyncio.Task[None]] = set()
        self._numbers = itertools.count()
        self._submitted: dict[int, _Submitted] = {}
        self._batch: list[_Entry] = []
        self._quick_streaks: Counter[str] = Counter()
        self._joining: dict[str, asyncio.Task[None]] = {}
        self._rejected: dict[str, str] = {}
        self._ready = 0
        self._reachable = True
        #: The seconds for which no worker has been ready or loading the suite.
        self._seconds_without_workers = 0.0

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        """Waits for the workers that are there, so that a mistake on any of them precedes the first trial."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.prepared.context.meters.pool.close)
            self._client = await stack.enter_async_context(_connect(self.prepared.options))
            stack.push_async_callback(self._cancel_background)
            await self._register()
            self._spawn(self._watch())
            await self._wait_for_workers()
            yield self

    async def run_on_worker(self, key: TrialKey) -> WorkerResult:
        if self.out_of_workers:
            raise ExecutorClosed
        loop = asyncio.get_running_loop()
        entry: _Entry = key, loop.create_future()
        if self._quick_streaks[key[0]] < _QUICK_STREAK:
            self._submit([entry])
        else:
            if not self._batch:
                loop.call_later(_GATHER_SECONDS, self._submit_batch)
            self._batch.append(entry)
        if (result := await entry[1]) is None:
            raise ExecutorClosed
        quick = result.seconds < _QUICK_SECONDS
        self._quick_streaks[key[0]] = self._quick_streaks[key[0]] + 1 if quick else 0
        return result

    def _submit_batch(self) -> None:
        """Submits the quick trials that came together, in tasks small enough to give each worker two."""
        entries, self._batch = self._batch, []
        size = math.ceil(self.prepared.concurrency / (2 * max(self._ready, 1)))
        for start in range(0, len(entries), size):
            self._submit(entries[start : start + size])

    def _submit(self, entries: list[_Entry], losses: int = 0) -> None:
        if self.out_of_workers:
            _settle(entries, itertools.repeat(None))
            return
        number = next(self._numbers)
        self._submitted[number] = _Submitted(entries, self._spawn(self._fetch(number)), losses)

    async def _fetch(self, number: int) -> None:
        """Runs one Dask task, and hands out its results."""
        task, name = self._submitted[number], self._run.name
        keys = pickle.dumps([key for key, _ in task.entries])
        losses_before, future = task.losses, None
        try:
            future = self._client.submit(
                dask_plugins.run_trials, name, number, keys, key=(name, number), resources={name: 1}
            )
            results = pickle.loads(await future)
        except KilledWorker as error:  # Dask has its own limit on the workers that a task may lose.
            self._retry(number, max(task.losses, losses_before + error.allowed_failures + 1))
        except Exception as error:  # Dask has no common type for the errors of a lost connection.
            if future is not None and future.status == "error":
                reason = f"a Dask task failed: {shorten(repr(error), 200)}"
                _settle(self._submitted.pop(number).entries, itertools.repeat(_failed(reason)))
            else:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                self._retry(number, task.losses)
        else:
            _settle(self._submitted.pop(number).entries, iter(results))
        finally:
            if future is not None:
                future.release()

    def _retry(self, number: int, losses: int) -> None:
        """Submits each of a task's trials anew, or gives up on a trial that keeps being lost."""
        entries = self._submitted.pop(number).entries
        if len(entries) == 1 and losses >= _MOST_LOSSES:
            _settle(entries, iter([_failed(f"{losses} workers were lost while they had this trial")]))
            return
        for entry in entries:
            self._submit([entry], losses if len(entries) == 1 else 0)

    async def _register(self) -> None:
        plugin = dask_plugins.TrialSchedulerPlugin(self._run, self._client.id, self.job)
        try:
            await self._client.register_plugin(plugin, name=self._run.name)
        except Exception as error:
            raise TrialbookError(
                f"trialbook did not start on the scheduler ({_one_line(error)}). {_INSTALL_HINT}"
            ) from error

    async def _wait_for_workers(self) -> None:
        # An adaptive cluster with no workers starts one only when it has a task.
        first_task = self._client.submit(int, key=f"start-{self._run.name}")
        while not (self._rejected or self.out_of_workers or (self._ready and not self._joining)):
            await asyncio.sleep(0.01)
        first_task.release()
        for address, reason in self._rejected.items():
            raise unfit_error(address, reason)
        if self.out_of_workers:
            raise TrialbookError(
                f"No worker answered within {self.timeout:g} s. Start one with `dask worker ADDRESS`, "
                "or wait longer with --worker-timeout."
            )
        self.note_idle(self._ready)

    async def _watch(self) -> None:
        """Follows the workers as they come and go, and stops the run if it has had none for too long."""
        clock = asyncio.get_running_loop().time
        while self._seconds_without_workers < self.timeout:
            began = clock()
            try:
                await self._poll()
                self._reachable = True
            except (_Unreachable, TrialbookError):
                self._reachable = False
            # A poll that succeeds after a long time shows only that this process was suspended.
            waited = HEARTBEAT_SECONDS + (0 if self._reachable else clock() - began)
            has_workers = self._reachable and (self._ready or self._joining)
            self._seconds_without_workers = 0 if has_workers else self._seconds_without_workers + waited
            await asyncio.sleep(HEARTBEAT_SECONDS)
        self.out_of_workers = True
        for task in self._submitted.values():
            task.fetching.cancel()
            _settle(task.entries, itertools.repeat(None))

    async def _poll(self) -> None:
        if (news := await self._call("poll")) is None:
            # The scheduler has dropped the run, because the connection broke and was made again.
            self.budget.start_new_ledger()
            await self._register()
            await self.budget.sync()
            return
        self._ready = news["ready"]
        for address, why, tasks in news["losses"]:
            self._note_loss(address, why, tasks)
        for address, reason in news["rejected"].items():
            self._rejected[address] = reason
            self.note_unfit(address, reason)
        for address in news["invited"]:
            self._joining[address] = self._spawn(self._invite(address))
        await self.budget.sync()

    def _note_loss(self, address: str, why: str | None, tasks: list[tuple[int, bytes]]) -> None:
        if joining := self._joining.pop(address, None):
            joining.cancel()
        if why:
            message = (
                Message("Worker {worker} was lost: its connection broke.", worker=address)
                if why == "disconnected"
                else Message(
                    "Worker {worker} was lost: it did not answer for {seconds:g} s.",
                    worker=address,
                    seconds=self.timeout,
                )
            )
            self.add_notice(Notice("worker-lost", message))
        for number, keys in tasks:
            self.moved.update(pickle.loads(keys))
            if why and (task := self._submitted.get(number)):
                task.losses += 1
                if task.losses >= _MOST_LOSSES:
                    task.fetching.cancel()
                    self._retry(number, task.losses)

    async def _invite(self, address: str) -> None:
        """Has a worker load the suite, and then admits or rejects it."""
        try:
            try:
                join = self._client.run(dask_plugins.join_run, self._run, self.first_facts, workers=[address])
                reply = (await join)[address]
            except OSError:  # The scheduler will report this worker as lost.
                return
            except Exception as error:
                raise TrialbookError(
                    f"trialbook did not start ({_one_line(error)}). {_INSTALL_HINT}"
                ) from error
            if reply is None:
                return
            if isinstance(loaded := pickle.loads(reply), TrialbookError):
                raise loaded
            self.accept(loaded)
            with suppress(_Unreachable):
                if await self._call("admit", address):
                    self._ready = max(self._ready, 1)
        except TrialbookError as error:
            self._rejected[address] = str(error)
            with suppress(_Unreachable):
                await self._call("reject", address, str(error))
        finally:
            if self._joining.get(address) is asyncio.current_task():
                del self._joining[address]

    async def _update_ledger(self, *arguments: Any) -> tuple[float, float]:
        """Without a scheduler, no worker can call a model, so the judges here can pace themselves."""
        with suppress(_Unreachable):
            if self._reachable and (reply := await self._call("update_ledger", *arguments)):
                return reply[0], reply[1]
        return await self._own_ledger.update(*arguments)

    async def _call(self, method: str, *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(self.timeout):
                return await dask_plugins.call_plugin(
                    self._client.scheduler, self._run.name, method, *arguments
                )
        except Exception as error:  # Dask has no common type for the errors of a lost connection.
            raise _Unreachable from error

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._background.discard)
        return task

    async def _cancel_background(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)


class _Unreachable(Exception):
    """The scheduler did not answer."""


def _settle(entries: list[_Entry], results: Iterator[WorkerResult | None]) -> None:
    for (_, future), result in zip(entries, results, strict=False):
        if not future.done():
            future.set_result(result)


def _failed(error: str) -> WorkerResult:
    return WorkerResult(Blame("infra_error", error))


def _one_line(error: BaseException) -> str:
    return shorten(" ".join(str(error).split()), 200)


@asynccontextmanager
async def _connect(options: RunOptions) -> AsyncIterator[Any]:
    address, timeout = options.cluster or "", options.worker_timeout
    async with AsyncExitStack() as stack:
        for name in ("distributed", "tornado"):
            stack.enter_context(_quiet(name))
        try:
            client = Client(
                address,
                timeout=timeout,
                security=_security(options),
                asynchronous=True,
                set_as_default=False,
                direct_to_workers=False,
            )
            stack.push_async_callback(_close, client, timeout)  # This also runs after Ctrl-C as it connects.
            await client
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise TrialbookError(_cannot_reach(address, error)) from error
        yield client


async def _close(client: Any, timeout: float) -> None:
    with suppress(Exception):  # The scheduler may have gone.
        async with asyncio.timeout(timeout):
            await client.close()


def _security(options: RunOptions) -> Any:
    """Returns Dask's own TLS settings, with the flags in their place where they are given."""
    files = {name: fspath(file) for name, file in options.tls_files.items()}
    if missing := [file for file in files.values() if not Path(file).is_file()]:
        raise TrialbookError(f"{missing[0]}: there is no such file. Check the --tls flags.")
    return Security(**files)


def _cannot_reach(address: str, error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, ssl.SSLError):
        error = error.__cause__
    fix = (
        "Check that it runs there, and check --tls-ca-file, --tls-cert and --tls-key."
        if address.startswith("tls://")
        else "Check that it runs there. The address looks like tcp://HOST:8786, or tls://HOST:8786."
    )
    return f"Cannot reach a Dask scheduler at {address} ({shorten(str(error), 200) or 'no answer'}). {fix}"


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Silences a logger, so that a lost worker gets one notice from the run and no traceback from Dask."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
