"""A worker runs trials in a child process, replaces that process if it crashes, and finds the trial to blame.

Users' code never runs in the worker's own process, which is the coordinator or a Dask worker. So that code
cannot crash it, stall its heartbeat, or leave modules behind for the next run.

The child belongs to a loky pool. loky starts it without importing the caller's `__main__`, so that scripts
need no guard and notebooks work. The pool has one process, which runs many trials at once: see `worker_main`.
"""

import asyncio
import importlib
import itertools
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

from trialbook.isolation import cleanup
from trialbook.isolation.crash_record import CrashReport, cause_of_exit, cause_of_silence, read_crash_report
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message
from trialbook.records.trial import TrialKey
from trialbook.runner.crashes import Blame, Crash, CrashRecovery, ProcessCrashed, analyse_crash
from trialbook.runner.executors.base import (
    HEARTBEAT_SECONDS,
    Facts,
    Loaded,
    Requests,
    UpdateLedger,
    WorkerResult,
)

#: How many suspects of a crash run at once, each in a process of its own.
_SPARE_PROCESSES = 4
#: How long a process has to end its trials and clean up, before it is killed.
_STOP_SECONDS = 10.0
_CHILD_ENVIRONMENT = {
    # This keeps a file in the current folder from standing in for one of loky's imports.
    "PYTHONSAFEPATH": "1",
    # loky would otherwise replace a process that has grown by 300 MB, in the middle of its trials.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}

#: In the child, the semaphore that ends the wait in `worker_main.exchange`.
_wake: Any = None


class WorkerClosed(Exception):
    """The worker was closed while it had this trial, which says nothing about the trial."""


class Worker:
    def __init__(self, job: bytes, patience: float, update_ledger: UpdateLedger) -> None:
        """A process that is silent for `patience` seconds counts as frozen."""
        self._job, self._patience, self._update_ledger = job, patience, update_ledger
        self._facts: Facts | None = None
        self._recovery = CrashRecovery(spare_processes=_SPARE_PROCESSES)
        self._tickets = itertools.count(1)
        self._processes: set[_ChildProcess] = set()
        self._shared: _ChildProcess | None = None
        self._starting = asyncio.Lock()
        self._failure: TrialbookError | None = None
        self._closed = False
        #: How many trials it has.
        self.load = 0

    @property
    def started(self) -> bool:
        return self._shared is not None

    async def start(self, expected: Facts | None = None) -> Loaded:
        """Raises `TrialbookError` if the suite cannot run here, or if what it finds is not as `expected`."""
        self._facts = expected
        self._shared, loaded = await self._start_process()
        return loaded

    async def run(self, key: TrialKey) -> WorkerResult:
        """Raises `WorkerClosed`, or `TrialbookError` if a new process cannot load the suite."""
        ticket, began = next(self._tickets), time.monotonic()
        crashes: list[Crash] = []

        async def attempt(alone: bool) -> WorkerResult:
            process = (await self._start_process())[0] if alone else await self._shared_process()
            try:
                return await process.run(key, ticket, alone)
            except ProcessCrashed as crashed:
                crashes.append(crashed.crash)
                raise
            finally:
                if alone:
                    await self._close_process(process)

        self.load += 1
        try:
            result = await self._recovery.run(ticket, attempt)
        finally:
            self.load -= 1
        result = WorkerResult(result) if isinstance(result, Blame) else result
        result.seconds, result.crashes = time.monotonic() - began, crashes
        return result

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self._close_process, list(self._processes)))

    async def _shared_process(self) -> "_ChildProcess":
        async with self._starting:
            if self._shared is None or self._shared.ended:
                if self._shared:
                    await self._close_process(self._shared)
                self._shared, _ = await self._start_process()
            return self._shared

    async def _start_process(self) -> tuple["_ChildProcess", Loaded]:
        if self._closed:
            raise WorkerClosed
        if self._failure:
            raise self._failure
        self._processes.add(process := _ChildProcess(self._patience, self._update_ledger))
        try:
            loaded = await process.load(self._job)
            self._facts = self._facts or loaded.facts
            check_same_facts(self._facts, loaded.facts)
        except BaseException as error:
            if isinstance(error, TrialbookError):
                self._failure = error
            await self._close_process(process)
            if self._closed and isinstance(error, Exception):
                raise WorkerClosed from None
            raise
        return process, loaded

    async def _close_process(self, process: "_ChildProcess") -> None:
        await process.close()
        self._processes.discard(process)


