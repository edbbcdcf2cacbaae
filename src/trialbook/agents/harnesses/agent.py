"""An agent that is a known harness, pointed at the gateway."""

import asyncio
import functools
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from trialbook.agents.base import Agent, Attempt
from trialbook.agents.harnesses import claude_code, codex, gemini_cli, mini_swe_agent, openhands, pi
from trialbook.agents.harnesses.base import EventStream, Preset, Setting, Transcript
from trialbook.agents.program import Program
from trialbook.agents.tools.calls import check_describable
from trialbook.agents.tools.function import Tool
from trialbook.agents.workshop import BuildContext
from trialbook.isolation.output import Log
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.recording import AgentFailed
from trialbook.suite.commands import HARNESSES, HarnessAgentSpec, mismatch, served_by, shared_protocol
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tools import BUILT_IN_TOOLS

PRESETS = {
    "claude-code": claude_code.PRESET,
    "codex": codex.PRESET,
    "gemini-cli": gemini_cli.PRESET,
    "mini-swe-agent": mini_swe_agent.PRESET,
    "openhands": openhands.PRESET,
    "pi": pi.PRESET,
}
_SECONDS = 180
#: A matrix names the same program many times, and some take seconds to start.
_asked: WeakKeyDictionary[Sandbox, dict[tuple[str, ...], Finished]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class HarnessAgent:
    spec: HarnessAgentSpec
    preset: Preset
    program: Program
    #: The executable, and then the suite's own arguments.
    words: list[str]
    #: Has what all trials share filled in.
    setting: Callable[..., Setting]
    version: str | None
    records_steps: bool = True

    def check_tool(self, name: str, tool: Tool | None) -> None:
        if tool and self.preset.mcp_prefix is not None:
            check_describable(name, tool)
        elif tool and name not in BUILT_IN_TOOLS:  # It has a shell and file tools of its own.
            raise TrialbookError(
                f"{self.spec.harness} takes no MCP server, so it cannot call the tool '{name}'. "
                "Choose another harness, or leave this system out with --system."
            )

    async def answer(self, attempt: Attempt) -> str:
        prefix = self.preset.mcp_prefix
        served = [prefix + name for name in attempt.mcp.names] if attempt.mcp and prefix is not None else []
        transcript = Transcript(attempt.recording.steps, served)
        events = EventStream(self.preset.read, transcript, attempt.lane.log)
        state = WorkFolder({})
        try:
            finished = await self._run(attempt, state, events)
        finally:
            # Also after a time-out, whose steps show where the time went.
            events.feed(b"\n")
            if self.preset.trajectory:
                _read_trajectory(state.path / self.preset.trajectory, events, attempt.max_reply_bytes)
            transcript.close()
            state.remove()
        recording = attempt.recording
        # A harness counts 0 where its endpoint says nothing, so its word never replaces the gateway's.
        if not (recording.usage or recording.incomplete) and any(transcript.usage.values()):
            recording.add_usage(**transcript.usage)
        self._check_ending(attempt, finished, transcript, events.problem)
        return transcript.answer

    async def _run(self, attempt: Attempt, state: WorkFolder, events: EventStream) -> Finished:
        gateway = attempt.gateway
        assert gateway is not None
        launch = self.preset.launch(
            self.setting(
                prompt=attempt.prompt,
                base_url=gateway.base_url,
                token=gateway.token,
                state=state.path,
                mcp=attempt.mcp,
            )
        )
        state.add(launch.files)
        # Codex sets up its tools only where its own folder is outside the one for temporary files.
        (scratch := state.path / "tmp").mkdir()
        return await self.program.run(
            attempt,
            [self.words[0], *launch.args, *self.words[1:]],
            launch.stdin,
            {"TMPDIR": str(scratch), **self.preset.quiet, **launch.env, **self.spec.env},
            writable=[state.path],
            on_output=None if self.preset.trajectory else events.feed,
        )

    def _check_ending(
        self, attempt: Attempt, finished: Finished, transcript: Transcript, problem: str | None
    ) -> None:
        name = self.spec.harness
        if problem:
            raise AgentFailed(
                f"an event of {name} {self.version or ''} could not be read: {problem}. "
                "Install the version that trialbook's docs name.",
                "infra_error",
            )
        if transcript.error:
            raise AgentFailed(f"{name} failed: {transcript.error}")
        if finished.code or not transcript.ended:
            attempt.lane.log.write(finished.stdout[-8000:])
            message = f"{name} {finished.ending()}{'' if transcript.ended else ' before it gave a result'}"
            raise self.program.failure(attempt, message, finished.complaint)

    async def close(self) -> None:
        pass


def _read_trajectory(path: Path, events: EventStream, most_bytes: int) -> None:
    # The agent could have put a link or a pipe there.
    if path.is_file() and not path.is_symlink():
        if path.stat().st_size > most_bytes:
            events.problem = "its trajectory is over the limit that --max-reply-mib sets"
        else:
            events.take(path.read_bytes())


def build_harness_agent(spec: HarnessAgentSpec, system: SystemSpec, build: BuildContext) -> Agent:
    name, preset, spoken = spec.harness, PRESETS[spec.harness], HARNESSES[spec.harness]
    if system.model is None or system.endpoint is None:
        vendor = spoken[0] if spoken[0] in ("anthropic", "gemini") else "openai"
        raise TrialbookError(
            f"{name} needs a model to run. Give system '{system.name}' both `model: NAME` and "
            f"`endpoint: {{{vendor}: URL}}`."
        )
    protocol = shared_protocol(spoken, system.endpoint)
    if protocol is None:
        raise TrialbookError(
            f"{mismatch(name, spoken, system.model, [system.endpoint])} Give system '{system.name}' another "
            "endpoint, or that of a translating proxy such as LiteLLM's."
        )
    if system.effort and preset.efforts and system.effort not in preset.efforts:
        raise TrialbookError(
            f"{name} has no effort '{system.effort}'. {suggest(system.effort, preset.efforts)}"
        )
    try:
        words = build.code.command([spec.program or preset.program, *spec.args], build.work_files)
    except TrialbookError:
        if spec.program:
            raise
        raise TrialbookError(
            f"{name} is not installed: there is no '{preset.program}' on PATH. "
            f"Run `{preset.install}`, or give its path as `program`."
        ) from None
    env, catalogue = {**preset.quiet, **spec.env}, ""
    version = version_of((words[0], preset.version_flag), env, build.sandbox)
    if preset.catalogue:
        args, keys = preset.catalogue
        catalogue = output_of((words[0], *args), {**env, **keys}, build.sandbox)
    setting = functools.partial(
        Setting,
        model=system.model,
        effort=system.effort,
        protocol=protocol,
        confined=build.sandbox.confines or build.sandbox.environments is not None,
        served=served_by(system.endpoint),
        catalogue=catalogue,
    )
    program = Program(build.sandbox, words, spec.env, spec.key_env)
    return HarnessAgent(spec, preset, program, words, setting, version)


def version_of(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> str | None:
    found = re.search(r"\d+\.\d+\.\d+(?:[-+][\w.]*\w)?", output_of(words, env, sandbox))
    return found[0] if found else None


def output_of(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> str:
    asked = _asked.setdefault(sandbox, {})
    if words not in asked:
        try:
            # In a thread of its own, because a notebook's has an event loop already.
            with ThreadPoolExecutor(1) as thread:
                asked[words] = thread.submit(asyncio.run, _ask(words, env, sandbox)).result()
        except OSError as error:
            asked[words] = Finished(1, "", False, str(error) or f"no answer within {_SECONDS} s")
    finished = asked[words]
    if finished.code:
        said = (finished.complaint or finished.stdout).strip()[-600:]
        raise TrialbookError(f"`{' '.join(words)}` {finished.ending()}: {said}{sandbox.hint(said)}")
    return finished.stdout


async def _ask(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> Finished:
    folder = WorkFolder({})
    try:
        async with asyncio.timeout(_SECONDS):
            view = sandbox.view(words, env)
            return await sandbox.run(
                words, folder=folder.path, stdin="", log=Log(), most_bytes=2**20, env=env, view=view
            )
    finally:
        folder.remove()
