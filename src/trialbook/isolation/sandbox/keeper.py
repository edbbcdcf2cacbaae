"""A process that cleans up when its input closes, which also happens when trialbook is killed."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from trialbook.isolation.guards import kept_from_forks, starting_program

_MOST_SAID = 1500
#: A process with such a variable is killed with the run.
_RUNS_MARK = "TRIALBOOK_RUN_"


class Keeper:
    def __init__(self, words: Sequence[str]) -> None:
        self._output = output = tempfile.TemporaryFile("a+b")  # noqa: SIM115  `release` closes it.
        env = {name: value for name, value in os.environ.items() if not name.startswith(_RUNS_MARK)}
        self._open = ExitStack()
        with starting_program():
            self._process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=output, stderr=output, env=env, start_new_session=True
            )
            assert self._process.stdin is not None
            for held in (output, self._process.stdin, kept_from_forks(self._process.stdin.fileno())):
                self._open.enter_context(held)

    def said(self) -> str:
        """The end of its output."""
        start = max(os.fstat(self._output.fileno()).st_size - _MOST_SAID, 0)
        return os.pread(self._output.fileno(), _MOST_SAID, start).decode(errors="replace").strip()

    async def wait(self, until: Callable[[], bool] = bool) -> int | None:
        """Its exit code, or None where `until` came true first."""
        while self._process.poll() is None and not until():
            await asyncio.sleep(0.02)
        return self._process.returncode

    async def release(self) -> None:
        """It cleans up even if this wait is cancelled."""
        self._open.close()
        await self.wait()
