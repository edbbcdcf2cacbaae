"""Paces all the calls to one endpoint, and lets fewer fly at once after a 429."""

import asyncio
import math
from collections import deque


class Limiter:
    def __init__(self) -> None:
        #: Calls that may fly at once. It halves at a 429, and grows by one for each round of successes.
        self.window = math.inf
        self._gap = 0.0
        self._next_start = 0.0
        self._flying = 0
        self._cuts = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    def limit_to(self, requests_per_minute: float | None) -> None:
        """The strictest of the limits that the endpoint's callers state holds for all."""
        if requests_per_minute:
            self._gap = max(self._gap, 60 / requests_per_minute)

    async def enter(self) -> int:
        """Waits for a place. Returns the ticket to leave with."""
        loop = asyncio.get_running_loop()
        if self._waiting or self._flying + 1 > self.window:
            self._waiting.append(place := loop.create_future())
            self._admit()
            try:
                await place
            except asyncio.CancelledError:
                if not place.cancelled():
                    self.leave(self._cuts, None)
                raise
        else:
            self._flying += 1
        if self._gap:
            start = max(self._next_start, loop.time())
            self._next_start = start + self._gap
            try:
                await asyncio.sleep(start - loop.time())
            except asyncio.CancelledError:
                self.leave(self._cuts, None)
                raise
        return self._cuts

    def leave(self, ticket: int, status: int | None) -> None:
        # Calls that began before the last cut tell of the old window, so a burst of 429s halves it once.
        if status == 429 and ticket == self._cuts:
            self.window = max(min(self.window, self._flying) / 2, 1)
            self._cuts += 1
        elif status == 200:
            self.window += 1 / self.window
        self._flying -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._flying + 1 <= self.window:
            if not (place := self._waiting.popleft()).done():
                self._flying += 1
                place.set_result(None)
