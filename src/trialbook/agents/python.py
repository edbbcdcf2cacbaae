"""An agent that is a Python function."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from trialbook.agents.base import Attempt, BaseAgent, BuildContext
from trialbook.agents.current import Caller, running_as
from trialbook.agents.handle import TrialHandle
from trialbook.agents.tools.function import Tool
from trialbook.agents.users import SimulatedUser
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import as_text
from trialbook.suite.systems import AgentSpec
from trialbook.suite.values import Reference, reference_name


class PythonAgentSpec(AgentSpec):
    python: Reference
    """A plain or async function from the prompt, and optionally the trial's handle, to the answer."""

    @property
    def default_name(self) -> str:
        return reference_name(self.python)


class PythonAgent(BaseAgent):
    Settings = PythonAgentSpec
    settings: PythonAgentSpec
    runs_function = True

    def prepare(self, build: BuildContext) -> None:
        self._function = function = build.code.function(self.settings.python)
        self._handle_as = _how_to_pass_handle(function)
        self._answering = _awaited_answer if inspect.iscoroutinefunction(function) else _plain_answer
        self.records_steps = self.converses = self._handle_as is not None

    def check_tool(self, name: str, tool: Tool | None) -> None:
        """Accepts every tool, because a function may pass values that no JSON Schema describes."""

    async def answer(self, attempt: Attempt) -> str:
        return await self.converse(attempt, None)

    async def converse(self, attempt: Attempt, user: SimulatedUser | None) -> str:
        call = functools.partial(self._function, attempt.prompt)
        if self._handle_as == "":
            call = functools.partial(call, TrialHandle(attempt, user))
        elif self._handle_as:
            call = functools.partial(call, **{self._handle_as: TrialHandle(attempt, user)})
        else:
            attempt.recording.faults = None
        answer: str = await attempt.function_runner.call(
            functools.partial(self._answering, Caller(True, attempt), call), acting=True
        )
        if len(answer.encode("utf-8", "replace")) > attempt.max_reply_bytes:
            raise attempt.too_large()
        return answer


def _plain_answer(caller: Caller, call: Callable[[], Any]) -> str | Awaitable[str]:
    with running_as(caller):
        returned = call()
        if inspect.isawaitable(returned):
            return _awaited_answer(caller, lambda: returned)
        return _text_of(returned)


async def _awaited_answer(caller: Caller, call: Callable[[], Awaitable[Any]]) -> str:
    with running_as(caller):
        return _text_of(await call())


def _text_of(returned: Any) -> str:
    """Runs in the agent's own thread, because the value's methods are the user's code, which may hang."""
    return "" if returned is None else as_text(returned)


def _how_to_pass_handle(function: Callable[..., Any]) -> str | None:
    """Returns the keyword that takes the handle, "" for the second position, or None for no handle."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TrialbookError("this agent yields. Join the pieces and return the answer.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return None
    how = None
    if len(signature.parameters) > 1:
        second = list(signature.parameters.values())[1]
        # `solve(prompt, model="small")` has a setting there, which the handle must not replace.
        wanted = second.default in (None, second.empty)
        if wanted and second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD):
            how = ""
        elif wanted and second.kind is second.KEYWORD_ONLY:
            how = second.name
    try:
        signature.bind(*[""] * (2 if how == "" else 1), **({how: None} if how else {}))
    except TypeError:
        raise TrialbookError(
            f"this agent takes {signature}. Let it take (prompt), or (prompt, trial) for the trial's handle."
        ) from None
    return how
