"""An agent that speaks the Agent Client Protocol on its standard input and output.

The protocol's package is an extra. It is imported only for a system that needs it, so that a suite can be
read, and its schema written, without it.
"""

import asyncio
import importlib.util
import json
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

from pydantic import Field, ValidationError

from trialbook.agents.base import Attempt, BuildContext, SimulatedUser
from trialbook.agents.command import ProgramRunner, name_of_command, resolve_command
from trialbook.agents.templates import Template
from trialbook.agents.turns import (
    Turn,
    TurnTakingAgent,
    as_one_text,
    attachments_as_files,
    take_turns,
)
from trialbook.isolation.output import Log
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.bubblewrap import base_python
from trialbook.isolation.sandbox.environment import AgentProgram
from trialbook.models.gateway.access import MCP_SERVER
from trialbook.models.wire.content import in_base64
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text, plain
from trialbook.records.recording import AgentFailed
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import Status, Step
from trialbook.records.version import __version__
from trialbook.suite.endpoints import Environment, Variable
from trialbook.suite.systems import AgentSpec, SystemSpec
from trialbook.suite.values import Command, Text

if TYPE_CHECKING:
    from acp import Client, RequestError, schema

#: What it means for the trial if a turn stops for another reason than `end_turn`.
_STOP_REASONS: dict[str, tuple[Status, str]] = {
    "refusal": ("refused", "the agent refused"),
    "max_tokens": ("agent_error", "the agent's reply was cut short at its limit of tokens"),
    "max_turn_requests": ("agent_error", "the agent reached its limit of model calls"),
    "cancelled": ("agent_error", "the agent cancelled its turn"),
}
_AUTH_REQUIRED = -32000
#: How long the agent gets to exit by itself once its input is closed.
_GRACE_SECONDS = 2.0
#: Every ACP agent takes an MCP server on standard input, and only some take one over HTTP. This program
#: carries the former to the latter.
_MCP_OVER_STDIO = """\
import http.client, sys
for line in filter(bytes.strip, sys.stdin.buffer):
    server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    server.request("POST", sys.argv[2], line, {"Content-Type": "application/json"})
    if reply := server.getresponse().read():
        sys.stdout.buffer.write(reply + b"\\n")
        sys.stdout.flush()
    server.close()
"""


class AcpAgentSpec(AgentSpec):
    acp: Command
    """A program that speaks the Agent Client Protocol, and its arguments."""
    key_env: Variable | None = None
    """A variable that must be set before the run. The agent gets it, and the book does not."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the agent's environment."""
    permissions: Literal["allow", "reject"] = "allow"
    """How the agent's requests for permission are answered."""
    auth: Text | None = None
    """The id of the method with which the agent is to authenticate, if it needs to be told."""
    mode: Text | None = None
    """The id of one of the agent's session modes."""

    @property
    def default_name(self) -> str:
        return name_of_command(self.acp)


