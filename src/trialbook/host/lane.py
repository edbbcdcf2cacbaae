"""Runs a user's functions away from the runner's event loop, where they can be left behind."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

from trialbook.host import reaper
from trialbook.host.flights import Flight, current_flight
from trialbook.host.forks import end_child
from trialbook.host.output import Log, current_log
from trialbook.host.shared_loop import Abandoned, Served, abandon, shared_loop

__all__ = ["Lane", "UserCodeError", "shared_loop"]

#: A value, or the exception in its place. Futures treat some exceptions specially, so none is raised there.
_Ending = tuple[Any, BaseException | None]
_Future = concurrent.futures.Future[_Ending]
_Job = tuple[Callable[[], Any], _Future]


class UserCodeError(Exception):
    """A user's function raised `raised`, which may be SystemExit or another that must not spread."""

    def __init__(self, raised: BaseException) -> None:
        self.raised = raised


class _Worker:
    """A daemon thread, so that a hung function cannot hold up the exit."""

    def __init__(self, context: contextvars.Context) -> None:
        self.jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        thread = threading.Thread(target=context.run, args=(self._work,), name="trialbook", daemon=True)
        thread.start()
        self.thread = thread.ident or 0

    def _work(self) -> None:
        pid = os.getpid()
        with suppress(Abandoned):
            while job := self.jobs.get():
                function, future = job
                if future.set_running_or_notify_cancel():
                    try:
                        ending: _Ending = function(), None
                    except Abandoned:
                        raise
                    except BaseException as error:
                        ending = None, error
                    future.set_result(_only_in(pid, ending))

    def abandon(self) -> None:
        abandon(self.thread)  # The thread is alive: it has not been sent None.
        self.jobs.put(None)


class Lane:
    """Where one trial's functions run.

    Plain ones share a thread: what set-up makes, such as a SQLite connection, is often bound to one.
    """

    def __init__(self) -> None:
        self.log = Log()
        self._worker: _Worker | None = None
        self._flight = current_flight.get() or Flight(0)
        #: What a plain function is waiting for on the shared loop.
        self._awaited: tuple[Served, int, _Future] | None = None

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
        served = shared_loop.get()
        ending = asyncio.run_coroutine_threadsafe(self._ending(served, lambda: awaitable), served.loop)
        self._awaited = served, len(served.blockers), ending
        value, error = ending.result()
        self._awaited = None
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        if self._worker:
            self._worker.jobs.put(None)
            self._worker = None

    async def _in_thread(self, function: Callable[[], Any], acting: bool) -> _Ending:
        if self._worker is None:
            context = contextvars.copy_context()
            context.run(current_log.set, self.log)
            self._worker = _Worker(context)
        future: _Future = concurrent.futures.Future()
        self._flight.note(self._worker.thread, acting)
        self._worker.jobs.put((function, future))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._worker.abandon()
            self._worker = None
            if self._awaited:
                await self._give_up(*self._awaited)
            raise

    async def _on_shared_loop(self, start: Callable[[], Awaitable[Any]], acting: bool) -> _Ending:
        served = shared_loop.get()
        blocked_before = len(served.blockers)
        self._flight.note(served.thread, acting)
        future = asyncio.run_coroutine_threadsafe(self._ending(served, start), served.loop)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            await self._give_up(served, blocked_before, future)
            raise

    async def _give_up(self, served: Served, blocked_before: int, future: _Future) -> None:
        self._awaited = None
        future.cancel()
        await shared_loop.free(served, self.log)
        blockers = served.blockers[blocked_before:]
        self._flight.held_up |= any(blockers) and self.log not in blockers

    async def _ending(self, served: Served, start: Callable[[], Awaitable[Any]]) -> _Ending:
        pid = os.getpid()
        current_log.set(self.log)
        task = cast("asyncio.Task[Any]", asyncio.current_task())
        served.owners[task] = self.log
        try:
            ending: _Ending = await start(), None
        except BaseException as error:
            if isinstance(error, GeneratorExit) and asyncio.current_task(served.loop) is not task:
                raise  # It is Python that closes this coroutine, and not the function that raised.
            ending = None, error
        return _only_in(pid, ending)


def _only_in(pid: int, ending: _Ending) -> _Ending:
    """A function that forked returns twice."""
    if os.getpid() != pid:
        end_child(ending[1])
    return ending


def _unwrap(ending: _Ending) -> Any:
    value, error = ending
    if error is not None:
        raise UserCodeError(error)
    return value
