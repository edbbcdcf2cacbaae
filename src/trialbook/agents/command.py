"""An agent that is a program. Its answer is its standard output."""

import errno
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePath

from pydantic import Field

from trialbook.agents.base import Attempt, BaseAgent, BuildContext
from trialbook.agents.templates import Template
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.bubblewrap import PortForward
from trialbook.isolation.sandbox.dependencies import SCRIPT_ENDINGS
from trialbook.isolation.sandbox.environment import AgentProgram, only_inside
from trialbook.isolation.sandbox.sandbox import HINT, Sandbox
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.records.recording import AgentFailed
from trialbook.suite.code import is_work_file
from trialbook.suite.endpoints import Environment, Variable
from trialbook.suite.systems import AgentSpec
from trialbook.suite.values import Command


class CommandAgentSpec(AgentSpec):
    command: Command
    """The program and its arguments. Without {prompt} among them, the prompt comes on standard input."""
    key_env: Variable | None = None
    """A variable that must be set before the run. The command gets it, and the book does not."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the command's environment."""

    @property
    def default_name(self) -> str:
        """The script's name, or the program's if it is given no script."""
        program, *arguments = map(PurePath, self.command[:2])
        return (arguments[0] if arguments and arguments[0].suffix[1:].isalpha() else program).stem


class CommandAgent(BaseAgent):
    Settings = CommandAgentSpec
    settings: CommandAgentSpec
    tool_mode = "mcp"

    def prepare(self, build: BuildContext) -> None:
        spec, folder = self.settings, build.code.folder
        # In a task's own environment, the command needs no tool, and may name files that only the image has.
        inside = build.sandbox.environments is not None
        work_files = only_inside(spec.command, folder) if inside else build.work_files
        words = build.code.command(spec.command, work_files)
        _check_script(words, folder, work_files)
        self.records_steps = build.has_tools and not inside
        self.program = AgentProgram(words, spec.env)
        self._runner = ProgramRunner(build.sandbox, self.program, spec.key_env)
        self._words, self._env = Template(words, self.system), Template(spec.env, self.system)

    async def answer(self, attempt: Attempt) -> str:
        if attempt.gateway is None and attempt.mcp is None:
            attempt.recording.faults = None
        words = [as_text(word) for word in self._words.fill(attempt)]
        env = {name: as_text(value) for name, value in self._env.fill(attempt).items()}
        stdin = "" if "prompt" in self._words.names else attempt.prompt
        finished = await self._runner.run(attempt, words, stdin, env)
        if finished.code:
            last_output = finished.stdout[-8000:]
            attempt.function_runner.log.write(last_output and f"\n[standard output]\n{last_output}")
            raise self._runner.failure(
                attempt, f"the command {finished.ending()}", finished.complaint + last_output
            )
        return finished.stdout


class ProgramRunner:
    """Runs an agent's program in the sandbox, where it can reach the gateway."""

    def __init__(self, sandbox: Sandbox, program: AgentProgram, key_env: str | None) -> None:
        self._sandbox = sandbox
        self._own_key = {key_env: os.environ[key_env]} if key_env and key_env in os.environ else {}
        self._view = sandbox.view(program.words, program.env)

    async def run(
        self,
        attempt: Attempt,
        words: Sequence[str],
        stdin: str,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> Finished:
        gateway, forward = attempt.gateway, attempt.gateway or attempt.mcp
        tools = {"TRIALBOOK_MCP_URL": attempt.mcp.url} if attempt.mcp else {}
        try:
            finished = await self._sandbox.run(
                words,
                folder=attempt.folder.path,
                stdin=stdin,
                log=attempt.function_runner.log,
                most_bytes=attempt.max_reply_bytes,
                env={**self._own_key, **(gateway.environment() if gateway else {}), **tools, **env},
                view=self._view,
                forward=PortForward(forward.port, forward.socket) if forward else None,
                writable=writable,
                on_output=on_output,
            )
        except (OSError, ValueError) as error:
            unfit = isinstance(error, ValueError) or error.errno == errno.E2BIG
            fix = ". Leave {prompt} out of the arguments, and it comes on standard input."
            hint = fix if unfit else self._sandbox.hint(str(error))
            raise AgentFailed(f"{words[0]} could not start: {error}{hint}", "infra_error") from error
        if finished.flooded:
            raise attempt.too_large()
        return finished

    def failure(self, attempt: Attempt, message: str, said: str) -> AgentFailed:
        """Makes the error for a failed program, with a hint if its output, `said`, points to the sandbox.

        Otherwise the hint goes only to the trial's log.
        """
        hint = self._sandbox.hint(said)
        if self._sandbox.confines and not hint:
            attempt.function_runner.log.write(f"\n[{HINT}]\n")
        return AgentFailed(message + hint)


def _check_script(words: list[str], folder: Path, work_files: Collection[str]) -> None:
    """Refuses a script that does not exist, which would otherwise fail every trial."""
    script = words[1] if len(words) > 1 else ""
    named = script.endswith(SCRIPT_ENDINGS) and not any(sign in script for sign in " {=")
    if named and not is_work_file(script, work_files) and not (folder / script).is_file():
        beside = [path.name for path in folder.iterdir() if path.suffix in SCRIPT_ENDINGS]
        raise TrialbookError(f"there is no script '{script}' beside the suite. {suggest(script, beside)}")