class AcpAgent(TurnTakingAgent):
    """Starts the program once for each trial, and holds all turns in one session."""

    Settings = AcpAgentSpec
    settings: AcpAgentSpec
    tool_mode = "mcp"
    records_steps = True

    def prepare(self, build: BuildContext) -> None:
        if importlib.util.find_spec("acp") is None:
            raise TrialbookError(
                "an `acp` agent needs the package agent-client-protocol. Run: pip install 'trialbook[acp]'"
            )
        importlib.import_module("acp")  # The import is slow, and must not count in the first trial's time.
        spec = self.settings
        words = resolve_command(spec.acp, build)
        self._words, self._env = (Template(each, self.system, for_program=True) for each in (words, spec.env))
        if "prompt" in self._words.names | self._env.names:
            raise TrialbookError("an `acp` agent gets the prompt through the protocol. Remove {prompt}.")
        self.program = AgentProgram(words, spec.env)
        visible = AgentProgram([*words, str(base_python())], spec.env)
        self._runner = ProgramRunner(build.sandbox, visible, spec.key_env)
        self._environments = build.sandbox.environments

    async def converse(self, attempt: Attempt, user: SimulatedUser | None) -> str:
        from acp import RequestError

        if attempt.gateway is None and attempt.mcp is None:
            attempt.recording.faults = None
        words = [as_text(word) for word in self._words.fill(attempt, {})]
        env = {name: as_text(value) for name, value in self._env.fill(attempt, {}).items()}
        own = self._environments and self._environments.at(attempt.folder.path)
        pipes = _Pipes(attempt.function_runner.log)
        session = _Session(self.settings, self.system, attempt, pipes)
        running = asyncio.ensure_future(self._runner.run(attempt, words, pipes.input(), env, (), pipes.feed))
        running.add_done_callback(lambda _: pipes.end_output())
        try:
            opening = await session.open(own.workdir if own else str(attempt.folder.path))
            return await take_turns(opening, user, session.reply_to)
        except ConnectionError:
            finished = await running
            message = f"the agent {finished.ending()} before it replied"
            raise self._runner.failure(attempt, message, finished.complaint) from None
        except RequestError as error:
            raise session.failure(error) from None
        except ValidationError as error:
            raise AgentFailed(f"the agent's reply does not follow the protocol: {error}") from None
        finally:
            try:
                await session.close()
            finally:
                # The wait must not use up the time of a trial that has its answer.
                clock = attempt.account.clock
                await _end(running, _GRACE_SECONDS if clock.expired else min(_GRACE_SECONDS, clock.left / 2))


async def _end(running: "asyncio.Future[Finished]", grace: float) -> None:
    """Waits a little for the program to exit, and then ends it with all that it started."""
    try:
        await asyncio.wait([running], timeout=grace)
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


