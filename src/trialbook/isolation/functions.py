"""Runs a user's functions away from the runner's event loop, where they can be left behind."""

import asyncio
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from trialbook.isolation import reaper
from trialbook.isolation.flights import Flight, current_flight
from trialbook.isolation.forks import Ending, only_in
from trialbook.isolation.output import Log, current_log
from trialbook.isolation.shared_loop import Abandoned, Errand, abandon

_Future = asyncio.Future[Ending]


class UserCodeError(Exception):
    """A user's function raised `raised`, which may be SystemExit or another that must not spread."""

    def __init__(self, raised: BaseException) -> None:
        self.raised = raised


class _Worker:
    """A daemon thread, so that a hung function cannot hold up the exit."""

    def __init__(self, context: contextvars.Context) -> None:
        self.jobs: queue.SimpleQueue[tuple[Callable[[], Any], _Future] | None] = queue.SimpleQueue()
        thread = threading.Thread(target=context.run, args=(self._work,), name="trialbook", daemon=True)
        thread.start()
        self.thread = thread.ident or 0

    def _work(self) -> None:
        pid = os.getpid()
        with suppress(Abandoned):
            while job := self.jobs.get():
                function, future = job
                try:
                    ending: Ending = function(), None
                except Abandoned:
                    raise
                except BaseException as error:
                    ending = None, error
                _deliver(future, only_in(pid, ending))

    def abandon(self) -> None:
        abandon(self.thread)  # The thread is alive: it has not been sent None.
        self.jobs.put(None)


class FunctionRunner:
    """Where one trial's functions run.

    Plain ones share a thread: what set-up makes, such as a SQLite connection, is often bound to one.
    """

    def __init__(self) -> None:
        self.log = Log()
        self._worker: _Worker | None = None
        self._flight = current_flight.get() or Flight(0)
        #: What the plain function is waiting for.
        self._awaited: Errand | None = None

    async def call(self, function: Callable[[], Any], *, acting: bool = False) -> Any:
        """The function's result, awaited if need be. Cancelling this abandons the function.

        `acting` says that it is the agent, which is then at fault if the process crashes in it.
        """
        reaper.mark_children()
        try:
            if inspect.iscoroutinefunction(function):
                return _unwrap(await self._on_shared_loop(function, acting))
            value = _unwrap(await self._in_thread(function, acting))
            if inspect.isawaitable(value):
                return _unwrap(await self._on_shared_loop(lambda: value, acting))
            return value
        finally:
            self._flight.note()

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        """Lets a plain function use an async one."""
        endings: queue.SimpleQueue[Ending] = queue.SimpleQueue()
        self._awaited = Errand(lambda: awaitable, self.log, endings.put)
        self._awaited.begin()
        value, error = endings.get()
        self._awaited = None
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        if self._worker:
            self._worker.jobs.put(None)
            self._worker = None

    async def _in_thread(self, function: Callable[[], Any], acting: bool) -> Ending:
        if self._worker is None:
            context = contextvars.copy_context()
            context.run(current_log.set, self.log)
            self._worker = _Worker(context)
        future: _Future = asyncio.get_running_loop().create_future()
        self._flight.note(self._worker.thread, acting)
        self._worker.jobs.put((function, future))
        try:
            return await future
        except asyncio.CancelledError:
            self._worker.abandon()
            self._worker = None
            errand, self._awaited = self._awaited, None
            if errand:
                self._flight.held_up |= await errand.give_up()
            raise

    async def _on_shared_loop(self, start: Callable[[], Awaitable[Any]], acting: bool) -> Ending:
        future: _Future = asyncio.get_running_loop().create_future()
        errand = Errand(start, self.log, functools.partial(_deliver, future))
        self._flight.note(errand.served.thread, acting)
        errand.begin()
        try:
            return await future
        except asyncio.CancelledError:
            self._flight.held_up |= await errand.give_up()
            raise


def _deliver(future: _Future, ending: Ending) -> None:
    """From any thread. The trial may have ended, and its loop too."""
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(_settle, future, ending)


def _settle(future: _Future, ending: Ending) -> None:
    if not future.done():
        future.set_result(ending)


def _unwrap(ending: Ending) -> Any:
    value, error = ending
    if error is not None:
        raise UserCodeError(error)
    return value
