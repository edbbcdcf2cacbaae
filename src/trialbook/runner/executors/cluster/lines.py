"""A stream of bytes between the coordinator and one process that runs trials."""

import asyncio
import socket
from contextlib import suppress
from typing import Protocol

from trialbook.isolation.crash_record import CrashReport

#: No call on a line waits longer than this for the other end to have something to say.
TICK_SECONDS = 0.5
#: The most that one call carries, so that a slow network is not taken for a lost worker.
CHUNK_BYTES = 4 << 20
#: For a process to end its trials and clean up, before it is killed.
GRACE_SECONDS = 10


class Lost(Exception):
    """The other end cannot be reached. That says nothing about the trials that were there."""


class Crashed(Exception):
    """The process ended or froze while its machine still answered, so one of its trials may be the cause."""

    def __init__(self, crash: CrashReport) -> None:
        super().__init__(crash)
        self.crash = crash


class Line(Protocol):
    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Empty where nothing came within a tick. Raises `Lost` or `Crashed` once the line has ended."""

    async def close(self, grace: float = 0) -> None:
        """The other end has `grace` seconds to end its trials and clean up."""


class SocketLine:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> "SocketLine":
        return cls(*await asyncio.open_connection(sock=end, limit=CHUNK_BYTES))

    async def send(self, data: bytes) -> None:
        if not self._writer.is_closing():  # `receive` reports that.
            self._writer.write(data)

    async def receive(self) -> bytes:
        try:
            async with asyncio.timeout(TICK_SECONDS):
                with suppress(ConnectionError):
                    if data := await self._reader.read(CHUNK_BYTES):
                        return data
        except TimeoutError:
            return b""
        raise Lost("its connection closed")

    async def close(self, grace: float = 0) -> None:
        self._writer.transport.abort()
