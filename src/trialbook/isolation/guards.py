"""Keeps what a user's function does to the whole process from reaching past its own trial.

Such a function may try to exit the process, change the current folder, or fork a second copy of the run.
"""

import functools
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from trialbook.isolation import cleanup
from trialbook.isolation.output import current_log

_ENDING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
#: The functions that can end the process, each with a test of whether a call with these arguments does.
_EXITS: dict[tuple[ModuleType, str], Callable[..., bool]] = {
    **{(os, name): lambda *args, **named: True for name in ("_exit", "abort", "execv", "execve")},
    (os, "kill"): lambda pid, number: pid in (os.getpid(), 0, -os.getpgrp()) and number in _ENDING_SIGNALS,
    (os, "killpg"): lambda group, number: group in (0, os.getpgrp()) and number in _ENDING_SIGNALS,
    (signal, "raise_signal"): lambda number: number in _ENDING_SIGNALS,
}

_patches = ExitStack()
_runs = 0
_runs_lock = threading.Lock()
_fork_lock = threading.RLock()
_forking = threading.local()
_private_descriptors: set[int] = set()


class ProcessExit(BaseException):
    """Raised in place of an exit. Like an exit, it is not caught by `except Exception`."""

    __module__ = "builtins"  # This keeps its name short in the trial's error.


@contextmanager
def guard_process() -> Iterator[None]:
    """Within the block, users' functions cannot exit the process, nor start one that outlives it."""
    global _runs
    with _runs_lock:  # Runs may overlap, on several threads.
        if not _runs:
            _install_patches()
        _runs += 1
    try:
        with same_folder_after():
            yield
    finally:
        with _runs_lock:
            _runs -= 1
            if not _runs:
                _patches.close()


@contextmanager
def same_folder_after() -> Iterator[None]:
    """Restores the current folder, as a user's function may change it and a book's path may be relative."""
    folder = None
    with suppress(OSError):
        folder = Path.cwd()
    try:
        yield
    finally:
        with suppress(OSError):
            os.chdir(folder or ".")


@contextmanager
def starting_program() -> Iterator[None]:
    """Holds off forks in other threads. Such a child would keep the program's pipes open, and so stall it."""
    _acquire_fork_lock()
    try:
        yield
    finally:
        _release_fork_lock()


@contextmanager
def kept_from_forks(descriptor: int) -> Iterator[None]:
    """Within the block, a forked child does not share this file."""
    _private_descriptors.add(descriptor)
    try:
        yield
    finally:
        _private_descriptors.discard(descriptor)


def exit_forked_child(error: BaseException | None) -> NoReturn:
    """Exits as Python does at the end of a script, but without the clean-up, which belongs to the parent."""
    code = int(error is not None)
    with suppress(BaseException):
        if isinstance(error, SystemExit):
            code = error.code if isinstance(error.code, int) else int(error.code is not None)
        elif error is not None:
            traceback.print_exception(error, file=sys.stderr)
    os._exit(code & 0xFF)


def _install_patches() -> None:
    _patches.enter_context(cleanup.marking())
    _patch(subprocess.Popen, "__init__", starting_program())
    # From Python 3.12 on, filelock refuses a fork that begins while another thread is forking.
    _patch(os, "fork", starting_program())
    for (module, name), ends in _EXITS.items():
        _patch(module, name, functools.partial(_raising_in_trials, f"{module.__name__}.{name}", ends))


def _patch(owner: object, name: str, wrapper: Callable[[Any], Any]) -> None:
    real = getattr(owner, name)
    setattr(owner, name, wrapper(real))
    _patches.callback(setattr, owner, name, real)


def _raising_in_trials(
    name: str, ends: Callable[..., bool], function: Callable[..., Any]
) -> Callable[..., Any]:
    """Makes the function raise `ProcessExit` in a trial. Other code, and a forked child, can still exit."""

    @functools.wraps(function)
    def guarded(*args: Any, **named: Any) -> Any:
        if current_log.get() is not None and ends(*args, **named):
            raise ProcessExit(f"this call of {name} would have ended the whole run")
        return function(*args, **named)

    return guarded


def _acquire_fork_lock() -> None:
    # The wait is limited because other libraries take their own locks around a fork, in no fixed order.
    _fork_lock.acquire(timeout=1)


def _release_fork_lock() -> None:
    with suppress(RuntimeError):
        _fork_lock.release()


def _before_fork() -> None:
    _acquire_fork_lock()
    # SIGTERM is blocked until the child has its own handler, because Python drops a signal that comes sooner.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork_in_parent() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
    _release_fork_lock()


def _after_fork_in_child() -> None:
    _fork_lock._at_fork_reinit()  # type: ignore[attr-defined]
    if _private_descriptors:
        with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
            for descriptor in _private_descriptors:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)
        _private_descriptors.clear()
    if signal.getsignal(signal.SIGTERM) is signal.getsignal(signal.SIGINT):
        # The run treats SIGTERM as Ctrl-C, but `Pool.terminate` counts on it to end a process.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
    current_log.set(None)  # Nobody reads the child's copy of the log.


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
