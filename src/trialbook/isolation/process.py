"""Runs a program without a shell, and ends its whole process group however the run ends."""

import asyncio
import codecs
import os
import signal
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from trialbook.isolation import cleanup
from trialbook.isolation.guards import starting_program
from trialbook.isolation.output import Log
from trialbook.isolation.process_tree import LOOK_INTERVAL, exceeds_memory

_COMPLAINT_BYTES = 4000

#: A program's standard input: all of it at once, or pieces that are written while the program runs.
Input = str | AsyncIterable[bytes]


@dataclass(frozen=True, slots=True)
class Finished:
    code: int
    stdout: str
    #: Whether the program was ended for writing more than the limit.
    flooded: bool
    #: The end of its standard error.
    complaint: str = ""
    #: The limit in bytes, if it was ended for using more memory than that.
    outgrew: int | None = None

    def ending(self) -> str:
        if self.outgrew:
            return f"was ended at the memory limit of {self.outgrew / 2**20:g} MiB (the sandbox's memory_mib)"
        if self.code >= 0:
            return f"exited with code {self.code}"
        return f"was ended by a signal ({signal.strsignal(-self.code)})"


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, log: Log, most_bytes: int, on_output: Callable[[bytes], None] | None) -> None:
        self.stdout = bytearray()
        self.complaint = b""
        self.outgrew: int | None = None
        self.flooded = False
        self.leader: int | None = None
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._log = log
        self._on_output = on_output or self.stdout.extend
        self._most_bytes = most_bytes
        self._received = {1: 0, 2: 0}
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.leader = transport.get_pid()
        cleanup.watch(self.leader)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._received[fd] += len(data)
        if self._received[fd] > self._most_bytes:
            self.flooded = True
            self.end_group()
        elif fd == 1:
            self._on_output(data)
        else:
            self.complaint = (self.complaint + data)[-_COMPLAINT_BYTES:]
            self._log.write(self._decoder.decode(data))

    def process_exited(self) -> None:
        self.end_group()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    async def limit_memory(self, most_bytes: int | None) -> None:
        while most_bytes and self.leader:
            await asyncio.sleep(LOOK_INTERVAL)
            if self.leader and exceeds_memory(self.leader, most_bytes):
                self.outgrew = most_bytes
                self.end_group()

    def end_group(self) -> None:
        # The group is ended only once, because another process may get its id afterwards.
        if self.leader is not None:
            cleanup.end_group(self.leader)
            cleanup.forget(self.leader)
            self.leader = None


async def run_process(
    words: Sequence[str],
    *,
    folder: Path,
    stdin: Input,
    log: Log,
    most_bytes: int,
    env: Mapping[str, str] | None = None,
    most_memory: int | None = None,
    on_output: Callable[[bytes], None] | None = None,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Runs the program to its end. Raises OSError or ValueError if it cannot start.

    Standard error goes to `log`. Standard output goes to `on_output` as it comes, or else into the result.
    """
    watcher = _Watcher(log, most_bytes, on_output)
    env = {**(os.environ if env is None else env), **cleanup.mark()}
    try:
        with ExitStack() as stack:
            stack.enter_context(starting_program())
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: watcher,
                *map(_encoded, words),
                cwd=folder,
                env={_encoded(name): _encoded(value) for name, value in env.items()},
                start_new_session=True,
                pass_fds=pass_fds,
            )
            pipe = transport.get_pipe_transport(0)
            assert isinstance(pipe, asyncio.WriteTransport)
            if isinstance(stdin, str):
                pipe.write(stdin.encode("utf-8", "replace"))
                pipe.close()
            # The pipe closes in the loop's next turn, and a fork must wait for that too.
            asyncio.get_running_loop().call_soon(stack.pop_all().close)
    except BaseException:
        watcher.end_group()
        raise
    limiting = asyncio.ensure_future(watcher.limit_memory(most_memory))
    writing = None if isinstance(stdin, str) else asyncio.ensure_future(_write(stdin, pipe))
    try:
        await watcher.exited.wait()
    finally:
        if writing:
            writing.cancel()
        limiting.cancel()
        watcher.end_group()
        await _drain(watcher, transport)
    code = transport.get_returncode()
    assert code is not None
    stdout, complaint = (text.decode("utf-8", "replace") for text in (watcher.stdout, watcher.complaint))
    return Finished(code, stdout, watcher.flooded, complaint, watcher.outgrew if code else None)


async def _write(pieces: AsyncIterable[bytes], pipe: asyncio.WriteTransport) -> None:
    async for piece in pieces:
        if not pipe.is_closing():
            pipe.write(piece)
    pipe.close()


def _encoded(text: str) -> bytes:
    """Encodes as the locale does, or in UTF-8 where that fails, since the C locale holds only ASCII."""
    for encode in (os.fsencode, lambda text: text.encode("utf-8", "surrogateescape")):
        with suppress(UnicodeEncodeError):
            return encode(text)
    return text.encode("utf-8", "replace")


async def _drain(watcher: _Watcher, transport: asyncio.SubprocessTransport) -> None:
    # A process that left the group can hold the pipes open for ever, so this wait is bounded.
    waiting = asyncio.ensure_future(watcher.drained.wait())
    try:
        await asyncio.wait([waiting], timeout=1)
    finally:
        waiting.cancel()
        transport.close()
