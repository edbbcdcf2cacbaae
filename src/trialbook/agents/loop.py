"""The built-in tool loop: a model calls tools until it answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from trialbook.agents.arguments import BadArguments
from trialbook.agents.base import Agent, Attempt
from trialbook.agents.desk import ask_person
from trialbook.agents.shell_tool import join_ends
from trialbook.agents.tools import Tool, ToolFailed, recording_call
from trialbook.agents.users import SimulatedUser
from trialbook.agents.workshop import Workshop
from trialbook.host.lane import UserCodeError
from trialbook.models.conversation import Conversation, Model
from trialbook.models.wire import Reply, Request, ToolCall, ToolOffer, ToolResult, wire_name
from trialbook.records.errors import InfraError, ToolOutage, TrialbookError, suggest
from trialbook.records.plain import as_text, plain
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.trial import Step
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.systems import SystemSpec


def _ask(question: str) -> None:
    """Asks a person for help. Use it only where you cannot finish the task by yourself."""


#: Offered in tasks that have hints. The hints answer it, so its function is never called.
_ASK = Tool(_ask)


def build_loop_agent(spec: LoopAgentSpec, system: SystemSpec, shop: Workshop) -> Agent:
    if system.model is None:
        raise TrialbookError(f"system '{system.name}' names no model for the tool loop. Add `model: NAME`.")
    request = Request(
        system.model, system.effort, max_tokens=spec.max_tokens, stream=spec.stream, params=spec.params
    )
    return LoopAgent(spec, Model.at(spec, request, shop.models))


@dataclass(frozen=True, slots=True)
class LoopAgent:
    spec: LoopAgentSpec
    model: Model
    records_steps = True
    converses = True

    def check_tool(self, name: str, tool: Tool | None) -> None:
        if tool is None:
            raise TrialbookError(
                f"the tool loop has no tool '{name}' to call. Add it to the suite's `tools`."
            )
        try:
            tool.arguments  # noqa: B018
        except TrialbookError as error:
            raise TrialbookError(f"tool '{name}': {error}") from None

    async def answer(self, attempt: Attempt) -> str:
        return await _Trial(self, attempt).work_on(_opening(attempt))

    async def converse(self, attempt: Attempt, user: SimulatedUser) -> str:
        trial = _Trial(self, attempt)
        said = await trial.work_on(_opening(attempt))
        while (message := await user.reply_to(said)) is not None:
            said = await trial.work_on(message)
        return said

    async def close(self) -> None:
        pass


def _opening(attempt: Attempt) -> str:
    return f"{attempt.prompt}\n\nContext: {as_text(attempt.context)}" if attempt.context else attempt.prompt


def _by_wire_name(attempt: Attempt) -> Mapping[str, tuple[str, Tool]]:
    """Each tool and its name, under the name that the model gets. That differs only where it must."""
    tools = [(name, tool) for name, tool in attempt.tools.items() if tool]
    tools.sort(key=lambda named: wire_name(named[0]) != named[0])
    named: dict[str, tuple[str, Tool]] = {}
    for name, tool in [*tools, *([("ask_person", _ASK)] if attempt.hints else [])]:
        offered, number = wire_name(name), 1
        while offered in named:
            number += 1
            offered = f"{wire_name(name)[:56]}_{number}"
        named[offered] = name, tool
    return named


class _Trial:
    def __init__(self, agent: LoopAgent, attempt: Attempt) -> None:
        self._spec, self._attempt = agent.spec, attempt
        self._tools = _by_wire_name(attempt)
        offers = [
            ToolOffer(name, tool.description, tool.arguments.schema)
            for name, (_, tool) in self._tools.items()
        ]
        self._conversation = Conversation(agent.model, attempt.account, agent.spec.system_prompt, offers)
        self._steps = 0

    async def work_on(self, message: str) -> str:
        """The model's first reply that calls no tool."""
        self._conversation.say(message)
        while True:
            self._count_step()
            reply = await self._conversation.reply()
            if reply.ending == "refused":
                raise AgentFailed(f"the model refused: {reply.reason}", "refused")
            if reply.calls:
                self._conversation.give([await self._result_of(call, reply) for call in reply.calls])
            elif reply.ending == "cut":
                # Half an answer is not graded: "4" may be the start of "42".
                raise AgentFailed(f"the model's reply was cut short: {reply.reason}")
            elif reply.ending == "done":
                return reply.text

    def _count_step(self) -> None:
        if self._steps == self._spec.max_steps:
            raise AgentFailed(
                f"no answer within {counted(self._steps, 'step')}. `max_steps` raises the limit."
            )
        self._steps += 1

    async def _result_of(self, call: ToolCall, reply: Reply) -> ToolResult:
        self._count_step()
        name, tool = self._tools.get(call.name, (call.name, None))
        step = Step("tool", name, plain(call.arguments))
        try:
            if tool is _ASK and not self._flaw_in(call, reply):
                return ToolResult(call, self._ask(call))
            with recording_call(step, self._attempt.recording):
                if (flaw := self._flaw_in(call, reply)) or tool is None:
                    raise ToolFailed(flaw)
                step.output = await self._run(tool, call, step)
        except UserCodeError as error:
            if isinstance(error.raised, InfraError):
                raise
        except (ToolFailed, ToolOutage):
            pass
        if step.error is not None:
            return ToolResult(call, self._shown(f"Error: {step.error}"), failed=True)
        return ToolResult(call, self._shown("" if step.output is None else as_text(step.output)))

    def _flaw_in(self, call: ToolCall, reply: Reply) -> str | None:
        """Why the call must not be run."""
        # What is left of a cut call can be valid, and mean something else.
        if reply.ending == "cut" and call is reply.calls[-1]:
            return f"this call was not run: the reply was cut short ({reply.reason}). Write less at a time."
        if call.name not in self._tools:
            return f"there is no tool '{call.name}'. {suggest(call.name, self._tools)}"
        if call.flaw:
            return f"the arguments {call.flaw}"
        return None

    def _ask(self, call: ToolCall) -> str:
        answer = ask_person(self._attempt, as_text(call.arguments.get("question", call.arguments)))
        return answer or "Nobody answered."

    async def _run(self, tool: Tool, call: ToolCall, step: Step) -> object:
        attempt = self._attempt

        def start() -> object:
            # Here, in the trial's own thread, because a validator is the user's code too.
            try:
                checked = tool.arguments.check(call.arguments)
            except BadArguments as flaw:
                raise ToolFailed(f"the arguments {flaw}") from None
            step.input = plain(checked.given)
            attempt.account.reach_tool(step.name)
            return tool.call(checked.args, checked.kwargs, attempt.for_tools)

        return plain(await attempt.lane.call(start))

    def _shown(self, text: str) -> str:
        most = self._spec.max_result_chars
        if len(text) <= most:
            return text or "(no output)"
        return join_ends(text[: most - most // 2], len(text) - most, text[-(most // 2) :])
