"""Calls users' functions away from the runner's event loop, so that one which hangs can be left behind.

A trial's plain functions run on a thread of that trial. The async functions of all trials run on one shared
event loop, because they share clients and locks that belong to a loop.
"""

import asyncio
import contextvars
import ctypes
import functools
import inspect
import os
import queue
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trialbook.isolation import cleanup
from trialbook.isolation.crash_record import TrialSlot, current_slot
from trialbook.isolation.guards import exit_forked_child
from trialbook.isolation.output import Log, current_log
from trialbook.records.errors import TrialbookError

#: A loop that runs no callback for this many seconds counts as blocked.
_BLOCKED_SECONDS = 1.0

#: A function's value and its exception. Futures treat some exceptions specially, so none is raised in them.
_Result = tuple[Any, BaseException | None]
_Future = asyncio.Future[_Result]


class UserCodeError(Exception):
    """A user's function raised `raised`. It is wrapped, as it may be SystemExit, which must not spread."""

    def __init__(self, raised: BaseException) -> None:
        self.raised = raised


class Abandoned(BaseException):
    """Raised inside a thread whose trial has ended. `except Exception` does not catch it."""


@dataclass(frozen=True, slots=True)
class UserFunction:
    """A function, with the names of the values that its parameters ask for."""

    function: Callable[..., Any]
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    args: Mapping[str, Any]

    def bound_to(self, values: object) -> Callable[..., Any]:
        """Returns the function with its arguments filled in from the attributes of `values`."""
        named = {name: getattr(values, name) for name in self.keywords}
        first = [getattr(values, name) for name in self.positional]
        return functools.partial(self.function, *first, **named, **self.args)


def inspect_function(
    function: Callable[..., Any], names: Collection[str], first: str, args: Mapping[str, Any] | None = None
) -> UserFunction:
    """Matches the function's parameters with the values in `names`, and checks that it can be called.

    A first parameter that has none of these names gets the value called `first`.
    """
    args = args or {}
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return UserFunction(function, (first,), (), args)
    parameters = list(signature.parameters.values())
    keywords = tuple(p.name for p in parameters if p.name in names and p.name not in args)
    takes_first = bool(parameters) and (
        parameters[0].name not in (*keywords, *args)
        and parameters[0].default is inspect.Parameter.empty
        and parameters[0].kind not in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)
    )
    positional = (first,) if takes_first else ()
    try:
        signature.bind(*positional, **dict.fromkeys(keywords), **args)
    except TypeError as error:
        label = getattr(function, "__name__", repr(function))
        raise TrialbookError(
            f"{label}{signature} cannot be called: {error}. Its parameters may be named {', '.join(names)}."
        ) from None
    return UserFunction(function, positional, keywords, args)


class FunctionRunner:
    """Calls the functions of one trial, and collects what they print in `log`.

    Plain functions share one thread, because what set-up makes, such as a SQLite connection, is often bound
    to the thread that made it.
    """

    def __init__(self) -> None:
        self.log = Log()
        self._thread: _TrialThread | None = None
        self._slot = current_slot.get() or TrialSlot(0)
        #: The async call that a plain function is waiting for in `wait_for`.
        self._awaited: _AsyncCall | None = None

    async def call(self, function: Callable[[], Any], *, acting: bool = False) -> Any:
        """Returns the function's result, awaited if need be. Cancelling this call abandons the function.

        `acting` says that the function is the agent, which is then at fault if the process crashes in it.
        """
        cleanup.mark_children()
        try:
            if inspect.iscoroutinefunction(function):
                return _unwrap(await self._on_shared_loop(function, acting))
            value = _unwrap(await self._in_thread(function, acting))
            if inspect.isawaitable(value):
                return _unwrap(await self._on_shared_loop(lambda: value, acting))
            return value
        finally:
            self._slot.write()

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        """Lets a plain function wait for the result of an async one."""
        results: queue.SimpleQueue[_Result] = queue.SimpleQueue()
        self._awaited = _AsyncCall(lambda: awaitable, self.log, results.put)
        self._awaited.start()
        value, error = results.get()
        self._awaited = None
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        if self._thread:
            self._thread.calls.put(None)
            self._thread = None

    async def _in_thread(self, function: Callable[[], Any], acting: bool) -> _Result:
        if self._thread is None:
            context = contextvars.copy_context()
            context.run(current_log.set, self.log)
            self._thread = _TrialThread(context)
        future: _Future = asyncio.get_running_loop().create_future()
        self._slot.write(self._thread.id, acting)
        self._thread.calls.put((function, future))
        try:
            return await future
        except asyncio.CancelledError:
            self._thread.abandon()
            self._thread = None
            awaited, self._awaited = self._awaited, None
            if awaited:
                self._slot.held_up |= await awaited.cancel()
            raise

    async def _on_shared_loop(self, function: Callable[[], Awaitable[Any]], acting: bool) -> _Result:
        future: _Future = asyncio.get_running_loop().create_future()
        call = _AsyncCall(function, self.log, functools.partial(_deliver, future))
        self._slot.write(call.thread.id, acting)
        call.start()
        try:
            return await future
        except asyncio.CancelledError:
            self._slot.held_up |= await call.cancel()
            raise


