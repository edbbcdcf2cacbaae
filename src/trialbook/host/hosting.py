"""Keeps what users' functions do to the whole process from reaching past their own trial."""

import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from trialbook.host import reaper
from trialbook.host.forks import starting_program
from trialbook.host.output import current_log

_ENDING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
#: Functions of `os`, and whether a call with these arguments ends the process.
_EXITS: dict[str, Callable[..., bool]] = {
    "_exit": lambda status: True,
    "abort": lambda: True,
    "kill": lambda pid, number: pid == os.getpid() and number in _ENDING_SIGNALS,
}

_guards = ExitStack()
_runs = 0
_counting = threading.Lock()


class ProcessExit(BaseException):
    """`except Exception` lets it by, as the code that follows such a call does not expect to run."""

    __module__ = "builtins"  # For a short name in the trial's error.


@contextmanager
def hosting() -> Iterator[None]:
    """Within the block, users' functions cannot exit the process, nor start one that outlives it."""
    global _runs
    with _counting:  # Runs may overlap, on several threads.
        if not _runs:
            _put_up_guards()
        _runs += 1
    try:
        with same_folder_after():
            yield
    finally:
        with _counting:
            _runs -= 1
            if not _runs:
                _guards.close()


@contextmanager
def same_folder_after() -> Iterator[None]:
    """A user's function may change the current folder, and the book's path may be relative."""
    folder = None
    with suppress(OSError):
        folder = Path.cwd()
    try:
        yield
    finally:
        with suppress(OSError):
            os.chdir(folder or ".")


def _put_up_guards() -> None:
    _guards.enter_context(reaper.marking())
    _wrap(subprocess.Popen, "__init__", starting_program())
    for name in _EXITS:
        _wrap(os, name, functools.partial(_raising_in_trials, name))


def _wrap(owner: object, name: str, wrapper: Callable[[Any], Any]) -> None:
    real = getattr(owner, name)
    setattr(owner, name, wrapper(real))
    _guards.callback(setattr, owner, name, real)


def _raising_in_trials(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Any other code, a forked child included, exits as before."""

    @functools.wraps(function)
    def guarded(*args: Any, **named: Any) -> Any:
        if current_log.get() is not None and _EXITS[name](*args, **named):
            given = ", ".join(map(str, (*args, *named.values())))
            raise ProcessExit(f"os.{name}({given}) would have ended the whole run")
        return function(*args, **named)

    return guarded
