"""Shows how far a run is: a bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

_SECONDS_BETWEEN_LINES = 5.0


class _Pace:
    """Words the counts. The time left goes by this sitting's trials, and not by those of an earlier one."""

    def __init__(self) -> None:
        self._start: tuple[float, int] | None = None

    def describe(self, done: int, passed: int, planned: int) -> str:
        now = time.monotonic()
        self._start = began, done_before = self._start or (now, done)
        parts = [f"{done:,}/{planned:,} trials"]
        if done:
            parts.append(f"{passed / done:.0%} passed")
        if done_before < done < planned:
            parts.append(f"{_duration((now - began) / (done - done_before) * (planned - done))} left")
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
    pace = _Pace()
    next_line = 0.0

    def show(done: int, passed: int, planned: int) -> None:
        nonlocal next_line
        if done == planned or time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(pace.describe(done, passed, planned), file=stream, flush=True)

    return show


def _bar(stream: TextIO, stack: ExitStack) -> Callable[[int, int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    pace = _Pace()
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
        bar.update(row, completed=done, total=planned, description=pace.describe(done, passed, planned))
        if not bar.live.is_started:
            stack.enter_context(bar)

    return show
