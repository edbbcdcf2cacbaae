"""Runs a program in a trial's work folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trialbook.host.output import Log
from trialbook.host.process import Finished, run_process
from trialbook.records.errors import Notice
from trialbook.suite.sandbox import SandboxSpec


class Sandbox:
    def __init__(self, spec: SandboxSpec, folder: Path) -> None:
        self._spec = spec

    def need(self) -> None:
        """Called before the run by whatever will run programs. Raises TrialbookError if it may not."""

    def notices(self) -> list[Notice]:
        return []

    async def run(
        self,
        words: Sequence[str],
        *,
        folder: Path,
        stdin: str,
        log: Log,
        most_bytes: int,
        env: Mapping[str, str] | None = None,
    ) -> Finished:
        return await run_process(words, folder=folder, stdin=stdin, log=log, most_bytes=most_bytes, env=env)