class _TrialThread:
    """Runs one trial's plain functions. It is a daemon, so that a hung function cannot hold up the exit."""

    def __init__(self, context: contextvars.Context) -> None:
        self.calls: queue.SimpleQueue[tuple[Callable[[], Any], _Future] | None] = queue.SimpleQueue()
        thread = threading.Thread(target=context.run, args=(self._serve,), name="trialbook", daemon=True)
        thread.start()
        self.id = thread.ident or 0

    def _serve(self) -> None:
        pid = os.getpid()
        with suppress(Abandoned):
            while call := self.calls.get():
                function, future = call
                try:
                    result: _Result = function(), None
                except Abandoned:
                    raise
                except BaseException as error:
                    result = None, error
                _deliver(future, _unless_forked(pid, result))

    def abandon(self) -> None:
        _abandon(self.id)  # The id is still valid, because the thread ends only when it is sent None.
        self.calls.put(None)


class LoopThread:
    """An event loop on a daemon thread. Each of its tasks carries the log of the trial that it belongs to."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        #: The logs of the trials that were caught blocking the loop, in order.
        self.blockers: list[Log | None] = []
        self.loop.set_task_factory(self._make_task)
        thread = threading.Thread(target=self._serve, name="trialbook-async", daemon=True)
        thread.start()
        self.id = thread.ident or 0

    def _make_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = asyncio.Task(work, loop=loop, **options)
        task.trial_log = current_log.get()  # type: ignore[attr-defined]
        return task

    def _serve(self) -> None:
        _this_thread.loop = self.loop
        while True:
            # A task that calls sys.exit() stops the loop, and the other tasks must go on.
            with suppress(SystemExit, KeyboardInterrupt, Abandoned):
                self.loop.run_forever()

    def running_trial(self) -> Log | None:
        return getattr(asyncio.current_task(self.loop), "trial_log", None)

    async def responds(self) -> bool:
        answered = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop))
        done, _ = await asyncio.wait([answered], timeout=_BLOCKED_SECONDS)
        answered.cancel()
        return bool(done)


class SharedLoop:
    """Holds the loop for users' async functions. The loop is replaced if it stays blocked."""

    def __init__(self) -> None:
        self._thread: LoopThread | None = None
        self._lock = threading.Lock()
        #: How often a function blocked the loop, and so held up the other async functions.
        self.times_blocked = 0

    def get(self) -> LoopThread:
        with self._lock:
            self._thread = self._thread or LoopThread()
            return self._thread

    async def unblock(self, thread: LoopThread, cancelled: Log) -> None:
        """Frees or replaces a blocked loop, once the trial with the log `cancelled` has been cancelled.

        Waiting for the loop also lets a cancelled function start its clean-up before the trial's tear-down.
        """
        if await thread.responds():
            return
        thread.blockers.append(blocker := thread.running_trial())
        self.times_blocked += 1
        if blocker is cancelled:
            _abandon(thread.id)
        if self._thread is thread and not await thread.responds() and self._thread is thread:
            self._thread = None


shared_loop = SharedLoop()
_this_thread = threading.local()


class _AsyncCall:
    """One call of an async function on the shared loop. `done` gets its result, on that loop's thread."""

    def __init__(
        self, function: Callable[[], Awaitable[Any]], log: Log, done: Callable[[_Result], None]
    ) -> None:
        self._function, self._log, self._done = function, log, done
        self._task: asyncio.Task[None] | None = None
        self._cancelled = False
        self.thread = shared_loop.get()
        self._blockers_before = len(self.thread.blockers)

    def start(self) -> None:
        self.thread.loop.call_soon_threadsafe(self._make_task)

    async def cancel(self) -> bool:
        """Cancels the call, and returns whether another trial's function had held it up."""
        self._cancelled = True
        self.thread.loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
        await shared_loop.unblock(self.thread, self._log)
        blockers = self.thread.blockers[self._blockers_before :]
        return any(blockers) and self._log not in blockers

    def _make_task(self) -> None:
        if not self._cancelled:
            current_log.set(self._log)
            self._task = self.thread.loop.create_task(self._run())

    async def _run(self) -> None:
        pid = os.getpid()
        try:
            result: _Result = await self._function(), None
        except BaseException as error:
            result = None, error
        self._task = None  # This breaks the reference cycle between the call and its task.
        self._done(_unless_forked(pid, result))


def _abandon(thread: int) -> None:
    """Raises `Abandoned` in the thread: at once in a busy loop, and in a blocked call when that returns.

    Left alone, a busy loop would take the interpreter's time from every later trial.
    """
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Abandoned))


def _unless_forked(pid: int, result: _Result) -> _Result:
    """A function that forks returns twice. Only the process with this id goes on, and the child exits."""
    if os.getpid() != pid:
        exit_forked_child(result[1])
    return result


def _deliver(future: _Future, result: _Result) -> None:
    """Sets the future's result from any thread, unless the trial or its loop has already ended."""
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(_set_result, future, result)


def _set_result(future: _Future, result: _Result) -> None:
    if not future.done():
        future.set_result(result)


def _unwrap(result: _Result) -> Any:
    value, error = result
    if error is not None:
        raise UserCodeError(error)
    return value


def _after_fork_in_child() -> None:
    """Makes a child exit at its first `await`, as it would go on to run other trials' functions."""
    shared_loop._thread, shared_loop._lock = None, threading.Lock()
    if loop := getattr(_this_thread, "loop", None):
        error = RuntimeError("a forked child cannot await on its parent's event loop")
        loop.call_soon(exit_forked_child, error)
        getattr(loop, "_ready", deque()).rotate(1)  # This puts the exit before the callbacks that were due.


os.register_at_fork(after_in_child=_after_fork_in_child)