class _Pipes:
    """Carries the protocol's messages to and from the program. Whatever else it prints goes to the log."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._line = bytearray()
        self._to_agent: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._from_agent: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

    async def send(self, message: dict[str, Any]) -> None:
        self._to_agent.put_nowait(f"{json.dumps(message)}\n".encode())

    async def receive(self) -> dict[str, Any] | None:
        return await self._from_agent.get()

    async def close(self) -> None:
        self._to_agent.put_nowait(None)

    async def input(self) -> AsyncIterator[bytes]:
        while (piece := await self._to_agent.get()) is not None:
            yield piece

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._take((self._line + end).decode("utf-8", "replace"))
            self._line.clear()
        self._line += rest

    def end_output(self) -> None:
        self.feed(b"\n")
        self._from_agent.put_nowait(None)

    def _take(self, line: str) -> None:
        message = None
        with suppress(ValueError, RecursionError):
            message = json.loads(line)
        if isinstance(message, dict) and "jsonrpc" in message:
            self._from_agent.put_nowait(message)
        elif line.strip():
            self._log.write(f"{line}\n")


class _Session:
    """One trial's session: the requests that trialbook sends to the agent."""

    def __init__(self, spec: AcpAgentSpec, system: SystemSpec, attempt: Attempt, pipes: _Pipes) -> None:
        from acp import connect_to_agent

        self._spec, self._system, self._attempt = spec, system, attempt
        self._client = _Client(attempt, spec.permissions)
        self._agent = connect_to_agent(cast("Client", self._client), pipes)
        self._id = ""
        self._auth_methods: list[str] = []
        self._working = False
        #: The tokens that the agent reported for each turn.
        self._usage: list[dict[str, float | None]] = []

    async def open(self, workdir: str) -> list[ChatMessage]:
        """Starts the session, and returns the opening messages that are left for the first prompt."""
        from acp import PROTOCOL_VERSION, schema

        # No file or terminal methods are offered, so the agent does that work itself, inside the sandbox.
        hello = await self._agent.initialize(
            PROTOCOL_VERSION, client_info=schema.Implementation(name="trialbook", version=__version__)
        )
        if hello.protocol_version != PROTOCOL_VERSION:
            versions = f"version {hello.protocol_version} of ACP, and trialbook speaks {PROTOCOL_VERSION}"
            raise AgentFailed(f"the agent speaks {versions}", "infra_error")
        self._auth_methods = [method.id for method in hello.auth_methods or ()]
        if self._spec.auth:
            _check_offered("auth", self._spec.auth, self._auth_methods)
            await self._agent.authenticate(self._spec.auth)

        able = hello.agent_capabilities or schema.AgentCapabilities()
        takes = able.prompt_capabilities or schema.PromptCapabilities()

        def is_taken(file: Attachment) -> bool:
            return bool(takes.image) and file.type.startswith("image/")

        opening = attachments_as_files(self._attempt.messages, self._attempt.folder, is_taken)
        instructions = [message for message in opening if message.role == "system"]
        system_prompt = None
        if instructions and able.session_capabilities and able.session_capabilities.system_prompt:
            content = [block for message in instructions for block in _blocks([message])]
            system_prompt = schema.SystemPrompt(mode="append", content=content)
            opening = [message for message in opening if message.role != "system"]
        servers = self._mcp_servers(bool(able.mcp_capabilities and able.mcp_capabilities.http))
        session = await self._agent.new_session(workdir, mcp_servers=servers, system_prompt=system_prompt)
        self._id = session.session_id
        await self._configure(session)
        return opening

    async def reply_to(self, turn: Turn) -> str:
        self._client.begin_turn()
        self._usage.append({})
        self._working = True
        response = await self._agent.prompt(self._id, _blocks(turn.new_messages))
        self._working = False
        self._usage[-1] = _tokens_in(response.usage) if response.usage else {}
        if stopped := _STOP_REASONS.get(response.stop_reason):
            raise AgentFailed(stopped[1], stopped[0])
        return self._client.end_turn()

    def failure(self, error: "RequestError") -> AgentFailed:
        said = f"{error}{f' {as_text(error.data)}' if error.data else ''}"
        if error.code != _AUTH_REQUIRED:
            return AgentFailed(f"the agent failed: {said}")
        methods = f", or set `auth` to one of {', '.join(self._auth_methods)}" if self._auth_methods else ""
        advice = f"Give the system an `endpoint` or a `key_env`{methods}."
        return AgentFailed(f"the agent is not logged in: {said.rstrip('.')}. {advice}", "infra_error")

    async def close(self) -> None:
        """Records what is still open, tells a working agent to stop, and closes its input."""
        self._client.close()
        recording = self._attempt.recording
        # The gateway's counts come first, and the agent's own serve where it saw no call.
        if not (recording.usage or recording.incomplete):
            for at, usage in enumerate(self._usage):
                recording.add_turn(usage, at == 0)
            recording.add_usage(cost_usd=self._client.cost_usd)
        if self._working:
            with suppress(ConnectionError):
                await self._agent.cancel(self._id)
        await self._agent.close()

    def _mcp_servers(self, over_http: bool) -> list[Any]:
        from acp import schema

        if (mcp := self._attempt.mcp) is None:
            return []
        if over_http:
            return [schema.HttpMcpServer(type="http", name=MCP_SERVER, url=mcp.url, headers=[])]
        args = ["-I", "-S", "-c", _MCP_OVER_STDIO, str(mcp.port), f"/mcp/{mcp.token}"]
        return [schema.McpServerStdio(name=MCP_SERVER, command=str(base_python()), args=args, env=[])]

    async def _configure(self, session: "schema.NewSessionResponse") -> None:
        """Sets the suite's mode, and the system's model and effort where the agent lists them."""
        if mode := self._spec.mode:
            _check_offered(
                "mode", mode, [m.id for m in session.modes.available_modes] if session.modes else []
            )
            await self._agent.set_session_mode(self._id, mode)
        options = session.config_options or []
        for category, wanted in (("model", self._system.model), ("thought_level", self._system.effort)):
            for option in options:
                if option.category == category and wanted and wanted in _choices_of(option):
                    # The choice of a model can change the efforts that are offered.
                    options = (
                        await self._agent.set_config_option(option.id, self._id, wanted)
                    ).config_options
                    break


