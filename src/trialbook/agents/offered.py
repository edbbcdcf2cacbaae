"""A trial's tools as a model meets them, in the tool loop or over MCP."""

from collections.abc import Mapping

from trialbook.agents.arguments import BadArguments
from trialbook.agents.base import Attempt
from trialbook.agents.desk import ask_person
from trialbook.agents.tools import Tool, ToolFailed, recording_call
from trialbook.isolation.functions import UserCodeError
from trialbook.models.wire import ToolCall, ToolOffer, wire_name
from trialbook.records.errors import InfraError, ToolOutage, TrialbookError, suggest
from trialbook.records.plain import as_text, plain
from trialbook.records.trial import Step


def _ask(question: str) -> None:
    """Asks a person for help. Use it only where you cannot finish the task by yourself."""


#: Offered in tasks that have hints. The hints answer it, so its function is never called.
_ASK = Tool(_ask)


def check_describable(name: str, tool: Tool) -> None:
    try:
        tool.arguments  # noqa: B018
    except TrialbookError as error:
        raise TrialbookError(f"tool '{name}': {error}") from None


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


class OfferedTools:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._tools = _by_wire_name(attempt)

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    @property
    def offers(self) -> list[ToolOffer]:
        return [
            ToolOffer(name, tool.description, tool.arguments.schema)
            for name, (_, tool) in self._tools.items()
        ]

    async def run(self, call: ToolCall, refusal: str | None = None) -> tuple[str, bool]:
        """What the model is told, and whether the call failed. With a `refusal` it is only recorded."""
        name, tool = self._tools.get(call.name, (call.name, None))
        flaw = refusal or self._flaw_in(call)
        if tool is _ASK and not flaw:
            return self._ask(call), False
        step = Step("tool", name, plain(call.arguments))
        try:
            with recording_call(step, self._attempt.recording):
                if flaw or tool is None:
                    raise ToolFailed(flaw)
                step.output = await self._run(tool, call, step)
        except UserCodeError as error:
            if isinstance(error.raised, InfraError):
                raise
        except (ToolFailed, ToolOutage):
            pass
        if step.error is not None:
            return f"Error: {step.error}", True
        return "" if step.output is None else as_text(step.output), False

    def _flaw_in(self, call: ToolCall) -> str | None:
        if call.name not in self._tools:
            return f"there is no tool '{call.name}'. {suggest(call.name, self._tools)}"
        return f"the arguments {call.flaw}" if call.flaw else None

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
