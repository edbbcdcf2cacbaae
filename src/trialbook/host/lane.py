"""Runs a user's functions away from the runner's event loop, where they can be left behind."""

import asyncio
import concurrent.futures
import contextvars
import ctypes
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from trialbook.host.output import Log, current_log

#: A value, or the exception in its place. Futures treat some exceptions specially, so none is raised there.
_Ending = tuple[Any, BaseException | None]
_Job = tuple[Callable[[], Any], "concurrent.futures.Future[_Ending]"]


class UserCodeError(Exception):
    """A user's function raised `raised`, which may be SystemExit or another that must not spread."""

    def __init__(self, raised: BaseException) -> None:
        self.raised = raised


class _Abandoned(BaseException):
    """Raised inside a thread whose trial has ended. `except Exception` lets it by."""


class SharedLoop:
    """One event loop for all async functions, since they share clients and locks that belong to a loop."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        #: How often a function blocked the loop, and so held up the other async functions.
        self.times_blocked = 0

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=_serve, args=(self._loop,), name="trialbook-async", daemon=True
                ).start()
            return self._loop

    async def replace_if_blocked(self, loop: asyncio.AbstractEventLoop) -> None:
        """Also lets a cancelled function start its clean-up before the trial's tear-down does."""
        answered = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop))
        done, _ = await asyncio.wait([answered], timeout=1)
        if not done:
            answered.cancel()
            if self._loop is loop:
                self._loop = None
                self.times_blocked += 1


shared_loop = SharedLoop()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that calls sys.exit() stops the loop, and the other tasks must go on.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class _Worker:
    """A daemon thread, so that a hung function cannot hold up the exit."""

    def __init__(self, context: contextvars.Context) -> None:
        self.jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=context.run, args=(self._work,), name="trialbook", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        with suppress(_Abandoned):
            while job := self.jobs.get():
                function, future = job
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result((function(), None))
                    except _Abandoned:
                        raise
                    except BaseException as error:
                        future.set_result((None, error))

    def abandon(self) -> None:
        # Ends a busy loop at once, and a blocked call when it returns. Left alone, a busy loop would take
        # the interpreter's time from every later trial. The thread is alive: it has not been sent None.
        ident = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(_Abandoned))
        self.jobs.put(None)


class Lane:
    """Where one trial's functions run.

    Plain ones share a thread: what set-up makes, such as a SQLite connection, is often bound to one.
    """

    def __init__(self) -> None:
        self.log = Log()
        self._worker: _Worker | None = None

    async def call(self, function: Callable[[], Any]) -> Any:
        """The function's result, awaited if need be. Cancelling this abandons the function."""
        if inspect.iscoroutinefunction(function):
            return _unwrap(await self._on_shared_loop(function))
        value = _unwrap(await self._in_thread(function))
        return _unwrap(await self._on_shared_loop(lambda: value)) if inspect.isawaitable(value) else value

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        """Lets a plain function use an async one."""
        ending = asyncio.run_coroutine_threadsafe(self._ending(lambda: awaitable), shared_loop.get())
        value, error = ending.result()
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        if self._worker:
            self._worker.jobs.put(None)
            self._worker = None

    async def _in_thread(self, function: Callable[[], Any]) -> _Ending:
        if self._worker is None:
            context = contextvars.copy_context()
            context.run(current_log.set, self.log)
            self._worker = _Worker(context)
        future: concurrent.futures.Future[_Ending] = concurrent.futures.Future()
        self._worker.jobs.put((function, future))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._worker.abandon()
            self._worker = None
            raise

    async def _on_shared_loop(self, start: Callable[[], Awaitable[Any]]) -> _Ending:
        loop = shared_loop.get()
        future = asyncio.run_coroutine_threadsafe(self._ending(start), loop)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            future.cancel()
            await shared_loop.replace_if_blocked(loop)
            raise

    async def _ending(self, start: Callable[[], Awaitable[Any]]) -> _Ending:
        current_log.set(self.log)
        try:
            return await start(), None
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error


def _unwrap(ending: _Ending) -> Any:
    value, error = ending
    if error is not None:
        raise UserCodeError(error)
    return value
