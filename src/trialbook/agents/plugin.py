"""An agent that another package provides, which a suite names as `{plugin: NAME, args: {...}}`."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import Field

from trialbook.agents.base import Attempt, BaseAgent, BuildContext, SimulatedUser, problem_in
from trialbook.agents.tools.function import Tool
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.recording import AgentFailed
from trialbook.records.registry import AGENTS
from trialbook.suite.mistakes import validated
from trialbook.suite.systems import AgentSpec
from trialbook.suite.values import JsonObject, Name

_DECLARATIONS = (
    *("tool_mode", "records_steps", "converses", "runs_function", "program", "version"),
    *("prompt_parts", "prompt_advice"),
)


class PluginAgentSpec(AgentSpec):
    plugin: Name
    """A kind of agent that an installed package provides."""
    args: JsonObject = Field(default_factory=dict)
    """Keyword arguments for the plugin."""

    @property
    def default_name(self) -> str:
        return self.plugin


class PluginAgent(BaseAgent):
    """Builds the plug-in's agent, takes on its declarations, and turns its mistakes into clear errors.

    The plug-in is loaded only here, so `--system` can run a suite whose other systems need a missing package.
    """

    Settings = PluginAgentSpec
    settings: PluginAgentSpec

    def prepare(self, build: BuildContext) -> None:
        name = self.settings.plugin
        if name not in AGENTS.plugins:
            AGENTS.refresh()
        if name not in AGENTS.plugins:
            raise TrialbookError(
                f"no installed package has '{name}' in {AGENTS.group}. {suggest(name, AGENTS.plugins)}"
            )
        kind = AGENTS.plugin(name)
        try:
            self._agent = self._build(kind, build)
            problem = problem_in(self._agent)
        except TrialbookError:
            raise
        except (Exception, SystemExit) as error:
            raise TrialbookError(
                f"the plugin '{name}' could not start: {error!r}. Check its args."
            ) from error
        if problem:
            raise TrialbookError(f"the agent of the plugin '{name}' cannot be used: {problem}.")
        if isinstance(agent := self._agent, BaseAgent):
            for declaration in _DECLARATIONS:
                setattr(self, declaration, getattr(agent, declaration))
        else:
            self.records_steps = bool(agent.records_steps)
            self.converses = bool(getattr(agent, "converses", False))
            self.version = getattr(agent, "version", None)
            self.tool_mode = "mcp" if getattr(agent, "tool_mode", None) == "mcp" else "direct"

    def _build(self, kind: Callable[..., Any], build: BuildContext) -> Any:
        args = self.settings.args
        if not (isinstance(kind, type) and issubclass(kind, BaseAgent)):
            inspect.signature(kind).bind(**args)
            return kind(**args)
        if "key_env" in args:
            raise TrialbookError("`key_env` stands beside `plugin`, and not in `args`. Move it there.")
        given = {**args, "key_env": self.settings.key_env}
        settings = validated(
            kind.Settings, given, lambda _: f"the args of the plugin '{self.settings.plugin}'"
        )
        agent = kind(settings, self.system, self.key)
        agent.prepare(build)
        return agent

    def check_tool(self, name: str, tool: Tool | None) -> None:
        try:
            if hasattr(self._agent, "check_tool"):
                self._agent.check_tool(name, tool)
            elif self.tool_mode != "direct":
                super().check_tool(name, tool)
        except TrialbookError:
            raise
        except Exception as error:
            raise self._failed_in("check_tool", error) from error

    def gave_all_steps(self, attempt: Attempt) -> bool:
        if isinstance(self._agent, BaseAgent):
            return self._agent.gave_all_steps(attempt)
        return self.records_steps

    async def answer(self, attempt: Attempt) -> str:
        return await self._text_from(self._agent.answer(attempt), "answer")

    async def converse(self, attempt: Attempt, user: SimulatedUser) -> str:
        return await self._text_from(self._agent.converse(attempt, user), "converse")

    async def close(self) -> None:
        try:
            if inspect.isawaitable(closing := self._agent.close()):
                await closing
        except Exception as error:
            raise self._failed_in("close", error) from error

    async def _text_from(self, pending: Any, method: str) -> str:
        """Awaits the answer. A broken plug-in says nothing about the agent, so it is an `infra_error`."""
        named = f"`{method}` of the plugin '{self.settings.plugin}'"
        if not inspect.isawaitable(pending):
            raise AgentFailed(f"{named} must be defined with `async def`", "infra_error")
        answer = await pending
        if not isinstance(answer, str | None):
            raise AgentFailed(
                f"{named} returned {type(answer).__name__}, and must return text", "infra_error"
            )
        return answer or ""

    def _failed_in(self, method: str, error: Exception) -> TrialbookError:
        return TrialbookError(f"`{method}` of the plugin '{self.settings.plugin}' failed: {error!r}.")
