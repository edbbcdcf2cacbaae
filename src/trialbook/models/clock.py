"""A trial's time, which stands still while it only waits for its turn at an endpoint."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Clock:
    def __init__(self, seconds: float) -> None:
        self._now = asyncio.get_running_loop().time
        self._seconds = seconds
        self._started = self._now()
        self._paused_at: float | None = None
        self._limit: asyncio.Timeout | None = None
        self._ended_early = False
        #: The time ran out, or was ended.
        self.expired = False

    @property
    def elapsed(self) -> float:
        return (self._paused_at or self._now()) - self._started

    @property
    def left(self) -> float:
        return self._seconds - self.elapsed

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TimeoutError where the block outlasts the time."""
        limit = asyncio.timeout(self.left)
        try:
            async with limit as self._limit:
                yield
        finally:
            self._limit, self.expired = None, limit.expired()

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
        if self._limit and not self._limit.expired() and not self._ended_early:
            self._limit.reschedule(moment)
