"""An agent that is a program. Its answer is its standard output."""

from collections.abc import Collection
from pathlib import Path

from trialbook.agents.base import Attempt
from trialbook.agents.program import Program
from trialbook.agents.templates import Template
from trialbook.agents.tools.calls import check_describable
from trialbook.agents.tools.function import Tool
from trialbook.agents.workshop import BuildContext
from trialbook.isolation.sandbox.dependencies import SCRIPT_ENDINGS
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.suite.code import is_work_file
from trialbook.suite.commands import CommandAgentSpec
from trialbook.suite.systems import SystemSpec


class CommandAgent:
    def __init__(self, program: Program, words: Template, env: Template, has_tools: bool) -> None:
        self.records_steps = has_tools
        self._program = program
        self._words = words
        self._env = env

    def check_tool(self, name: str, tool: Tool | None) -> None:
        if tool:
            check_describable(name, tool)

    async def answer(self, attempt: Attempt) -> str:
        if attempt.gateway is None and attempt.mcp is None:
            attempt.recording.faults = None
        words = [as_text(word) for word in self._words.fill(attempt)]
        env = {name: as_text(value) for name, value in self._env.fill(attempt).items()}
        stdin = "" if "prompt" in self._words.names else attempt.prompt
        finished = await self._program.run(attempt, words, stdin, env)
        if finished.code:
            last_output = finished.stdout[-8000:]
            attempt.lane.log.write(last_output and f"\n[standard output]\n{last_output}")
            raise self._program.failure(
                attempt, f"the command {finished.ending()}", finished.complaint + last_output
            )
        return finished.stdout

    async def close(self) -> None:
        pass


def build_command_agent(spec: CommandAgentSpec, system: SystemSpec, build: BuildContext) -> CommandAgent:
    words = build.code.command(spec.command, build.work_files)
    _check_script(words, build.code.folder, build.work_files)
    program = Program(build.sandbox, words, spec.env, spec.key_env)
    return CommandAgent(program, Template(words, system), Template(spec.env, system), build.has_tools)


def _check_script(words: list[str], folder: Path, work_files: Collection[str]) -> None:
    script = words[1] if len(words) > 1 else ""
    named = script.endswith(SCRIPT_ENDINGS) and not any(sign in script for sign in " {=")
    if named and not is_work_file(script, work_files) and not (folder / script).is_file():
        beside = [path.name for path in folder.iterdir() if path.suffix in SCRIPT_ENDINGS]
        raise TrialbookError(f"there is no script '{script}' beside the suite. {suggest(script, beside)}")
