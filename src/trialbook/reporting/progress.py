"""Shows how far a run is: a bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from trialbook.reporting.translation import _

_SECONDS_BETWEEN_LINES = 5.0


class _Status:
    """Writes the counts as one line. The time left is estimated only from the trials since this start."""

    def __init__(self) -> None:
        self._start: tuple[float, int] | None = None

    def describe(self, done: int, passed: int, planned: int) -> str:
        now = time.monotonic()
        self._start = began, done_before = self._start or (now, done)
        parts = [_("{done:,}/{planned:,} trials", done=done, planned=planned)]
        if done:
            parts.append(_("{share:.0%} passed", share=passed / done))
        if done_before < done < planned:
            left = (now - began) / (done - done_before) * (planned - done)
            parts.append(_("{duration} left", duration=_duration(left)))
        return ", ".join(parts)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 1), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


@contextmanager
def showing_progress(stream: TextIO) -> Iterator[Callable[[int, int, int], None]]:
    """Yields the function to call with the trials done, passed and planned."""
    with ExitStack() as stack:
        yield _bar(stream, stack) if stream.isatty() else _lines(stream)


def _lines(stream: TextIO) -> Callable[[int, int, int], None]:
    status = _Status()
    next_line = 0.0

    def show(done: int, passed: int, planned: int) -> None:
        nonlocal next_line
        if done == planned or time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(status.describe(done, passed, planned), file=stream, flush=True)

    return show


def _bar(stream: TextIO, stack: ExitStack) -> Callable[[int, int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    status = _Status()
    bar = Progress(
        SpinnerColumn(),
        BarColumn(bar_width=30),
        TextColumn("{task.description}"),
        console=Console(file=stream),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    row = bar.add_task("")

    def show(done: int, passed: int, planned: int) -> None:
        bar.update(row, completed=done, total=planned, description=status.describe(done, passed, planned))
        if not bar.live.is_started:
            stack.enter_context(bar)

    return show
