"""Keeps what users' functions do to the whole process from reaching past their own trial."""

import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from trialbook.isolation import reaper
from trialbook.isolation.forks import starting_program
from trialbook.isolation.output import current_log

_ENDING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
#: Functions, and whether a call with these arguments ends the process.
_EXITS: dict[tuple[ModuleType, str], Callable[..., bool]] = {
    **{(os, name): lambda *args, **named: True for name in ("_exit", "abort", "execv", "execve")},
    (os, "kill"): lambda pid, number: pid in (os.getpid(), 0, -os.getpgrp()) and number in _ENDING_SIGNALS,
    (os, "killpg"): lambda group, number: group in (0, os.getpgrp()) and number in _ENDING_SIGNALS,
    (signal, "raise_signal"): lambda number: number in _ENDING_SIGNALS,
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
    for (module, name), ends in _EXITS.items():
        _wrap(module, name, functools.partial(_raising_in_trials, f"{module.__name__}.{name}", ends))


def _wrap(owner: object, name: str, wrapper: Callable[[Any], Any]) -> None:
    real = getattr(owner, name)
    setattr(owner, name, wrapper(real))
    _guards.callback(setattr, owner, name, real)


def _raising_in_trials(
    name: str, ends: Callable[..., bool], function: Callable[..., Any]
) -> Callable[..., Any]:
    """Any other code, a forked child included, exits as before."""

    @functools.wraps(function)
    def guarded(*args: Any, **named: Any) -> Any:
        if current_log.get() is not None and ends(*args, **named):
            raise ProcessExit(f"this call of {name} would have ended the whole run")
        return function(*args, **named)

    return guarded
