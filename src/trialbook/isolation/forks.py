"""Keeps a process that a user's function forked from acting as a second copy of the run."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from trialbook.isolation.output import current_log

#: A value, or the exception in its place. Futures treat some exceptions specially, so none is raised there.
Ending = tuple[Any, BaseException | None]

_starting = threading.RLock()
_forking = threading.local()
_private: set[int] = set()


def _take_turn() -> None:
    # Not for ever: other libraries take locks of their own around a fork, in no fixed order.
    _starting.acquire(timeout=1)


def _end_turn() -> None:
    with suppress(RuntimeError):
        _starting.release()


@contextmanager
def starting_program() -> Iterator[None]:
    """Holds off forks in other threads. Such a child would keep the program's pipes open, and so stall it."""
    _take_turn()
    try:
        yield
    finally:
        _end_turn()


@contextmanager
def kept_from_forks(descriptor: int) -> Iterator[None]:
    """Within the block, a forked child does not share this file, nor a lock on it."""
    _private.add(descriptor)
    try:
        yield
    finally:
        _private.discard(descriptor)


def only_in(pid: int, ending: Ending) -> Ending:
    """A function that forked returns twice. Only the process with this id goes on."""
    if os.getpid() != pid:
        end_child(ending[1])
    return ending


def end_child(error: BaseException | None) -> NoReturn:
    """As Python would end a script, but without the clean-up, which belongs to the parent."""
    code = int(error is not None)
    with suppress(BaseException):
        if isinstance(error, SystemExit):
            code = error.code if isinstance(error.code, int) else int(error.code is not None)
        elif error is not None:
            traceback.print_exception(error, file=sys.stderr)
    os._exit(code & 0xFF)


def _before_fork() -> None:
    _take_turn()
    # Until the child has its own handler. Python drops a signal that comes sooner.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _in_parent() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
    _end_turn()


def _in_child() -> None:
    _starting._at_fork_reinit()  # type: ignore[attr-defined]
    if _private:
        with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
            for descriptor in _private:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)
        _private.clear()
    if signal.getsignal(signal.SIGTERM) is signal.getsignal(signal.SIGINT):
        # The run takes SIGTERM for Ctrl-C, but `Pool.terminate` counts on it to end a process.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
    current_log.set(None)  # Nobody reads the child's copy.


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
