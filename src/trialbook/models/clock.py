"""A trial's time, which stands still while it only waits for its turn at an endpoint."""

import asyncio
from contextlib import suppress


class Clock:
    def __init__(self, seconds: float) -> None:
        self._now = asyncio.get_running_loop().time
        self._seconds = seconds
        self._started = self._now()
        self._paused_at: float | None = None
        self._limit: asyncio.Timeout | None = None
        self._ended_early = False

    @property
    def expired(self) -> bool:
        """The time ran out, or was ended."""
        return self._limit is not None and self._limit.expired()

    @property
    def elapsed(self) -> float:
        return (self._paused_at or self._now()) - self._started

    @property
    def left(self) -> float:
        return self._seconds - self.elapsed

    def running(self) -> asyncio.Timeout:
        """For `async with`. Raises TimeoutError where the block outlasts the time."""
        self._limit = asyncio.timeout(self.left)
        return self._limit

    def pause(self, paused: bool) -> None:
        if paused and self._paused_at is None:
            self._paused_at = self._now()
            self._expire_at(None)
        elif not paused and self._paused_at is not None:
            self._started += self._now() - self._paused_at
            self._paused_at = None
            self._expire_at(self._started + self._seconds)

    def end_now(self) -> None:
        self._expire_at(self._now())
        self._ended_early = True

    def _expire_at(self, moment: float | None) -> None:
        if self._limit and not self._ended_early:
            with suppress(RuntimeError):  # The block is over, or its time is.
                self._limit.reschedule(moment)
