"""One event loop for all users' async functions, since they share clients and locks that belong to a loop."""

import asyncio
import ctypes
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from trialbook.isolation.forks import Ending, end_child, only_in
from trialbook.isolation.output import Log, current_log

#: Seconds without a turn, after which a loop counts as blocked.
_PATIENCE = 1.0


class Abandoned(BaseException):
    """Raised inside a thread whose trial has ended. `except Exception` lets it by."""


def abandon(thread: int) -> None:
    """Ends a busy loop at once, and a blocked call when it returns.

    Left alone, a busy loop would take the interpreter's time from every later trial.
    """
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Abandoned))


class Served:
    """A loop on a daemon thread, which knows the trial of each of its tasks by that trial's log."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        #: The trials that were caught blocking it, in turn.
        self.blockers: list[Log | None] = []
        self.loop.set_task_factory(self._task)
        thread = threading.Thread(target=self._serve, name="trialbook-async", daemon=True)
        thread.start()
        self.thread = thread.ident or 0

    def _task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = asyncio.Task(work, loop=loop, **options)
        task.trial_log = current_log.get()  # type: ignore[attr-defined]
        return task

    def _serve(self) -> None:
        _this_thread.loop = self.loop
        while True:
            # A task that calls sys.exit() stops the loop, and the other tasks must go on.
            with suppress(SystemExit, KeyboardInterrupt, Abandoned):
                self.loop.run_forever()

    def running(self) -> Log | None:
        return getattr(asyncio.current_task(self.loop), "trial_log", None)

    async def turns(self) -> bool:
        answered = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop))
        done, _ = await asyncio.wait([answered], timeout=_PATIENCE)
        answered.cancel()
        return bool(done)


class SharedLoop:
    def __init__(self) -> None:
        self._served: Served | None = None
        self._lock = threading.Lock()
        #: How often a function blocked the loop, and so held up the other async functions.
        self.times_blocked = 0

    def get(self) -> Served:
        with self._lock:
            self._served = self._served or Served()
            return self._served

    async def free(self, served: Served, cancelled: Log) -> None:
        """Frees or replaces a blocked loop, once the trial with this log has been cancelled.

        Also lets a cancelled function start its clean-up before the trial's tear-down does.
        """
        if await served.turns():
            return
        served.blockers.append(blocker := served.running())
        self.times_blocked += 1
        if blocker is cancelled:
            abandon(served.thread)
        if self._served is served and not await served.turns() and self._served is served:
            self._served = None


shared_loop = SharedLoop()
_this_thread = threading.local()


class Errand:
    """An async function's call on the shared loop. `done` gets its ending, on that loop's thread."""

    def __init__(self, start: Callable[[], Awaitable[Any]], log: Log, done: Callable[[Ending], None]) -> None:
        self._start, self._log, self._done = start, log, done
        self._task: asyncio.Task[None] | None = None
        self._given_up = False
        self.served = shared_loop.get()
        self._blocked_before = len(self.served.blockers)

    def begin(self) -> None:
        self.served.loop.call_soon_threadsafe(self._make_task)

    async def give_up(self) -> bool:
        """Returns whether another trial's function has held it up."""
        self._given_up = True
        self.served.loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
        await shared_loop.free(self.served, self._log)
        blockers = self.served.blockers[self._blocked_before :]
        return any(blockers) and self._log not in blockers

    def _make_task(self) -> None:
        if not self._given_up:
            current_log.set(self._log)
            self._task = self.served.loop.create_task(self._run())

    async def _run(self) -> None:
        pid = os.getpid()
        try:
            ending: Ending = await self._start(), None
        except BaseException as error:
            ending = None, error
        self._task = None  # Or the two would hold each other until a collection.
        self._done(only_in(pid, ending))


def _in_child() -> None:
    """A child that awaited anything would go on to run the other trials' async functions. It ends instead."""
    shared_loop._served, shared_loop._lock = None, threading.Lock()
    if loop := getattr(_this_thread, "loop", None):
        loop.call_soon(end_child, RuntimeError("a forked child cannot await on its parent's event loop"))
        getattr(loop, "_ready", deque()).rotate(1)  # Before all that was due.


os.register_at_fork(after_in_child=_in_child)