def check_same_facts(expected: Facts, found: Facts) -> None:
    if difference := expected.difference_from(found):
        raise TrialbookError(f"{difference} differs from the other workers', and one run must not mix two.")


class _ChildProcess:
    def __init__(self, patience: float, update_ledger: UpdateLedger) -> None:
        self._patience, self._update_ledger = patience, update_ledger
        self._folder = tempfile.TemporaryDirectory(prefix=cleanup.folder_prefix(), ignore_cleanup_errors=True)
        self._record = Path(self._folder.name, ".running")
        self._context = _Context()
        self._wake = self._context.Semaphore(0)
        environment = {name: os.environ.get(name) for name in _CHILD_ENVIRONMENT}
        self._pool = ProcessPoolExecutor(
            max_workers=1,
            context=self._context,
            initializer=_set_up_child,
            initargs=(self._wake, environment),
            env=_CHILD_ENVIRONMENT | cleanup.mark(),
        )
        self._requests = Requests()
        self._results: dict[int, asyncio.Future[WorkerResult | Crash | None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._started = self._serving = False
        self._closing: asyncio.Task[None] | None = None
        self.ended = False

    async def load(self, job: bytes) -> Loaded:
        try:
            # The job goes through a file, as the pool would hang on a large message to a dead process.
            (job_file := Path(self._folder.name, ".job")).write_bytes(job)
            with _able_to_start_child():
                loading = self._pool.submit(_call_in_child, "load", job_file, self._record)
        except OSError as error:
            raise TrialbookError(f"its process could not be started ({error}).") from error
        self._started = True
        # With this end of its pipe open, the pool would wait for ever for a message that a dead child began.
        self._pool._result_queue._writer.close()
        cleanup.watch(self._context.process.pid)
        try:
            loaded: Loaded = await self._wait_for(loading, patience=None)
        except ProcessCrashed as crashed:
            cause = crashed.crash.cause
            raise TrialbookError(f"its process {cause} as it loaded the suite. See its output.") from None
        if self.ended:
            raise WorkerClosed
        self._serving = True
        self._spawn(self._exchange())
        return loaded

    async def run(self, key: TrialKey, ticket: int, alone: bool) -> WorkerResult:
        self._results[ticket] = future = asyncio.get_running_loop().create_future()
        self._pending().trials[ticket] = key, alone
        try:
            result = await future
        finally:
            del self._results[ticket]
        if isinstance(result, WorkerResult):
            return result
        raise ProcessCrashed(result) if result else WorkerClosed

    async def close(self) -> None:
        """The process is ended even if the caller is cancelled meanwhile."""
        self._end_trials(None)
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    def _pending(self) -> Requests:
        """Returns the requests for the next exchange, and makes the running exchange return."""
        if not (self._requests.trials or self._requests.ledger_replies):
            self._wake.release()
        return self._requests

    async def _exchange(self) -> None:
        try:
            while True:
                requests, self._requests = self._requests, Requests()
                try:
                    call = self._pool.submit(_call_in_child, "exchange", requests)
                except BrokenProcessPool:
                    raise await self._crashed() from None
                for number, content in await self._wait_for(call, self._patience):
                    if not isinstance(content, WorkerResult):
                        self._spawn(self._ask_ledger(number, content))
                    elif (future := self._results.get(number)) and not future.done():
                        future.set_result(content)
        except ProcessCrashed as crashed:
            self._serving = False
            self._kill()
            self._end_trials(crashed.crash)

    async def _ask_ledger(self, number: int, arguments: tuple[Any, ...]) -> None:
        reply = await self._update_ledger(*arguments)
        self._pending().ledger_replies[number] = reply

    async def _wait_for(self, call: Any, patience: float | None) -> Any:
        """Returns the result of a call in the child. Raises `ProcessCrashed` if the child ends or freezes."""
        # Silence is counted in heartbeats, because the clock also runs while this process is suspended.
        silence, future = 0.0, asyncio.wrap_future(call)
        try:
            while not (await asyncio.wait([future], timeout=HEARTBEAT_SECONDS))[0]:
                silence += HEARTBEAT_SECONDS
                # The pool misses the end of a process if a fork of it lives on.
                if self._context.process.exitcode is not None:
                    raise await self._crashed()
                if patience is not None and silence > patience:
                    raise await self._crashed(cause_of_silence(patience))
            if future.exception() and not isinstance(future.exception(), TrialbookError):
                if not isinstance(future.exception(), BrokenProcessPool):
                    traceback.print_exception(future.exception())
                raise await self._crashed()
            return future.result()
        finally:
            future.cancel()

    async def _crashed(self, cause: str | None = None) -> ProcessCrashed:
        if cause is None:
            await self._wait_for_exit(HEARTBEAT_SECONDS)
            code = self._context.process.exitcode
            cause = Message("closed its connection") if code is None else cause_of_exit(code)
        report = read_crash_report(self._record) or CrashReport([], {}, cause)
        return ProcessCrashed(analyse_crash(replace(report, cause=cause)))

    def _end_trials(self, crash: Crash | None) -> None:
        self.ended = True
        for future in self._results.values():
            if not future.done():
                future.set_result(crash)

    async def _shut_down(self) -> None:
        for task in self._tasks:
            task.cancel()
        try:
            if self._serving:
                with suppress(BrokenProcessPool):
                    self._wake.release()
                    self._pool.submit(_call_in_child, "stop")
                    self._pool.shutdown(wait=False)
                    await self._wait_for_exit(_STOP_SECONDS)
        finally:
            if self._started:
                self._kill()
                await self._wait_for_exit(_STOP_SECONDS)
                cleanup.forget(self._context.process.pid)
            self._pool.shutdown(wait=False)
            self._folder.cleanup()

    def _kill(self) -> None:
        cleanup.end_group(self._context.process.pid)
        if self._context.process.exitcode is None:  # It may not have made its own process group yet.
            with suppress(ProcessLookupError):
                os.kill(self._context.process.pid, signal.SIGKILL)

    async def _wait_for_exit(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._context.process.exitcode is None and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _spawn(self, coroutine: Any) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)


class _Context(LokyContext):  # type: ignore[misc]
    """Remembers the pool's process, whose id and exit code the pool does not tell."""

    def Process(self, *args: Any, **options: Any) -> Any:
        self.process = LokyProcess(*args, **options)
        return self.process


@contextmanager
def _able_to_start_child() -> Iterator[None]:
    # A Dask worker is a daemon process, and multiprocessing lets no daemon start children.
    own = multiprocessing.current_process()
    daemon, own.daemon = own.daemon, False
    # The child inherits this mask, so that Ctrl-C cannot reach it before it has left the terminal's group.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        own.daemon = daemon


def _set_up_child(wake: Any, environment: dict[str, str | None]) -> None:
    global _wake
    _wake = wake
    os.setsid()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # This discards a Ctrl-C that is pending.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGINT, handler)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    for name, value in environment.items():
        del os.environ[name]
        if value is not None:
            os.environ[name] = value


def _call_in_child(function: str, *arguments: Any) -> Any:
    """The function is given by name, so that only the child imports all that trials need."""
    module = importlib.import_module("trialbook.runner.executors.worker_main")
    return getattr(module, function)(_wake, *arguments)
