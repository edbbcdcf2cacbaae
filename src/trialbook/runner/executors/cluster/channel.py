"""Calls in both directions over one line. All that is said while the line is busy leaves as one batch."""

import asyncio
import itertools
import math
import pickle
import struct
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from trialbook.runner.executors.cluster.lines import CHUNK_BYTES, Crashed, Line, Lost

#: Stands before each message, and says how long it is.
LENGTH = struct.Struct("!Q")

Handlers = Mapping[str, Callable[..., Awaitable[Any]]]


def framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return LENGTH.pack(len(data)) + data


class Channel:
    def __init__(self, line: Line, handlers: Handlers) -> None:
        self._line, self._handlers = line, handlers
        self._inbox, self._outbox = bytearray(), bytearray()
        self._to_send = asyncio.Event()
        self._numbers = itertools.count()
        self._open_calls: dict[int, asyncio.Future[Any]] = {}
        self._ending: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def ended(self) -> bool:
        return self._ending.done()

    async def ending(self) -> Exception:
        """Waits for the line to end, and returns the cause."""
        return await asyncio.shield(self._ending)

    async def greet(self, greeting: bytes) -> Any:
        """Sends the first message and returns the reply, however long that takes. It precedes `serve`."""
        self._outbox += greeting
        await self._flush()
        while not (messages := self._take(most=1)):
            self._inbox += await self._line.receive()
        return messages[0]

    async def call(self, name: str, *arguments: Any) -> Any:
        """The result of the other end's handler. Raises `Lost` or `Crashed` if the line ends first."""
        if self.ended:
            raise Lost("it had ended")  # Whatever ended it, this call did not.
        number = next(self._numbers)
        self._open_calls[number] = reply = asyncio.get_running_loop().create_future()
        self._say(number, name, arguments)
        try:
            result = await reply
        finally:
            del self._open_calls[number]
        if isinstance(result, Lost | Crashed):
            raise type(result)(*result.args)
        return result

    async def serve(self) -> None:
        """Until the line ends."""
        ending: Exception = Lost("its connection was closed")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._write())
                await self._read(group)
        except* (Lost, Crashed) as endings:
            ending = endings.exceptions[0]
        finally:
            for waiting in (self._ending, *self._open_calls.values()):
                if not waiting.done():
                    waiting.set_result(ending)

    async def _read(self, group: asyncio.TaskGroup) -> None:
        while True:
            for number, name, content in self._take():
                if name is not None:
                    group.create_task(self._answer(number, name, content))
                elif (reply := self._open_calls.get(number)) and not reply.done():
                    reply.set_result(content)
            self._inbox += await self._line.receive()

    async def _answer(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        self._say(number, None, await self._handlers[name](*arguments))

    def _say(self, number: int, name: str | None, content: Any) -> None:
        """A call, or without a name the reply to one."""
        self._outbox += framed((number, name, content))
        self._to_send.set()

    async def _write(self) -> None:
        while await self._to_send.wait():
            self._to_send.clear()
            await self._flush()

    async def _flush(self) -> None:
        while chunk := bytes(self._outbox[:CHUNK_BYTES]):
            del self._outbox[:CHUNK_BYTES]
            await self._line.send(chunk)

    def _take(self, most: float = math.inf) -> list[Any]:
        """The messages that have arrived whole."""
        messages: list[Any] = []
        while len(messages) < most and len(self._inbox) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._inbox)[0]
            if len(self._inbox) < end:
                break
            messages.append(pickle.loads(self._inbox[LENGTH.size : end]))
            del self._inbox[:end]
        return messages
