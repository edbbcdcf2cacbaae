"""The built-in tool loop: a model calls tools until it answers."""

from dataclasses import dataclass

from trialbook.agents.base import Agent, Attempt
from trialbook.agents.tools.built_in import join_ends
from trialbook.agents.tools.calls import OfferedTools, check_describable
from trialbook.agents.tools.function import Tool
from trialbook.agents.users import SimulatedUser
from trialbook.agents.workshop import BuildContext
from trialbook.models.client import Conversation, Model
from trialbook.models.wire.base import Reply, Request, ToolCall, ToolResult
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import as_text
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.systems import SystemSpec


def build_loop_agent(spec: LoopAgentSpec, system: SystemSpec, build: BuildContext) -> Agent:
    if system.model is None:
        raise TrialbookError(f"system '{system.name}' names no model for the tool loop. Add `model: NAME`.")
    request = Request(
        system.model, system.effort, max_tokens=spec.max_tokens, stream=spec.stream, params=spec.params
    )
    return LoopAgent(spec, Model.at(spec, request, build.models))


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
        check_describable(name, tool)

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


class _Trial:
    def __init__(self, agent: LoopAgent, attempt: Attempt) -> None:
        self._spec, self._attempt = agent.spec, attempt
        self._tools = OfferedTools(attempt)
        offers = self._tools.offers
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
        refusal = None
        # What is left of a cut call can be valid, and mean something else.
        if reply.ending == "cut" and call is reply.calls[-1]:
            refusal = (
                f"this call was not run: the reply was cut short ({reply.reason}). Write less at a time."
            )
        text, failed = await self._tools.run(call, refusal)
        return ToolResult(call, self._shown(text), failed)

    def _shown(self, text: str) -> str:
        most = self._spec.max_result_chars
        if len(text) <= most:
            return text or "(no output)"
        return join_ends(text[: most - most // 2], len(text) - most, text[-(most // 2) :])
