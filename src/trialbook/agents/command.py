"""An agent that is a program. Its answer is its standard output."""

import errno
import os
from collections.abc import Mapping

from trialbook.agents.base import AgentFailed, Attempt
from trialbook.agents.templates import Template
from trialbook.host.process import run_process
from trialbook.records.plain import as_text


class CommandAgent:
    records_steps = False

    def __init__(self, words: Template, env: Mapping[str, str]) -> None:
        self._words = words
        self._env = {**os.environ, **env}

    async def answer(self, attempt: Attempt) -> str:
        attempt.recording.faults = None
        words = [as_text(word) for word in self._words.fill(attempt)]
        try:
            finished = await run_process(
                words,
                folder=attempt.folder.path,
                stdin="" if "prompt" in self._words.names else attempt.prompt,
                log=attempt.lane.log,
                most_bytes=attempt.max_reply_bytes,
                env={**self._env, "PWD": str(attempt.folder.path)},
            )
        except (OSError, ValueError) as error:
            unfit = isinstance(error, ValueError) or error.errno == errno.E2BIG
            hint = " Leave {prompt} out of the arguments, and it comes on standard input." if unfit else ""
            raise AgentFailed(f"{words[0]} could not start: {error}.{hint}", "infra_error") from error
        if finished.flooded:
            raise attempt.too_large()
        if finished.code:
            attempt.lane.log.write(finished.stdout and f"\n[standard output]\n{finished.stdout[-8000:]}")
            raise AgentFailed(f"the command {finished.ending()}")
        return finished.stdout

    async def close(self) -> None:
        pass
