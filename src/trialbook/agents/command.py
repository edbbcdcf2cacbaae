"""An agent that is a program. Its answer is its standard output."""

import errno
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from trialbook.agents.base import Attempt
from trialbook.agents.templates import Template
from trialbook.agents.workshop import Workshop
from trialbook.host.process import run_process
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.records.recording import AgentFailed
from trialbook.suite.commands import CommandAgentSpec
from trialbook.suite.systems import SystemSpec

_SCRIPT_ENDINGS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb")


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


def build_command_agent(spec: CommandAgentSpec, system: SystemSpec, shop: Workshop) -> CommandAgent:
    words = shop.code.command(spec.command, shop.work_files)
    _check_script(words, shop.code.folder, shop.work_files)
    return CommandAgent(Template(words, system), spec.env)


def _check_script(words: list[str], folder: Path, work_files: Collection[str]) -> None:
    script = words[1] if len(words) > 1 else ""
    named = script.endswith(_SCRIPT_ENDINGS) and not any(sign in script for sign in " {=")
    if named and script not in work_files and not (folder / script).is_file():
        beside = [path.name for path in folder.iterdir() if path.suffix in _SCRIPT_ENDINGS]
        raise TrialbookError(f"there is no script '{script}' beside the suite. {suggest(script, beside)}")
