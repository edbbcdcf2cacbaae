"""An agent that is a Python function."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from typing import Any

from pydantic import Field

from trialbook.agents.base import ALL_PROMPT_PARTS, Attempt, BaseAgent, BuildContext
from trialbook.agents.current import Caller, running_as
from trialbook.agents.handle import TrialHandle
from trialbook.agents.tools.function import Tool
from trialbook.agents.users import SimulatedUser
from trialbook.models.wire.openai_chat import write_message
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import as_text, structured
from trialbook.suite.systems import AgentSpec
from trialbook.suite.values import JsonObject, Reference, reference_name


class PythonAgentSpec(AgentSpec):
    python: Reference
    """A plain or async function from the prompt, and optionally the trial's handle, to the answer."""
    args: JsonObject = Field(default_factory=dict)
    """Keyword arguments for the function, such as a system prompt."""
    messages: bool = False
    """Always give the function a list of messages, in place of the prompt's text."""

    @property
    def function(self) -> Reference:
        return self.python

    @property
    def default_name(self) -> str:
        return reference_name(self.python)


class PythonAgent(BaseAgent):
    Settings = PythonAgentSpec
    settings: PythonAgentSpec
    runs_function = True
    prompt_advice = "Name the function's first parameter `messages`, and it gets them as a list."

    def prepare(self, build: BuildContext) -> None:
        self._function = function = build.code.function(self.settings.python)
        self._handle_as = _how_to_pass_handle(function, self.settings.args)
        self._router = build.router if self.system.endpoint else None
        self._answering = _awaited_answer if inspect.iscoroutinefunction(function) else _plain_answer
        self.converses = self._handle_as is not None
        self.records_steps = self.converses or self._router is not None
        if self.settings.messages or _takes_messages(function, build):
            self.prompt_parts = ALL_PROMPT_PARTS

    @property
    def reaches_tools(self) -> bool:
        return self._handle_as is not None

    def gave_all_steps(self, attempt: Attempt) -> bool:
        """A function may do anything without recording it."""
        return False

    def check_tool(self, name: str, tool: Tool | None) -> None:
        """Accepts every tool, because a function may pass values that no JSON Schema describes."""

    async def answer(self, attempt: Attempt) -> str:
        return await self.converse(attempt, None)

    async def converse(self, attempt: Attempt, user: SimulatedUser | None) -> str:
        args = copy.deepcopy(self.settings.args)  # No trial sees what another did to them.
        asked = [write_message(each) for each in attempt.messages] if self.prompt_parts else attempt.prompt
        call = functools.partial(self._function, asked, **args)
        if self._handle_as == "":
            call = functools.partial(call, TrialHandle(attempt, user))
        elif self._handle_as:
            call = functools.partial(call, **{self._handle_as: TrialHandle(attempt, user)})
        elif not self._router:
            attempt.recording.faults = None
        router = self._router
        running = router.routing(self.system.name, attempt) if router else nullcontext(Caller(True, attempt))
        async with running as caller:
            answering = functools.partial(self._answering, caller, call)
            answer: str = await attempt.function_runner.call(answering, acting=True)
        if len(answer.encode("utf-8", "replace")) > attempt.max_reply_bytes:
            raise attempt.too_large()
        return answer


def _plain_answer(caller: Caller, call: Callable[[], Any]) -> str | Awaitable[str]:
    with running_as(caller):
        returned = call()
        if inspect.isawaitable(returned):
            return _awaited_answer(caller, lambda: returned)
        return _text_of(returned, caller)


async def _awaited_answer(caller: Caller, call: Callable[[], Awaitable[Any]]) -> str:
    with running_as(caller):
        return _text_of(await call(), caller)


def _text_of(returned: Any, caller: Caller) -> str:
    """Runs in the agent's own thread, because the value's methods are the user's code, which may hang."""
    if returned is None:
        return ""
    return as_text(structured(returned) if caller.attempt and caller.attempt.wants_json else returned)


def _takes_messages(function: Callable[..., Any], build: BuildContext) -> bool:
    """A first parameter called `messages` still gets text, unless a task calls for a list."""
    try:
        first = next(iter(inspect.signature(function).parameters.values()), None)
    except ValueError:  # Some built-in functions have no signature.
        return False
    if first is None or first.name != "messages":
        return False
    return any(task.prompt_messages or task.prompt_parts() for task in build.suite.tasks)


def _how_to_pass_handle(function: Callable[..., Any], args: Mapping[str, Any]) -> str | None:
    """Returns the keyword that takes the handle, "" for the second position, or None for no handle."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TrialbookError("this agent yields. Join the pieces and return the answer.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return None
    if args:
        return _handle_beside(args, signature)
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
            f"this agent takes {signature}. Let it take (prompt), or (prompt, trial) for the trial's handle, "
            "and give any other parameter under `args`."
        ) from None
    return how


def _handle_beside(args: Mapping[str, Any], signature: inspect.Signature) -> str | None:
    """Checks `args`. Only a parameter named `trial` gets the handle, so a forgotten argument is noticed."""
    parameters = list(signature.parameters.values())
    named = [p.name for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in args:
            if name not in signature.parameters:
                raise TrialbookError(
                    f"this agent takes {signature}, and has no '{name}' for its args. {suggest(name, named)}"
                )
    how = "trial" if "trial" in named and "trial" not in args else None
    try:
        signature.bind("", **args, **({how: None} if how else {}))
    except TypeError as error:
        raise TrialbookError(
            f"this agent takes {signature}, and cannot be called with its args: {error}. The first parameter "
            "gets the prompt, one named `trial` gets the trial's handle, and `args` give the others."
        ) from None
    return how
