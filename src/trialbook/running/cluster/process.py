"""Starts a process that runs trials, and is the line to it. On a cluster this lives in the Dask worker.

Users' code never runs in the Dask worker itself, so it cannot crash it, stall its heartbeat, or leave
modules behind for the next run.
"""

import asyncio
import math
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from trialbook.host import reaper
from trialbook.records.errors import TrialbookError
from trialbook.records.version import __version__
from trialbook.running.cluster.lines import GRACE_SECONDS, TICK_SECONDS, Crashed, Lost, SocketLine


class TrialProcess:
    def __init__(self, version: str = __version__) -> None:
        """`version` is the coordinator's."""
        if version != __version__:
            raise TrialbookError(f"it has trialbook {__version__}. Install {version} there, as it is here.")
        self._closed = False

    async def start(self, lease: float = math.inf) -> None:
        """The process ends once nobody has listened to it for `lease` seconds."""
        self._folder = tempfile.TemporaryDirectory(prefix=reaper.folder_prefix(), ignore_cleanup_errors=True)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = _spawn([str(theirs.fileno()), self._folder.name], theirs.fileno())
        reaper.watch(self._process.pid)
        self._line = await SocketLine.over(ours)
        self._listened = time.monotonic()
        self._expiry = asyncio.create_task(self._expire(lease))

    async def send(self, data: bytes) -> None:
        self._listened = time.monotonic()
        await self._line.send(data)

    async def receive(self) -> bytes:
        self._listened = time.monotonic()
        try:
            # A fork of the process may hold the connection open.
            if (data := await self._line.receive()) or self._process.poll() is None:
                return data
        except Lost:
            if self._closed:
                raise
            await self._wait(TICK_SECONDS)
        raise Crashed(_ending(self._process.returncode))

    async def close(self, grace: float = 0) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            await self._line.close()
            await self._wait(grace)
        finally:
            reaper.end_group(self._process.pid)
            self._process.wait()
            reaper.forget(self._process.pid)
            self._folder.cleanup()
            self._expiry.cancel()

    async def _expire(self, lease: float) -> None:
        """Its trials have then been given to another worker, and must not go on spending here."""
        while time.monotonic() - self._listened < lease:
            await asyncio.sleep(TICK_SECONDS)
        await self.close(GRACE_SECONDS)

    async def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.01)


def _spawn(arguments: Sequence[str], connection: int) -> "subprocess.Popen[bytes]":
    # With -P, no file in the current folder can stand in for one of trialbook's imports.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "trialbook.running.cluster.worker", *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=[connection],
        start_new_session=True,
    )


def _ending(code: int | None) -> str:
    if code is None:
        return "closed its connection"
    return f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