@dataclass(slots=True)
class _ToolCall:
    """A tool call, as far as the agent's updates have described it."""

    id: str
    started: float = field(default_factory=time.time)
    fields: dict[str, Any] = field(default_factory=dict)
    ended: bool = False


class _Client:
    """One trial's client: it answers the agent's requests, and records its updates."""

    def __init__(self, attempt: Attempt, permissions: str) -> None:
        self._recording, self._permissions = attempt.recording, permissions
        self._served = {*attempt.tools, *(attempt.mcp.names if attempt.mcp else ())}
        #: What the whole session has cost, if the agent says so.
        self.cost_usd: float | None = None
        self._calls: dict[str, _ToolCall] = {}
        #: The ids of the steps that a reported call has been matched with, or that this client recorded.
        self._claimed: set[int] = set()
        self._text: list[str] = []
        self._thought: list[str] = []
        self._message_id: str | None = None
        self._steps_before = 0
        self._last_words = ""
        self._closed = False

    async def request_permission(
        self, tool_call: "schema.ToolCallUpdate", options: "list[schema.PermissionOption]", **_: Any
    ) -> "schema.RequestPermissionResponse":
        from acp import schema

        # The choice that holds once comes first, because an agent may save the other in the user's settings.
        kinds = (f"{self._permissions}_once", f"{self._permissions}_always")
        chosen = next((option for kind in kinds for option in options if option.kind == kind), None)
        if not self._closed:
            call = self._update_call(tool_call)
            if self._permissions == "reject" and not call.ended:
                self._end_call(call, "permission was refused")
        if chosen is None or self._closed:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, update: Any, **_: Any) -> None:
        match None if self._closed else update.session_update:
            case "agent_message_chunk" | "agent_thought_chunk":
                self._add_chunk(update)
            case "tool_call" | "tool_call_update":
                self._update_call(update)
            case "usage_update" if update.cost and update.cost.currency == "USD":
                self.cost_usd = update.cost.amount if 0 <= update.cost.amount < 1e14 else None

    def begin_turn(self) -> None:
        # A greeting that came before the prompt is no reply to it.
        self._end_message()
        self._last_words = ""

    def end_turn(self) -> str:
        """Returns the turn's last message. The transcript gets that as the reply, so it is no remark."""
        words, self._text = "".join(self._text), []
        self._end_message()
        self._end_open_calls()
        self._calls.clear()
        return words if words.strip() else self._last_words

    def close(self) -> None:
        self._end_message()
        self._end_open_calls()
        self._closed = True

    def _add_chunk(self, chunk: Any) -> None:
        thinks = chunk.session_update == "agent_thought_chunk"
        if self._text and (thinks or chunk.message_id not in (None, self._message_id)):
            self._end_message()
        if not (self._text or self._thought):
            self._steps_before = len(self._recording.steps)
        self._message_id = chunk.message_id or self._message_id
        (self._thought if thinks else self._text).append(_text_of(chunk.content))

    def _end_message(self) -> None:
        text, thought = "".join(self._text), "".join(self._thought)
        self._text, self._thought = [], []
        if text.strip():
            self._last_words = text
        if text.strip() or thought:
            remark = ChatMessage("assistant", text or None, thought or None)
            self._recording.remarks.append((self._steps_before, remark))

    def _update_call(self, update: Any) -> _ToolCall:
        if update.tool_call_id not in self._calls:
            self._end_message()
            self._calls[update.tool_call_id] = _ToolCall(update.tool_call_id)
        call = self._calls[update.tool_call_id]
        call.fields |= {name: value for name, value in update if value is not None}
        if update.status in ("completed", "failed") and not call.ended:
            self._end_call(call, None)
        return call

    def _end_open_calls(self) -> None:
        for call in self._calls.values():
            if not call.ended:
                self._end_call(call, "the call did not finish")

    def _end_call(self, call: _ToolCall, error: str | None) -> None:
        call.ended, said = True, call.fields
        if served := self._served_step(call):
            self._claimed.add(id(served))
            served.call_id = served.call_id or call.id
            return
        output = "\n".join(filter(None, map(_text_of, said.get("content", ())))) or said.get("raw_output")
        if said.get("status") == "failed":
            error = as_text(output or "the call failed")
        name = said.get("name") or said.get("title") or said.get("kind") or "tool"
        step = Step("tool", name, plain(said.get("raw_input")), None if error else plain(output), error)
        step.started, step.seconds, step.call_id = call.started, max(time.time() - call.started, 0), call.id
        self._claimed.add(id(step))
        self._recording.steps.append(step)
        if "name" not in said:
            self._recording.titled_steps.append(step)

    def _served_step(self, call: _ToolCall) -> Step | None:
        """Returns the step under which the trial's MCP server has recorded this call, if it has.

        Each agent has its own way to name an MCP tool, so the call is known by its label or its arguments.
        """
        said = call.fields
        label = f"{said.get('name', '')} {said.get('title', '')}"
        if not self._served or (MCP_SERVER not in label and said.get("kind") in ("execute", "edit")):
            return None
        arguments, matches = said.get("raw_input"), []
        for step in self._recording.steps:
            name = "ask_person" if (step.kind, step.name) == ("person", "ask") else step.name
            if step.kind != "model" and name in self._served and id(step) not in self._claimed:
                named = bool(re.search(rf"(?<![^\W_]){re.escape(name)}(?!\w)", label))
                same = bool(arguments) and step.input == arguments
                matches += [(named + same, step)] if named or same else []
        return max(matches, key=lambda match: match[0])[1] if matches else None


