"""Says which trial's agent the running code works for, in any of that agent's threads and tasks.

asyncio copies context variables into tasks, callbacks and `to_thread`. Threads and thread pools do not, so
`following_threads` makes them carry this one.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from trialbook.agents.state import Attempt
from trialbook.isolation.output import current_log
from trialbook.isolation.patches import Patches


@dataclass(frozen=True, slots=True)
class Caller:
    """Whose code is running. Code that has no `Caller` is trialbook's own, or its caller's."""

    is_agent: bool
    #: None for an agent's code outside any trial, such as its import and the threads that this starts.
    attempt: Attempt | None = None
    #: The thread that got this caller merely by being started by it. It may go on to serve other trials.
    heir: threading.Thread | None = None


#: Set-up, tools, checks and tear-down.
SUITE = Caller(is_agent=False)

_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def current_caller() -> Caller | None:
    return _caller.get() or (None if current_log.get() is None else SUITE)


@contextmanager
def running_as(caller: Caller | None) -> Iterator[None]:
    before = _caller.get()
    _caller.set(caller)
    try:
        yield
    finally:
        # `reset` would fail in a coroutine that is closed from another context, as an abandoned one is.
        if _caller.get() is caller:
            _caller.set(before)


def _as(caller: Caller | None, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    with running_as(caller):
        return function(*args, **named)


def _start(real: Callable[..., None], thread: threading.Thread) -> None:
    if caller := current_caller():
        run, inherited = thread.run, replace(caller, heir=thread)

        def run_as_heir() -> None:
            vars(thread).pop("run", None)  # This breaks the cycle that would keep the thread's arguments.
            _as(inherited, run)

        vars(thread)["run"] = run_as_heir
    real(thread)


def _submit(real: Callable[..., Any], pool: Any, job: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    caller = current_caller()
    # A thread that the pool starts now will serve other trials too, so it must not inherit this one.
    with running_as(caller and Caller(caller.is_agent)):
        return real(pool, functools.partial(_as, caller, job), *args, **named)


def _hand_over(
    real: Callable[..., Any], pool: Any, func: Callable[..., Any], *args: Any, **named: Any
) -> Any:
    return real(pool, functools.partial(_as, current_caller(), func), *args, **named)


def _add_done_callback(real: Callable[..., None], future: Future[Any], fn: Callable[..., Any]) -> None:
    real(future, functools.partial(_as, current_caller(), fn))


def _install(patches: Patches) -> None:
    from multiprocessing.pool import ThreadPool  # Only a run with a Python agent needs this import.

    patches.wrap(threading.Thread, "start", _start)
    patches.wrap(ThreadPoolExecutor, "submit", _submit)
    for name in ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"):
        patches.wrap(ThreadPool, name, _hand_over)
    patches.wrap(Future, "add_done_callback", _add_done_callback)


#: Within this block, a thread runs as the code that started it, and a job as the code that submitted it.
following_threads = Patches(_install).applied
