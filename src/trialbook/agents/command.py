"""An agent that is a program. Its answer is its standard output."""

import errno
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePath

from pydantic import Field

from trialbook.agents.base import Attempt, BuildContext, SimulatedUser
from trialbook.agents.templates import TURN_NAMES, Template, turn_values
from trialbook.agents.turns import Turn, TurnTakingAgent, as_chat_json, attachments_as_files, take_turns
from trialbook.isolation.process import Finished, Input
from trialbook.isolation.sandbox.bubblewrap import PortForward
from trialbook.isolation.sandbox.dependencies import SCRIPT_ENDINGS
from trialbook.isolation.sandbox.environment import AgentProgram, only_inside
from trialbook.isolation.sandbox.sandbox import HINT, Sandbox
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text
from trialbook.records.recording import AgentFailed
from trialbook.suite.code import is_work_file
from trialbook.suite.endpoints import Environment, Variable
from trialbook.suite.systems import AgentSpec
from trialbook.suite.values import Command

_MESSAGES_FILE = "messages.json"


class CommandAgentSpec(AgentSpec):
    command: Command
    """The program and its arguments. Without {prompt} among them, the prompt comes on standard input."""
    key_env: Variable | None = None
    """A variable that must be set before the run. The command gets it, and the book does not."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the command's environment."""

    @property
    def default_name(self) -> str:
        return name_of_command(self.command)


class CommandAgent(TurnTakingAgent):
    """Runs the command once for each turn, in the same work folder."""

    Settings = CommandAgentSpec
    settings: CommandAgentSpec
    tool_mode = "mcp"

    def prepare(self, build: BuildContext) -> None:
        spec = self.settings
        words = resolve_command(spec.command, build)
        self.records_steps = build.has_tools and build.sandbox.environments is None
        self.program = AgentProgram(words, spec.env)
        self._runner = ProgramRunner(build.sandbox, self.program, spec.key_env)
        self._words, self._env = (
            Template(shape, self.system, (*TURN_NAMES, "state_dir"), for_program=True)
            for shape in (words, spec.env)
        )
        self._placeholders = self._words.names | self._env.names

    def gave_all_steps(self, attempt: Attempt) -> bool:
        """A program may have tools of its own."""
        return False

    async def converse(self, attempt: Attempt, user: SimulatedUser | None) -> str:
        if attempt.gateway is None and attempt.mcp is None:
            attempt.recording.faults = None
        opening, state = attachments_as_files(attempt.messages, attempt.folder), WorkFolder({})
        try:
            return await take_turns(opening, user, lambda turn: self._reply_to(turn, attempt, state))
        finally:
            state.remove()

    async def _reply_to(self, turn: Turn, attempt: Attempt, state: WorkFolder) -> str:
        values = turn_values(turn, self._placeholders, remembers=True)
        if "state_dir" in self._placeholders:
            values["state_dir"] = str(state.path)
        env = {} if turn.is_whole_task else _describe_turn(turn, state)
        env |= {name: as_text(value) for name, value in self._env.fill(attempt, values).items()}
        words = [as_text(word) for word in self._words.fill(attempt, values)]
        stdin = "" if "prompt" in self._words.names else values["prompt"]
        finished = await self._runner.run(attempt, words, stdin, env, [state.path] if state.made else [])
        if finished.code:
            last_output = finished.stdout[-8000:]
            attempt.function_runner.log.write(last_output and f"\n[standard output]\n{last_output}")
            raise self._runner.failure(
                attempt, f"the command {finished.ending()}", finished.complaint + last_output
            )
        return finished.stdout.rstrip("\n") if turn.has_user else finished.stdout


def _describe_turn(turn: Turn, state: WorkFolder) -> dict[str, str]:
    """Writes the conversation so far to a file, and returns the variables that tell a command about it."""
    state.add({_MESSAGES_FILE: json.dumps(as_chat_json(turn.messages))})
    return {
        "TRIALBOOK_MESSAGES_FILE": str(state.path / _MESSAGES_FILE),
        "TRIALBOOK_STATE_DIR": str(state.path),
        "TRIALBOOK_CONVERSATION_ID": turn.conversation_id,
        "TRIALBOOK_TURN": str(turn.number),
    }


def name_of_command(command: Sequence[str]) -> str:
    """Returns the script's name, or the program's if it is given no script."""
    program, *arguments = map(PurePath, command[:2])
    return (arguments[0] if arguments and arguments[0].suffix[1:].isalpha() else program).stem


def resolve_command(command: Sequence[str], build: BuildContext) -> list[str]:
    """Returns the command with full paths. Raises TrialbookError if its program or script is missing."""
    folder = build.code.folder
    # In a task's own environment, the command may name files that only the image has.
    work_files = only_inside(command, folder) if build.sandbox.environments else build.work_files
    words = build.code.command(command, work_files)
    _check_script(words, folder, work_files)
    return words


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
        stdin: Input,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> Finished:
        gateway, traces = attempt.gateway, attempt.traces
        forward = gateway or attempt.mcp or (traces.access if traces else None)
        env = {**traces.environment(), **env} if traces else env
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