def _blocks(messages: Sequence[ChatMessage]) -> list[Any]:
    """Writes messages as the content of a prompt, which has no roles."""
    from acp import schema

    images = (
        schema.ImageContentBlock(type="image", data=in_base64(file), mime_type=file.type)
        for message in messages
        for file in message.attachments
    )
    text = as_one_text(messages)
    return [*([schema.TextContentBlock(type="text", text=text)] if text else []), *images]


def _text_of(content: Any) -> str:
    """Returns the text of a block in a message or in a tool's result."""
    match content.type:
        case "text":
            return str(content.text)
        case "content":
            return _text_of(content.content)
        case "diff":
            return f"{content.path}:\n{content.new_text}"
        case "resource":
            return str(getattr(content.resource, "text", content.resource.uri))
        case "resource_link":
            return str(content.uri)
    return ""


def _tokens_in(usage: "schema.Usage") -> dict[str, float | None]:
    """Agents differ on whether input includes cached tokens and output thoughts. The total tells."""
    given, made = usage.input_tokens, usage.output_tokens
    cached = (usage.cached_read_tokens or 0) + (usage.cached_write_tokens or 0)
    if given + made + cached <= usage.total_tokens:
        given += cached
    if given + made + (usage.thought_tokens or 0) <= usage.total_tokens:
        made += usage.thought_tokens or 0
    return {"input_tokens": given, "output_tokens": made, "cached_tokens": usage.cached_read_tokens}


def _choices_of(option: Any) -> list[str]:
    """Lists the values of one of a session's options. They may stand in groups."""
    entries = getattr(option, "options", ())
    return [choice.value for entry in entries for choice in getattr(entry, "options", [entry])]


def _check_offered(key: str, wanted: str, offered: list[str]) -> None:
    if wanted not in offered:
        raise AgentFailed(f"the agent has no `{key}` '{wanted}'. {suggest(wanted, offered)}", "infra_error")
