"""Starts a process that runs trials, and is the line to it. On a cluster this lives in the Dask worker.

Users' code never runs in the Dask worker itself, so it cannot crash it, stall its heartbeat, or leave
modules behind for the next run.
"""

import asyncio
import math
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trialbook.isolation import cleanup
from trialbook.isolation.crash_record import CrashReport, cause_of_exit, cause_of_silence, read_crash_report
from trialbook.records.errors import TrialbookError
from trialbook.records.version import __version__
from trialbook.runner.executors.cluster.lines import GRACE_SECONDS, TICK_SECONDS, Crashed, Lost, SocketLine

#: The record of the trials in flight, in the process's folder.
RECORD = ".running"


class TrialProcess:
    def __init__(self, version: str = __version__) -> None:
        """`version` is the coordinator's."""
        if version != __version__:
            raise TrialbookError(f"it has trialbook {__version__}. Install {version} there, as it is here.")
        self._closed = False

    async def start(self, patience: float, lease: float = math.inf) -> None:
        """In seconds: how long the process may be silent, and how long it lasts with nobody listening."""
        self._patience = patience
        self._silence = -math.inf  # Loading the suite may take any time.
        self._folder = tempfile.TemporaryDirectory(prefix=cleanup.folder_prefix(), ignore_cleanup_errors=True)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = _spawn([str(theirs.fileno()), self._folder.name], theirs.fileno())
        cleanup.watch(self._process.pid)
        self._line = await SocketLine.over(ours)
        self._listened = time.monotonic()
        self._expiry = asyncio.create_task(self._expire(lease))

    async def send(self, data: bytes) -> None:
        self._listened = time.monotonic()
        await self._line.send(data)

    async def receive(self) -> bytes:
        self._listened = time.monotonic()
        try:
            data = await self._line.receive()
        except Lost:
            if self._closed:
                raise
            await self._wait(TICK_SECONDS)
            raise self._crashed(_ending(self._process.returncode)) from None
        # By ticks and not by the clock, which also runs while this process is suspended.
        self._silence = 0 if data else self._silence + TICK_SECONDS
        if not data and self._process.poll() is not None:  # A fork of it holds the connection open.
            raise self._crashed(_ending(self._process.returncode))
        if self._silence > self._patience:
            raise self._crashed(cause_of_silence(self._patience))
        return data

    def _crashed(self, cause: str) -> Crashed:
        crash = read_crash_report(Path(self._folder.name, RECORD))
        return Crashed(replace(crash, cause=cause) if crash else CrashReport([], {}, cause))

    async def close(self, grace: float = 0) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            await self._line.close()
            await self._wait(grace)
        finally:
            cleanup.end_group(self._process.pid)
            self._process.wait()
            cleanup.forget(self._process.pid)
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
        [sys.executable, "-P", "-m", "trialbook.runner.executors.cluster.worker", *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=[connection],
        start_new_session=True,
    )


def _ending(code: int | None) -> str:
    return "closed its connection" if code is None else cause_of_exit(code)
