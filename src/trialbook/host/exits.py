"""Turns a user's function's attempts to end the process into exceptions, which end only its trial."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trialbook.host.output import current_log

_ENDING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


class ProcessExit(BaseException):
    """`except Exception` lets it by, as the code that follows such a call does not expect to run."""

    __module__ = "trialbook"


@contextmanager
def exits_caught() -> Iterator[None]:
    """Only for code that runs in a trial. Any other, a forked child included, exits as before."""
    ends_process: dict[str, Callable[..., bool]] = {
        "_exit": lambda status: True,
        "abort": lambda: True,
        "kill": lambda pid, number: pid == os.getpid() and number in _ENDING_SIGNALS,
    }
    real = {name: getattr(os, name) for name in ends_process}
    for name, function in real.items():
        setattr(os, name, _guarded(name, function, ends_process[name]))
    try:
        yield
    finally:
        for name, function in real.items():
            setattr(os, name, function)


def _guarded(name: str, function: Callable[..., Any], ends: Callable[..., bool]) -> Callable[..., Any]:
    def guarded(*args: Any, **named: Any) -> Any:
        if current_log.get() is not None and ends(*args, **named):
            given = ", ".join(map(repr, (*args, *named.values())))
            raise ProcessExit(f"os.{name}({given}) would have ended the whole run")
        return function(*args, **named)

    return guarded
